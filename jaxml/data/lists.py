"""Columns with several values in a cell: lists of names, and vectors of numbers."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from jaxml.data import cells, tags
from jaxml.data.schema import Column
from jaxml.errors import InputError, Message, Option, counted, quoted

_MAY_BE_CODE = re.compile(r"""[][(){}'"\n]""")
_WRAPPER = re.compile(r"(?s)(?:array|tensor|c)\((.*?)(?:,\s*dtype=[^()]*)?\)")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_NULL = re.compile(r"\b(?:null|NULL|None|NA)\b")
_TO_SPACES = str.maketrans(",;|", "   ")


def items(cell: Any, separator: str) -> tuple[str, ...] | None:
    """Return the different names in a cell, which is written as a cell of tags is. None is missing."""
    if isinstance(cell, list | tuple) and all(isinstance(item, str) for item in cell):
        parts = cell
    elif cells.is_missing(cell):
        return None
    elif separator and isinstance(cell, str) and not _MAY_BE_CODE.search(cell):
        parts = cell.split(separator)
    else:
        found = tags.parsed(cell, separator or None)
        return found.otherwise if isinstance(found, tags.Either) else tags.certain(found)
    return tuple(dict.fromkeys(filter(None, map(cells.tidy, parts))))


def vector(cell: Any) -> np.ndarray | None:
    """Return the numbers of a list, or of a text such as "[0.5, 1]". Any other cell gives None."""
    if isinstance(cell, str):
        text = _NUMPY_SCALAR.sub(r"\1", cell.strip())
        text = wrapped[1] if (wrapped := _WRAPPER.fullmatch(text)) else text
        if "_" in text:  # which Python allows in a number
            return None
        cell = _NULL.sub("nan", text).strip("[](){}").translate(_TO_SPACES).split()
    elif not isinstance(cell, list | tuple | np.ndarray) or any(isinstance(v, str) for v in cell[:1]):
        return None
    try:
        values = np.array(cell, np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return values if values.ndim == 1 and not np.isinf(values).any() else None


def vector_of(column: Column, cell: Any) -> np.ndarray | None:
    """Return a float64 array of the column's length, or None for a missing value."""
    if cells.is_missing_number(cell) or ((values := vector(cell)) is not None and not len(values)):
        return None
    if values is not None and len(values) == column.length:
        return values
    wanted = counted(column.length, "finite number")
    raise InputError(
        f"{quoted(cells.as_text(cell))} is not a vector of {wanted}, as the column's others are. ",
        Message("Correct it, or pass ", Option("ignore", column.name), " when training."),
    )
