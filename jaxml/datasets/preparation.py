"""The fitted steps from a file's columns to a model's features."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from jaxml.data.blank import warn_of_blank_texts
from jaxml.data.checks import Matrix
from jaxml.data.conform import conform
from jaxml.data.dataset import Dataset
from jaxml.data.schema import Column, Schema
from jaxml.data.table import Table
from jaxml.datasets import encoders, stored
from jaxml.datasets.description import described
from jaxml.errors import InputError, Option
from jaxml.features import text
from jaxml.models.columns import ModelColumns

Model = TypeVar("Model")

# Up to this many one-hot columns are kept dense, which is faster; more would waste memory.
_MOST_DENSE_CATEGORIES = 256


class Part(NamedTuple):
    """A run of prepared features. `kind` is "numbers", "category", "embedding" or one of `text.KINDS`."""

    kind: str
    column: str | None
    span: slice
    values: tuple[str, ...] = ()  # the categories or the vocabulary


@dataclass(frozen=True, eq=False, repr=False)
class Preparation:
    """Turns rows like the training file's into finite features. `prepare` makes one.

    Numbers come first in the result, then each category or text column in the file's order.
    """

    _layout: Schema
    _scale: str
    _sparse: bool
    _vocabularies: tuple[tuple[str, ...], ...]  # for each text column, one for each of `_terms`
    _arrays: dict[str, np.ndarray]
    _terms: tuple[str, ...]
    _embedder: str | None

    @property
    def n_features(self) -> int:
        """The width of what `transform` returns."""
        return self._parts[-1].span.stop

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """Names for what `transform` returns, such as `colour=red` and `title:word`, if the file had any."""
        if not self._layout.named:
            return None
        return tuple(itertools.chain.from_iterable(map(self._names, self._parts)))

    @property
    def label_names(self) -> tuple[str, ...]:
        """The labels, in the order that `read(..., like=self)` gives them."""
        return self._layout.label_names

    def with_labels(self, label_names: Any) -> Preparation:
        """The same steps for other labels, as when a stream has met new tags."""
        layout, names = self._layout, tuple(map(str, label_names))
        if len(set(names)) < len(names):
            raise InputError("label_names repeats a name. Give each label its own.")
        return replace(self, _layout=replace(layout, label_names=names))

    def attach(self, model: Model) -> Model:
        """A model that was trained on what `transform` gave, as one that takes the rows themselves.

        It has the labels' names, and `jaxml.save` keeps these steps with it.
        """
        given: Any = model
        if not isinstance(schema := getattr(model, "_schema", None), ModelColumns):
            raise InputError(f"model is a {type(model).__name__}. Pass what a learner's train returned.")
        if schema.preparation not in (None, self):
            raise InputError("The model already prepares its input in another way. Use it as it is.")
        labels = schema.label_names or self.label_names
        if (schema.n_features, given.n_labels) != (self.n_features, len(labels) or given.n_labels):
            raise InputError(
                f"The model has {schema.n_features:,} features and {given.n_labels:,} labels, "
                f"but the preparation {self.n_features:,} and {len(labels):,}. "
                "Train it on preparation.transform(data.X) and data.Y."
            )
        steps = self if labels == self.label_names else self.with_labels(labels)
        return replace(given, _schema=ModelColumns(self.n_features, None, labels or None, steps))

    def transform(self, X: Any) -> Matrix:
        """Prepare the `X` of a later `read`, or rows in memory with the same columns.

        Named columns are matched by name, and others are ignored. One string or one dict is one row.
        """
        parts = self._encoded(X)
        if self._sparse:
            matrices = [sparse.csr_array(part) for part in parts]
            return sparse.hstack(matrices, format="csr") if len(parts) > 1 else matrices[0]
        dense = [part if isinstance(part, np.ndarray) else part.toarray() for part in parts]
        return np.hstack(dense) if len(parts) > 1 else dense[0]

    def _encoded(self, X: Any) -> list[Matrix]:
        """One matrix for each of `_parts`."""
        numbers, words = _separated(conform(X, self._layout))
        parts, blank = [encoders.scaled(numbers, self._arrays)], []
        for column, values in zip(self._layout.non_numeric, words, strict=True):
            if column.kind == "category":
                parts.append(encoders.one_hot(values, column.categories))
                continue
            texts = _texts(values)
            terms = [tf_idf(texts) for tf_idf in self._tf_idf[column.name]]
            filled = np.sum([np.diff(part.indptr) > 0 for part in terms], axis=0)
            for part in terms if len(terms) > 1 else ():  # so that the whole has unit length too
                part.data /= np.repeat(np.sqrt(filled), np.diff(part.indptr))
            parts += terms
            if self._embedder:
                parts.append(self._embed(texts))
            blank.append([not t.strip() for t in texts] if self._embedder else np.diff(terms[0].indptr) == 0)
        if blank and not isinstance(X, Table):
            warn_of_blank_texts(int(np.all(blank, axis=0).sum()))
        return parts

    def describe(self) -> list[str]:
        """What `transform` does, one sentence to a step."""
        return described(self)

    def to_data(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON-able settings and float64 arrays, from which `from_data` makes an equal Preparation."""
        settings = stored.written(
            self._layout,
            scale=self._scale,
            sparse=self._sparse,
            vocabularies=self._vocabularies,
            terms=self._terms,
            embedder=self._embedder,
        )
        return settings, {name: values.copy() for name, values in self._arrays.items()}

    @classmethod
    def from_data(cls, settings: Any, arrays: Any) -> Preparation:
        """The inverse of `to_data`. Raises ValueError for anything that it could not have given."""
        return cls(*stored.checked(settings, arrays))

    @functools.cached_property
    def _parts(self) -> tuple[Part, ...]:
        """The numbers come first, even if there are none."""
        layout, vocabularies = self._layout, iter(self._vocabularies)
        parts = [Part("numbers", None, slice(0, layout.n_features - len(layout.non_numeric)))]

        def add(kind: str, column: Column, values: tuple[str, ...], width: int = 0) -> None:
            start = parts[-1].span.stop
            parts.append(Part(kind, column.name, slice(start, start + (width or len(values))), values))

        for column in layout.non_numeric:
            if column.kind == "category":
                add("category", column, column.categories)
                continue
            for kind in self._terms:
                add(kind, column, next(vocabularies))
            if self._embedder:
                add("embedding", column, (), len(self._arrays["probe"]))
        return tuple(parts)

    def _names(self, part: Part) -> Iterator[str]:
        """A part's feature names. Numbers that have none are called by their positions."""
        numbered = map(str, range(part.span.stop - part.span.start))
        if part.kind == "numbers":
            worded = {column.name for column in self._layout.non_numeric}
            return (name for name in self._layout.columns or numbered if name not in worded)
        mark = {"category": "=", "embedding": "#"}.get(part.kind) or text.KINDS[part.kind].mark
        return (f"{part.column}{mark}{value}" for value in part.values or numbered)

    @functools.cached_property
    def _tf_idf(self) -> dict[str | None, list[text.TfIdf]]:
        steps: dict[str | None, list[text.TfIdf]] = {part.column: [] for part in self._parts}
        for i, part in enumerate(part for part in self._parts if part.kind in text.KINDS):
            steps[part.column].append(
                text.TfIdf(text.KINDS[part.kind], part.values, self._arrays[f"idf.{i}"])
            )
        return steps

    @functools.cached_property
    def _embed(self) -> Any:
        from jaxml.features.embedding import Embedder

        return Embedder.as_in_training(self._embedder or "", self._arrays["probe"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out what is cached, such as an embedder's weights."""
        return Preparation, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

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


def prepare(data: Dataset, *, scale: str = "auto", terms: Any = "words", embedder: Any = None) -> Preparation:
    """Fit scaling, filling of gaps, one-hot categories and text features to training rows.

    Parameters
    ----------
    data : Dataset
        The training rows, and only those: use `data.take` first to hold some out.
    scale : {"auto", "standard", "range", "none"}
        "standard" gives mean 0 and deviation 1, and "range" gives 0 to 1; sparse features are divided
        but never shifted. "auto" standardises dense columns, except those of 0 and 1.
    terms : str or list of str
        What TF-IDF counts in a text: any of "words", "pairs" (words and word pairs) and "characters"
        (runs of 1 to 4 within a word), or "none".
    embedder : str or path, optional
        A sentence-transformers model, by its name on the Hugging Face hub or its folder. Each text's
        embedding is added to its terms.

    Returns
    -------
    Preparation
    """
    if scale not in stored.SCALES:
        raise InputError(Option("scale"), f" is {scale!r}. Pass one of {', '.join(stored.SCALES)}.")
    if not isinstance(data, Dataset) or not len(data):
        raise InputError("There are no rows to fit to. Pass a Dataset from datasets.read with at least one.")
    terms = text.checked_terms(terms, embedder)
    numbers, words = _separated(data._table)
    with np.errstate(over="ignore", invalid="ignore"):
        arrays = encoders.fit_numbers(numbers, scale)
    if not all(np.isfinite(values).all() for values in arrays.values()):
        raise InputError("The features hold numbers too large to average. Divide them by a constant first.")
    columns: list[Column] = []
    vocabularies: list[tuple[str, ...]] = []
    for column, values in zip(data._layout.non_numeric, words, strict=True):
        for kind in terms if column.kind == "text" else ():
            vocabulary, arrays[f"idf.{len(vocabularies)}"] = text.fit(_texts(values), text.KINDS[kind])
            vocabularies.append(vocabulary)
        columns.append(
            replace(column, categories=() if column.kind == "text" else encoders.fit_categories(values))
        )
    wide = sum(len(column.categories) for column in columns) > _MOST_DENSE_CATEGORIES
    is_sparse = sparse.issparse(numbers) or bool(vocabularies) or wide
    layout, loaded = replace(data._layout, non_numeric=tuple(columns)), _loaded(embedder, columns)
    if loaded:
        arrays["probe"] = loaded.probe()
    fitted = Preparation(layout, scale, is_sparse, tuple(vocabularies), arrays, terms, loaded and loaded.name)
    if loaded:
        vars(fitted)["_embed"] = loaded
    if not fitted.n_features:
        raise InputError(
            "The feature columns hold no numbers, categories or words. Check the file's columns."
        )
    return fitted


def _separated(table: Table) -> tuple[Matrix, list[list[Any]]]:
    return table.numbers, [table.strings[column.name].tolist() for column in table.schema.non_numeric]


def _texts(values: list[Any]) -> list[str]:
    return ["" if value is None else str(value) for value in values]


def _loaded(embedder: Any, columns: list[Column]) -> Any:
    if embedder is None:
        return None
    if not isinstance(embedder, str | os.PathLike) or not os.fspath(embedder):
        raise InputError(
            Option("embedder"), f" is {embedder!r}. Pass a model's name on the hub, or a folder."
        )
    if not any(column.kind == "text" for column in columns):
        raise InputError(
            "No column is text, so ", Option("embedder"), " has no work. Name one with ", Option("text"), "."
        )
    from jaxml.features.embedding import Embedder

    return Embedder(os.fspath(embedder))
