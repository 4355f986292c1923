"""Feature steps for users to fit and apply themselves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.data.conform import conform
from jaxml.data.dataset import Dataset
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Option
from jaxml.features import text
from jaxml.features.categories import MOST_DENSE_CATEGORIES, with_categories
from jaxml.features.encoding import block_for
from jaxml.features.numbers import SCALES, Numbers
from jaxml.features.pipeline import Features, checksum_of_texts, require_features
from jaxml.features.steps import Computation, Concatenate, FeatureBlock, MatrixStep, UnitRows
from jaxml.features.summary import Summary
from jaxml.features.terms import Embed, TfIdf, Tokenize
from jaxml.model.model import TakesRows
from jaxml.storage import preparation

M = TypeVar("M")


@dataclass(frozen=True, repr=False)
class Preparation:
    """Turns rows like the training file's into finite features. `prepare` makes one.

    Numbers come first in the result, then each other column in the file's order.
    """

    _schema: Schema
    _features: Features

    @property
    def n_features(self) -> int:
        """The width of what `transform` returns."""
        return self._features.width

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """Names for the columns that `transform` returns, such as `colour=red`, if the file had any."""
        if not self._schema.named:
            return None
        return tuple(name for block in self._features.blocks for name in block.names(self._schema))

    @property
    def label_names(self) -> tuple[str, ...]:
        """The labels, in the order that `read(..., like=self)` gives them."""
        return self._schema.label_names

    def with_labels(self, label_names: Any) -> Preparation:
        """Return the same steps for other labels, as when a stream has met new tags."""
        names = tuple(map(str, label_names))
        if len(set(names)) < len(names):
            raise InputError("label_names repeats a name. Give each label its own.")
        return replace(self, _schema=replace(self._schema, label_names=names))

    def attach(self, model: M) -> M:
        """Turn a model that was trained on the result of `transform` into one that takes raw rows.

        The new model has the labels' names, and `jaxml.save` keeps these steps with it.
        """
        if not isinstance(model, TakesRows):
            raise InputError(f"model is a {type(model).__name__}. Pass what a learner's train returned.")
        if model._features not in (None, self._features):
            raise InputError("The model already prepares its input in another way. Use it as it is.")
        labels, n_labels = model.label_names or self.label_names, model._model.n_labels
        if (model.n_features, n_labels) != (self.n_features, len(labels) or n_labels):
            raise InputError(
                f"The model has {model.n_features:,} features and {n_labels:,} labels, "
                f"but the preparation {self.n_features:,} and {len(labels):,}. "
                "Train it on preparation.transform(data.X) and data.Y."
            )
        return replace(model, _schema=self.with_labels(labels)._schema, _features=self._features)  # type: ignore[type-var]

    def transform(self, X: Any) -> Matrix:
        """Return the features of a Dataset, of its `X`, or of rows in memory with the same columns.

        Named columns are matched by name, and others are ignored. One string or one dict is one row.
        """
        return self._features.matrix(conform(X, self._schema))

    def describe(self) -> list[str]:
        """Return what `transform` does, one sentence to a step."""
        return self._features.describe(self._schema)

    def to_data(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return settings for JSON and NumPy arrays, from which `from_data` makes an equal Preparation."""
        return preparation.written(self._schema, self._features)

    @classmethod
    def from_data(cls, settings: Any, arrays: Any) -> Preparation:
        """Invert `to_data`, of this or any earlier release. Raises ValueError for anything else."""
        return cls(*preparation.restored(settings, arrays))

    def __repr__(self) -> str:
        return f"Preparation({self._schema.n_features} columns to {self.n_features} features)"


def prepare(data: Dataset, *, scale: str = "auto", terms: Any = "words", embedder: Any = None) -> Preparation:
    """Fit imputation, scaling, one-hot categories and text features to training rows.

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

    Examples
    --------
    >>> train = datasets.read("train.csv", labels="tags")
    >>> preparation = datasets.prepare(train)
    >>> model = preparation.attach(ridge.train(preparation.transform(train), train.Y))
    """
    return fitted(data, scale, terms, embedder)


def fitted(
    data: Dataset, scale: str = "auto", terms: Any = "words", embedder: Any = None, spare: int = 0
) -> Preparation:
    """`prepare`, with `spare` features for the words that only later rows have."""
    if scale not in SCALES:
        raise InputError(Option("scale"), f" is {scale!r}. Pass one of {', '.join(SCALES)}.")
    if not isinstance(data, Dataset) or not len(data):
        raise InputError("There are no rows to fit to. Pass a Dataset from datasets.read with at least one.")
    analysers, table = text.checked_terms(terms, embedder), data._table
    schema, numbers = with_categories(table), Numbers.fit(table.numbers, scale)
    embeddings = Embed.for_each_text(schema, embedder)
    run = Computation(table, shared=set(map(Tokenize, schema.text_columns)))
    blocks: list[FeatureBlock] = [numbers]
    parts: list[MatrixStep] = [numbers]
    for column in schema.non_numeric:
        if column.kind != "text":
            blocks.append(block_for(column, table))
            parts.append(blocks[-1])
            continue
        tokens = Tokenize(column.name)
        counted = tuple(TfIdf.fit(tokens, analyser, run)[0] for analyser in analysers)
        counted = tuple(one if one.analyser == "characters" else replace(one, spare=spare) for one in counted)
        embedded = [embeddings[column.name]] if embeddings else []
        blocks += [*counted, *embedded]
        # Several kinds of term have unit length together, as one has alone.
        parts += [*([UnitRows(Concatenate(counted, True))] if len(counted) > 1 else counted), *embedded]
    require_features(blocks)
    wide = sum(len(column.categories) for column in schema.non_numeric) > MOST_DENSE_CATEGORIES
    is_sparse = sparse.issparse(table.numbers) or bool(analysers and schema.text_columns) or wide
    output = Concatenate(tuple(parts), is_sparse)
    return Preparation(
        schema,
        Features(tuple(blocks), (output,), checksum_of_texts(table), Summary.fit(table, schema, blocks, run)),
    )
