"""One row of a file, as people read it."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from jaxml.datasets import Dataset

# A row with no text shows this many of its values. A spreadsheet's cell holds 32,767 characters.
_VALUES, _CHARACTERS = 8, 2000


def summary(data: Dataset, row: int, length: int = _CHARACTERS) -> str:
    """Its texts, or else its first values, on one line."""
    X, names = data.X, data.feature_names
    if texts := [column.name for column in data._schema.non_numeric if column.kind == "text"]:
        line = " | ".join(cell for name in texts if isinstance(cell := X[name].iloc[row], str))
    else:
        if sparse.issparse(X):
            cells = list(zip(X[[row]].indices, X[[row]].data, strict=True))
        else:
            cells = list(enumerate(getattr(X, "iloc", X)[row, : _VALUES + 1]))
        shown = (f"{names[j] if names else j}={_spelt(value)}" for j, value in cells[:_VALUES])
        line = ", ".join([*shown, *["..."] * (len(cells) > _VALUES)])
    line = " ".join(line.split())
    return line if len(line) <= length else line[: length - 3] + "..."


def tags(data: Dataset, row: int) -> list[str]:
    labels = data._labels
    return [] if labels is None else [data.label_names[j] for j in labels.positive[[row]].indices]


def _spelt(value: object) -> str:
    if isinstance(value, tuple | np.ndarray):
        return f"[{', '.join(map(_spelt, value))}]"
    if value is None or value != value:
        return ""
    return f"{value:.7g}" if isinstance(value, float | np.floating) else str(value)
