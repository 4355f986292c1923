"""The caller's arrays and blocks as examples. A sparse Y is never made dense."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_features, as_weights, check_same_rows
from jaxml.data.conform import conform_matrix
from jaxml.data.dataset import Dataset
from jaxml.data.labels import Labels, is_tag_lists
from jaxml.data.names import column_names
from jaxml.data.schema import Schema
from jaxml.errors import InputError, listing, message_of
from jaxml.matrices.training import TrainingRows
from jaxml.ridge.examples import Examples
from jaxml.ridge.settings import Settings

Names = tuple[str, ...] | None


def row_weights(sample_weight: Any, count: int, dtype: np.dtype) -> np.ndarray:
    values = as_weights(sample_weight, count)
    if (largest := values.max(initial=0)) > float(np.finfo(dtype).max) ** 0.5:
        raise InputError(
            f"sample_weight holds {largest:g}, whose sums would overflow {dtype}. Scale it down."
        )
    return values


def as_targets(Y: Any, weights: np.ndarray) -> Labels:
    labels = Labels.of(Y, len(weights))
    # A row of None among lists of tags has no weight, so that it is not known for later rows' tags either.
    return replace(labels, weights=weights * labels.labelled if is_tag_lists(Y) else weights, names=None)


def _is_empty(row: Any) -> bool:
    return row is None or (isinstance(row, Sized) and not len(row))


def later_targets(
    Y: Any, given: Names, weights: np.ndarray, names: Names, count: int
) -> tuple[Labels, Names]:
    """The labels of a block or an update, as from `_aligned`. Its rows may all be without a tag."""
    listed = isinstance(Y, list | tuple) or (len(getattr(Y, "shape", ())) == 1 and not sparse.issparse(Y))
    if listed and len(Y) == len(weights) > 0 and all(map(_is_empty, Y)):
        none = Labels.of_signs(np.zeros((len(Y), 0)), weights * [row is not None for row in Y])
        return _aligned(none, (), names, count, tags=True)
    return _aligned(as_targets(Y, weights), given, names, count, tags=is_tag_lists(Y))


def _aligned(targets: Labels, given: Names, names: Names, count: int, *, tags: bool) -> tuple[Labels, Names]:
    """Later rows' labels, with the `count` earlier ones first and any new ones behind, and all their names.

    `tags` says that the rows list their labels, so that they need not mention each.
    """
    if given is None or (names is None and not tags):
        if targets.n_labels < count:
            raise InputError(
                f"Y has {targets.n_labels} labels, but earlier rows had {count}. Pass them all, in their "
                "order and before any new ones, with NaN for not known."
            )
        return targets, names and names + tuple(map(str, range(count, targets.n_labels)))
    names = tuple(map(str, range(count))) if names is None else names
    if len(set(given)) < len(given) and given[:count] != names:
        raise InputError("The columns of Y repeat a name, so they cannot be matched. Name each differently.")
    if given[:count] == names:
        return targets, given
    place = {name: column for column, name in enumerate(given)}
    if not tags and (missing := [repr(name) for name in names if name not in place]):
        raise InputError(f"Y lacks the labels {listing(missing)}. Pass them all, with NaN for not known.")
    names = tuple(dict.fromkeys(names + given))
    return targets.widened(len(given) + 1).select(np.array([place.get(n, len(given)) for n in names])), names


class Blocks:
    """Reads the caller's stream, and learns its columns from it."""

    def __init__(self, blocks: Any, settings: Settings) -> None:
        if not callable(blocks):
            raise InputError(
                f"blocks is a {type(blocks).__name__}. Rows are read twice, so pass a function that gives "
                "a fresh iterator of (X, Y) pairs or Datasets, such as lambda: datasets.read_blocks(path)."
            )
        self._blocks, self._settings = blocks, settings
        self.schema = Schema(0)

    def __call__(self) -> Iterator[Examples]:
        blocks, rows, count = self._blocks(), 0, 0
        if not isinstance(blocks, Iterable):
            raise InputError(f"blocks gave a {type(blocks).__name__}. It must give (X, Y) pairs.")
        for number, block in enumerate(blocks):
            try:
                examples = self._examples(block, rows, count)
            except ValueError as error:
                raise InputError(f"In block {number}, from row {rows}: ", message_of(error)) from None
            if examples is not None:
                rows, count = rows + len(examples), examples.targets.n_labels
                yield examples
        if rows and not count:
            raise InputError("The blocks have no labels. Read them with labels=, or pass (X, Y) pairs.")

    def _examples(self, block: Any, first: int, count: int) -> Examples | None:
        (X, Y, given), dtype = _parts(block), self._settings.dtype
        if getattr(X, "shape", None) and not X.shape[0]:
            return None
        if first:
            check_same_rows(X, Y)
            X = as_features(conform_matrix(X, self.schema, dtype).numbers, dtype)
        else:
            rows = TrainingRows.check(X, Y, None, dtype, self._settings.backend)
            rows.check_kernel(self._settings.kernel)
            features = getattr(block, "feature_names", rows.schema.feature_names)
            X, self.schema = rows.X, Schema.of_matrix(rows.X.shape[1], features, given)
        weights = np.ones(X.shape[0])
        if Y is None or (given == () and not is_tag_lists(Y)):
            none = Labels.of_signs(np.zeros((len(weights), 0)), weights)
            targets, names = _aligned(none, given, self.schema.label_names or None, count, tags=False)
        else:
            targets, names = later_targets(Y, given, weights, self.schema.label_names or None, count)
        self.schema = replace(self.schema, label_names=names or ())
        return Examples.of(X.copy(), targets, first=first)  # the caller may fill the same array again


def _parts(block: Any) -> tuple[Any, Any, Names]:
    if isinstance(block, Dataset):
        return block.X, block._labels, block.label_names
    if not isinstance(block, tuple | list) or len(block) != 2:
        raise InputError(f"It is a {type(block).__name__}. Give (X, Y) pairs or Datasets.")
    return block[0], block[1], column_names(block[1])
