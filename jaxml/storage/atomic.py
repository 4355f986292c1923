"""Writing a file so that it is either whole or as it was."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` once the block ends without an error.

    The file keeps the permissions of an earlier one. If `private`, nobody but its owner ever has any.
    """
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():  # a device or a pipe must be written to, never replaced
        with path.open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.partial")
    earlier = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    mode = (0o666 if earlier is None else earlier) & (0o700 if private else 0o777)
    try:
        # The mode is set as the file is made, since whoever opened it before a chmod could go on reading.
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if earlier is not None:  # whatever the umask
                with contextlib.suppress(OSError):  # the file system has no modes
                    partial.chmod(mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    """Makes the new name outlast a power cut, on systems that can open a folder."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
