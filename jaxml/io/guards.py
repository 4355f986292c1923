"""Guards around pyarrow and openpyxl, against damaged files and files that expand too far."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from jaxml.errors import InputError
from jaxml.io.limits import MAX_EXPANSION


@contextlib.contextmanager
def library_errors(file: str, kind: str) -> Iterator[None]:
    """Turn a library's exception of any type into an `InputError`."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"cannot be read as {kind} ({cause}). Copy or save it again.", file=file) from None


def guarded(items: Iterator[Any], file: str, kind: str) -> Iterator[Any]:
    """Yield a library's items, producing each inside `library_errors`."""
    while True:
        with library_errors(file, kind):
            item = next(items, None)
        if item is None:
            return
        yield item


def check_expansion(amount: int, allowance: int, size: int, file: str) -> None:
    """Raise if `amount` is above both the allowance and the limit for a file of `size` bytes."""
    if amount > max(allowance, MAX_EXPANSION * size):
        raise InputError(
            f"expands to more than {MAX_EXPANSION} times its size. If you trust it, save it as CSV.",
            file=file,
        )
