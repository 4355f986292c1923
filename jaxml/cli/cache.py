"""The per-user cache of compiled code. It only saves time, so any trouble with it is passed over."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from pathlib import Path

# Beyond this size the oldest half goes. A larger cache remembers more shapes of data.
_MOST_BYTES = 256 * 2**20
_TROUBLE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '([^']*)'")


def folder() -> Path | None:
    """Where the cache belongs, or None if it is switched off."""
    if (chosen := os.environ.get("JAXML_CACHE_DIR")) is not None:
        return Path(chosen).expanduser() if chosen else None
    usual = {"darwin": "~/Library/Caches", "win32": os.environ.get("LOCALAPPDATA")}.get(sys.platform)
    base = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual or "~/.cache")
    return Path(base, "jaxml") if os.path.isabs(base) else None


def switch_on() -> None:
    """Sets the variables that JAX reads when it is imported, unless the user has a cache of their own."""
    place = folder()
    if place is None or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(place):
            trim(place, _MOST_BYTES)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(place)
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _is_private(place: Path) -> bool:
    """Entries are machine code that will be run, so nobody else may be able to write them."""
    status = place.stat()
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _entries(place: Path) -> list[Path]:
    return [entry for entry in place.glob("*-cache") if re.search(r"-[0-9a-f]{64}-cache$", entry.name)]


def trim(place: Path, most: int) -> None:
    entries = sorted((status.st_mtime, status.st_size, e) for e in _entries(place) for status in [e.stat()])
    if sum(size for _, size, _ in entries) > most:
        for _, _, entry in entries[: (len(entries) + 1) // 2]:
            entry.unlink(missing_ok=True)


def handles(warning: str) -> bool:
    """Whether a warning is about the cache. An entry that a kill cut short goes, as JAX never mends it."""
    trouble, place = _TROUBLE.match(warning), folder()
    if not trouble or place is None or os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(place):
        return False
    with contextlib.suppress(OSError):
        for entry in _entries(place):
            if entry.name.startswith(f"{trouble[2]}-"):
                entry.unlink(missing_ok=True)
    return True
