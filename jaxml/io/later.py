"""Rows that come after training: their columns in the training order, and what is worth a warning."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data import cells
from jaxml.data.checks import Matrix, as_floats, as_table
from jaxml.data.dataset import how_read
from jaxml.data.names import column_names
from jaxml.data.schema import Schema
from jaxml.errors import InputError, counted, quoted, several
from jaxml.io import memory
from jaxml.io.align import Aligner, shifted
from jaxml.io.options import Options
from jaxml.io.typed import spelt
from jaxml.runtime.warning import warn

_INDEX_BASE = "_jaxml_index_base"


class BlankTexts(UserWarning):
    """Its one argument counts the rows, so that the command can add up the blocks of a file."""

    def __str__(self) -> str:
        return (
            f"In {counted(self.args[0], 'row')} the text is empty or has no word that training had, "
            "so the labels there say little about it."
        )


def warn_of_blank_texts(count: int) -> None:
    if count:
        warnings.warn(BlankTexts(count), stacklevel=4)


def warn_of_new_values(name: str, values: list[Any], one_hot: Any) -> None:
    unmatched = {spelt(values[i]) for i in np.flatnonzero(np.diff(one_hot.indptr) == 0)}
    if new := sorted(value for value in unmatched if not cells.is_missing(value)):
        warn(f"X: values of {quoted(name)} that the model does not know: {several(new)}.")


def remember_index_base(X: Any, base: int | None) -> None:
    """Marks a matrix whose base and width came from its own file, so that `separated` can undo that."""
    setattr(X, _INDEX_BASE, base)


def _moved_to_base(X: Any, layout: Schema) -> Any:
    base = getattr(X, _INDEX_BASE, None) if sparse.issparse(X) else None
    if base is None or layout.index_base is None:
        return X
    moved, outside = shifted(X, base - layout.index_base, layout.n_features)
    if outside.size:
        extra = counted(len(np.unique(X.indices[outside])), "feature")
        warn(f"Left out {extra} that training did not have.")
    return moved


def separated(X: Any, layout: Schema) -> tuple[Matrix, list[list[Any]]]:
    """The numeric columns as a matrix, and each other column as a list with None for a gap."""
    if hasattr(X, "iloc") and X.ndim == 1 and layout.columns and all(n in X.index for n in layout.columns):
        X = X.to_dict()  # a row of a frame
    X = as_table([X] if isinstance(X, str) else _moved_to_base(X, layout))
    names = column_names(X) if len(getattr(X, "shape", ())) == 2 else None
    by_name = names and layout.columns and (layout.named or set(names) >= set(layout.columns))
    if by_name and not (how_read(X) and names == layout.columns):
        X = _as_read(X, layout)
    if not hasattr(X, "shape"):
        X = np.array(X, dtype=object)
    if len(X.shape) == 1 and (layout.n_features == 1 or not X.shape[0]):  # such as a list of texts
        X = X.to_frame() if hasattr(X, "iloc") else np.asarray(X).reshape(-1, layout.n_features)
    if len(X.shape) != 2 or X.shape[1] != layout.n_features:
        columns = f" ({several(layout.columns)})" if layout.named and layout.columns else ""
        raise InputError(
            f"X has shape {X.shape}, but the training data had {counted(layout.n_features, 'column')}"
            f"{columns}. Pass the same columns; datasets.read(path, like=...) aligns a file to them."
        )
    if not layout.non_numeric:
        if not sparse.issparse(X):
            return as_floats(X, "X"), []
        matrix = sparse.csr_array(X)
        matrix.data = as_floats(matrix.data, "X")
        return matrix, []
    import pandas as pd

    frame = X if hasattr(X, "iloc") else pd.DataFrame(X.toarray() if sparse.issparse(X) else np.asarray(X))
    slot = {name: j for j, name in enumerate(layout.columns or ())}
    worded = [slot.pop(column.name) for column in layout.non_numeric]
    words = [frame.iloc[:, j].astype(object).to_numpy(na_value=None).tolist() for j in worded]
    return as_floats(frame.iloc[:, list(slot.values())], "X"), words


def _as_read(X: Any, layout: Schema) -> Any:
    """A table with named columns, after the checks that a file gets."""
    named = replace(layout, named=True, header=layout.header or layout.columns or ())
    found, (block,) = memory.parse(memory.Rows(X), Options(labels=False), named)
    return Aligner(found, named, own=False, add_labels=False, base=None).dataset(block).X
