"""The training rows' features, prepared one source at a time, since a time limit may not allow them all."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxml.auto.recipes import SOURCES
from jaxml.auto.views import NUMBERS, TABULAR, Key, Parts
from jaxml.data.blank import BlankTexts
from jaxml.data.checks import Matrix, as_features, stacked
from jaxml.data.dataset import Dataset
from jaxml.datasets.preparation import Preparation, prepare
from jaxml.ridge.examples import mixed, row_keys
from jaxml.runtime import threads

# Texts are encoded this many at a time, between which the work may be stopped.
_TEXTS_AT_ONCE = {"embedding": 256, "characters": 8192}


def parts_of(preparation: Preparation, X: Any) -> dict[Key, Matrix]:
    pairs = zip(preparation._parts, preparation._encoded(X), strict=True)
    parts = {(part.kind, part.column): values for part, values in pairs}
    return parts | {NUMBERS: as_features(parts[NUMBERS], np.dtype(np.float64))}


class Store:
    """Views do their own scaling, so these preparations only fill gaps and encode."""

    def __init__(self, data: Dataset, embedder: Any) -> None:
        self._data, self._parts = data, dict[Key, Matrix]()
        self._preparations: dict[str | None, Preparation] = {}
        self.text_columns = [column.name for column in data._layout.non_numeric if column.kind == "text"]
        self.characters = sum(sum(map(len, data._table.texts(name))) for name in self.text_columns)
        self.embeds = embedder is not None
        if self.embeds:  # now, so that a mistake in its name costs no work
            self._preparations["embedding"] = prepare(data, scale="none", terms="none", embedder=embedder)

    @property
    def numbers(self) -> Matrix:
        return self._parts[NUMBERS]

    @property
    def n_categories(self) -> int:
        """How many columns hold categories."""
        return sum(kind == "category" for kind, _ in self._parts)

    def has(self, source: str) -> bool:
        return any(kind == source for kind, _ in self._parts)

    def parts(self, sources: tuple[str, ...]) -> Parts:
        """The numbers and categories, and what `sources` make of the texts."""
        for source in sources or (None,):
            if not self.has(source or "numbers"):
                self._parts |= self._encoded(source)
        return {key: part for key, part in self._parts.items() if key[0] in (*TABULAR, *sources)}

    @functools.cached_property
    def row_numbers(self) -> np.ndarray:
        """A number that equal rows share, in order of appearance. Case and spaces make no text differ."""
        columns = [part for key, part in self._parts.items() if key[0] in TABULAR and part.shape[1]]
        keys = [row_keys(part) for part in columns]
        for name in self.text_columns:
            texts, seen = self._data._table.texts(name), dict[str, int]()
            keys.append(np.array([seen.setdefault(" ".join(t.casefold().split()), len(seen)) for t in texts]))
        hashes = np.sum([mixed(key, salt) for salt, key in enumerate(keys)], axis=0)
        _, first, own = np.unique(hashes, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[own]

    def preparation(self, sources: Collection[str]) -> Preparation:
        """One preparation that makes all of these."""
        made = [self._preparations[source] for source in SOURCES if source in sources]
        if len(made) < 2:
            return made[0] if made else self._preparations[None]
        arrays = {name: values for step in made for name, values in step._arrays.items()}
        counted, vocabularies = [step for step in made if step._terms], list[tuple[str, ...]]()
        for column in range(len(self.text_columns)):
            for step in counted:
                arrays[f"idf.{len(vocabularies)}"] = step._arrays[f"idf.{column}"]
                vocabularies.append(step._vocabularies[column])
        terms = tuple(step._terms[0] for step in counted)
        return replace(
            made[0],
            _vocabularies=tuple(vocabularies),
            _arrays=arrays,
            _terms=terms,
            _embedder=made[-1]._embedder,
        )

    def _encoded(self, source: str | None) -> dict[Key, Matrix]:
        if source not in self._preparations:
            self._preparations[source] = prepare(self._data, scale="none", terms=source or "words")
        with warnings.catch_warnings(action="ignore", category=BlankTexts):  # which is meant for new rows
            blocks = [parts_of(self._preparations[source], X) for X in self._blocks(source)]
        return {key: stacked([block[key] for block in blocks]) for key in blocks[0]}

    def _blocks(self, source: str | None) -> Iterator[Any]:
        size = _TEXTS_AT_ONCE.get(source or "", len(self._data))
        for start in range(0, len(self._data), size):
            threads.checkpoint()
            yield self._data.take(slice(start, start + size))._table
