"""The fitted steps from a file's columns to a model's features."""

from __future__ import annotations

import functools
import hashlib
import json
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.datasets import encoders, stored
from jaxml.datasets.align import shifted
from jaxml.datasets.dataset import Dataset
from jaxml.datasets.layout import Layout
from jaxml.datasets.wording import counted, option, quoted, several
from jaxml.inputs import Features, as_floats
from jaxml.schema import column_names

# Up to this many one-hot columns are kept dense, which is faster; more would waste memory.
_MOST_DENSE_CATEGORIES = 256
_INDEX_BASE = "_jaxml_index_base"


@dataclass(frozen=True, eq=False, repr=False)
class Preparation:
    """Turns rows like the training file's into finite features. `prepare` makes one.

    Numbers come first in the result, then each category or text column in the file's order.
    """

    _layout: Layout
    _scale: str
    _sparse: bool
    _vocabularies: tuple[tuple[str, ...], ...]
    _arrays: dict[str, np.ndarray]

    @property
    def n_features(self) -> int:
        """The width of what `transform` returns."""
        words = self._layout.words
        encoded = sum(len(column.categories) for column in words) + sum(map(len, self._vocabularies))
        return self._layout.n_features - len(words) + encoded

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """Names for what `transform` returns, such as `colour=red` and `title:word`, if the file had any."""
        if not self._layout.named:
            return None
        names, vocabularies = self._number_names(), iter(self._vocabularies)
        for column in self._layout.words:
            mark, values = (":", next(vocabularies)) if column.kind == "text" else ("=", column.categories)
            names += [f"{column.name}{mark}{value}" for value in values]
        return tuple(names)

    @property
    def label_names(self) -> tuple[str, ...]:
        """The labels, in the order that `read(..., like=self)` gives them."""
        return self._layout.label_names

    def with_labels(self, label_names: Any) -> Preparation:
        """The same steps for other labels, as when a stream has met new tags."""
        layout, names = self._layout, tuple(map(str, label_names))
        if len(set(names)) < len(names):
            raise ValueError("label_names repeats a name. Give each label its own.")
        return replace(self, _layout=replace(layout, label_names=names))

    def transform(self, X: Any) -> Features:
        """Prepare the `X` of a later `read`, or an array, sparse matrix or DataFrame with the same columns.

        A DataFrame's columns are matched by name, and others in it are ignored.
        """
        numbers, words = _separated(_moved_to_base(X, self._layout), self._layout)
        parts, texts = [encoders.scaled(numbers, self._arrays)], 0
        for column, values in zip(self._layout.words, words, strict=True):
            if column.kind == "category":
                parts.append(encoders.one_hot(values, column.categories))
            else:
                parts.append(encoders.tf_idf(values, self._positions[texts], self._arrays[f"idf.{texts}"]))
                texts += 1
        if self._sparse:
            matrices = [sparse.csr_array(part) for part in parts]
            return sparse.hstack(matrices, format="csr") if words else matrices[0]
        dense = [part if isinstance(part, np.ndarray) else part.toarray() for part in parts]
        return np.hstack(dense) if words else dense[0]

    def describe(self) -> list[str]:
        """What `transform` does, one sentence to a step."""
        layout, vocabularies = self._layout, iter(self._vocabularies)
        steps = [f"Leaves out the id column {quoted(name)}." for name in layout.id_columns]
        if layout.index_base is not None:
            steps.append(f"Counts feature indices from {layout.index_base}.")
        if count := layout.n_features - len(layout.words):
            steps.append(self._scaling().format(counted(count, "numeric column")))
            steps.append(
                f"Fills a missing number with {'its training mean' if 'fill' in self._arrays else 0}."
            )
        for column in layout.words:
            if column.kind == "text":
                steps.append(
                    f"Turns {quoted(column.name)} into TF-IDF of {counted(len(next(vocabularies)), 'word')}."
                )
            else:
                steps.append(
                    f"Turns {quoted(column.name)} into {counted(len(column.categories), 'one-hot column')}."
                )
        return steps

    def _scaling(self) -> str:
        if "divisor" not in self._arrays:
            return "Leaves {} unscaled."
        if "offset" not in self._arrays:
            return f"Divides each of {{}} by its {'largest size' if self._scale == 'range' else 'deviation'}."
        if self._scale == "range":
            return "Scales {} to run from 0 to 1."
        return "Scales {} to mean 0 and deviation 1" + (
            ", except any of 0 and 1." if self._scale == "auto" else "."
        )

    def to_data(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON-able settings and float64 arrays, from which `from_data` makes an equal Preparation."""
        settings = stored.written(self._layout, self._scale, self._sparse, self._vocabularies)
        return settings, {name: values.copy() for name, values in self._arrays.items()}

    @classmethod
    def from_data(cls, settings: Any, arrays: Any) -> Preparation:
        """The inverse of `to_data`. Raises ValueError for anything that it could not have given."""
        return cls(*stored.checked(settings, arrays))

    def _number_names(self) -> list[str]:
        worded = {column.name for column in self._layout.words}
        return [name for name in self._layout.columns or () if name not in worded]

    @functools.cached_property
    def _positions(self) -> list[dict[str, int]]:
        return [{word: j for j, word in enumerate(vocabulary)} for vocabulary in self._vocabularies]

    @functools.cached_property
    def _digest(self) -> bytes:
        """Stands for the whole content, since jit hashes and compares static data on every call."""
        settings, arrays = self.to_data()
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for name in sorted(arrays):
            digest.update(name.encode() + arrays[name].tobytes())
        return digest.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Preparation) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"Preparation({self._layout.n_features} columns to {self.n_features} features)"


def prepare(data: Dataset, *, scale: str = "auto") -> Preparation:
    """Fit scaling, filling of gaps, one-hot categories and TF-IDF to training rows.

    Parameters
    ----------
    data : Dataset
        The training rows, and only those: use `data.take` first to hold some out.
    scale : {"auto", "standard", "range", "none"}
        "standard" gives mean 0 and deviation 1, and "range" gives 0 to 1; sparse features are divided
        but never shifted. "auto" standardises dense columns, except those of 0 and 1.

    Returns
    -------
    Preparation
    """
    if scale not in stored.SCALES:
        raise ValueError(f"{option('scale')} is {scale!r}. Pass one of {', '.join(stored.SCALES)}.")
    if not isinstance(data, Dataset) or not len(data):
        raise ValueError("There are no rows to fit to. Pass a Dataset from datasets.read with at least one.")
    numbers, words = _separated(data.X, data._layout)
    with np.errstate(over="ignore", invalid="ignore"):
        arrays = encoders.fit_numbers(numbers, scale)
    if not all(np.isfinite(values).all() for values in arrays.values()):
        raise ValueError("The features hold numbers too large to average. Divide them by a constant first.")
    columns, vocabularies = [], []  # type: list[Any], list[tuple[str, ...]]
    for column, values in zip(data._layout.words, words, strict=True):
        if column.kind == "text":
            vocabulary, arrays[f"idf.{len(vocabularies)}"] = encoders.fit_text(values)
            vocabularies.append(vocabulary)
        columns.append(
            replace(column, categories=() if column.kind == "text" else encoders.fit_categories(values))
        )
    wide = sum(len(column.categories) for column in columns) > _MOST_DENSE_CATEGORIES
    is_sparse = sparse.issparse(numbers) or bool(vocabularies) or wide
    fitted = Preparation(
        replace(data._layout, words=tuple(columns)), scale, is_sparse, tuple(vocabularies), arrays
    )
    if not fitted.n_features:
        raise ValueError(
            "The feature columns hold no numbers, categories or words. Check the file's columns."
        )
    return fitted


def remember_index_base(X: Any, base: int | None) -> None:
    """Marks a matrix whose base and width came from its own file, so that `transform` can undo that."""
    setattr(X, _INDEX_BASE, base)


def _moved_to_base(X: Any, layout: Layout) -> Any:
    base = getattr(X, _INDEX_BASE, None) if sparse.issparse(X) else None
    if base is None or layout.index_base is None:
        return X
    moved, outside = shifted(X, base - layout.index_base, layout.n_features)
    if outside.size:
        extra = counted(len(np.unique(X.indices[outside])), "feature")
        warnings.warn(f"Left out {extra} that training did not have.", stacklevel=3)
    return moved


def _separated(X: Any, layout: Layout) -> tuple[Features, list[list[Any]]]:
    """The numeric columns as a matrix, and each other column as a list with None for a gap."""
    names = column_names(X)
    if names and layout.columns and (layout.named or set(names) >= set(layout.columns)):
        at = {name: j for j, name in enumerate(names)}
        if missing := [name for name in layout.columns if name not in at]:
            raise ValueError(f"X lacks {several(missing)}, which training had. Add the columns.")
        if len(at) < len(names):
            raise ValueError("X repeats a column's name. Give each column its own.")
        X = (X.iloc if hasattr(X, "iloc") else X)[:, [at[name] for name in layout.columns]]
    if not hasattr(X, "shape"):
        X = np.array(X, dtype=object)
    if len(X.shape) == 1 and layout.n_features == 1:  # such as a list of texts
        X = X.to_frame() if hasattr(X, "to_frame") else X.reshape(-1, 1)
    if len(X.shape) != 2 or X.shape[1] != layout.n_features:
        raise ValueError(
            f"X has shape {X.shape}, but the training data had {counted(layout.n_features, 'column')}. "
            "Pass the same columns; datasets.read(path, like=...) aligns a file to them."
        )
    if not layout.words:
        if not sparse.issparse(X):
            return as_floats(X, "X"), []
        matrix = sparse.csr_array(X)
        matrix.data = as_floats(matrix.data, "X")
        return matrix, []
    import pandas as pd

    frame = X if hasattr(X, "iloc") else pd.DataFrame(X.toarray() if sparse.issparse(X) else np.asarray(X))
    slot = {name: j for j, name in enumerate(layout.columns or ())}
    worded = [slot.pop(column.name) for column in layout.words]
    words = [frame.iloc[:, j].astype(object).to_numpy(na_value=None).tolist() for j in worded]
    return as_floats(frame.iloc[:, list(slot.values())], "X"), words
