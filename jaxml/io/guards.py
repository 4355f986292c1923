"""Guards around the libraries that read binary files: their errors, and files that expand too far."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from jaxml.errors import InputError
from jaxml.io.limits import MAX_EXPANSION


@contextlib.contextmanager
def library_errors(file: str, kind: str) -> Iterator[None]:
    """Both libraries meet damage with exceptions of many types, and openpyxl warns of styles."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"cannot be read as {kind} ({cause}). Copy or save it again.", file=file) from None


def guarded(items: Iterator[Any], file: str, kind: str) -> Iterator[Any]:
    while True:
        with library_errors(file, kind):
            item = next(items, None)
        if item is None:
            return
        yield item


def check_expansion(amount: int, allowance: int, size: int, file: str) -> None:
    if amount > max(allowance, MAX_EXPANSION * size):
        raise InputError(
            f"expands to more than {MAX_EXPANSION} times its size. If you trust it, save it as CSV.",
            file=file,
        )
