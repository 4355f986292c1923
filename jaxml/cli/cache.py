"""The per-user cache of compiled code. It only saves time, so its failures are ignored."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
from pathlib import Path

# Beyond this size JAX evicts the least recently used entries. A larger cache remembers more shapes of
# data, but JAX reads the age of every entry whenever it adds one.
_MAX_BYTES = 32 * 2**20
_JAX_WARNING = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '([^']*)'")
_ENTRY = re.compile(r"(.*)-[0-9a-f]{64}-cache")


def folder() -> Path | None:
    """Return where the cache belongs, or None if it is switched off."""
    if (chosen := os.environ.get("JAXML_CACHE_DIR")) is not None:
        return Path(chosen).expanduser() if chosen else None
    import platformdirs

    usual = platformdirs.user_cache_path("jaxml", appauthor=False, opinion=False)
    return usual if usual.is_absolute() else None  # a user with no home folder


def switch_on() -> None:
    """Set the variables that JAX reads when it is imported, unless the user has a cache of their own."""
    if importlib.util.find_spec("jax") is None:  # the light install compiles nothing
        return
    with contextlib.suppress(OSError, RuntimeError):
        place = folder()
        if place is None or "JAX_COMPILATION_CACHE_DIR" in os.environ:
            return
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(place):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(place)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _is_private(place: Path) -> bool:
    """Return whether only this user can write there. Entries are machine code that will be run."""
    status = place.stat()
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def repair(warning: str) -> bool:
    """Delete the broken entries if `warning` is JAX's about this cache, and return whether it is.

    JAX repairs nothing that a killed process leaves. It never replaces a truncated entry, and one entry
    without its "-atime" file makes every later write fail.
    """
    failure = _JAX_WARNING.match(warning)
    if (
        not failure
        or (place := folder()) is None
        or os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(place)
    ):
        return False
    with contextlib.suppress(OSError):
        for path in place.iterdir():
            if entry := _ENTRY.fullmatch(path.name):
                last_used = path.with_name(path.name.removesuffix("cache") + "atime")
                if entry[1] == failure[1] or not last_used.exists():
                    path.unlink(missing_ok=True)
                    last_used.unlink(missing_ok=True)
    return True
