"""A model's answers as a table, with one row for each row of the input."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxml.cli.writers import Writer
from jaxml.datasets import Dataset

_PREFIXES = {"scores": "score:", "probabilities": "probability:"}


def id_heading(name: str, taken: Container[str]) -> str:
    """An id column's name in an output whose own columns are `taken`."""
    return f"input {name}" if name in taken else name


class Answers:
    """Where the format allows it, a row's labels are a list and its scores are one object."""

    def __init__(self, writer: Writer, *, best_first: bool = False) -> None:
        self._writer, self._best_first, self._started = writer, best_first, False
        self._lists, self._dicts = list in writer.containers, dict in writer.containers

    def start(self, ids: Iterable[str], names: Sequence[str], shown: Iterable[str]) -> None:
        """Write what comes before the first row, once."""
        if self._started:
            return
        self._started = True
        columns: list[tuple[str, type]] = [("row", int)]
        columns += [(id_heading(name, ("row", "labels", *_PREFIXES)), str) for name in ids]
        columns += [("labels", list if self._lists else str)]
        for kind in shown:
            columns += [(kind, dict)] if self._dicts else [(_PREFIXES[kind] + name, float) for name in names]
        self._writer.start(columns)

    def write(
        self, first_row: int, block: Dataset, labels: np.ndarray, scores: np.ndarray, shown: dict[str, Any]
    ) -> None:
        """`first_row` counts from 0. `shown` holds the "scores" and "probabilities" to add."""
        names, ids = block.label_names, list(block.ids.values())
        self.start(block.ids, names, shown)

        def row(i: int, tags: Any) -> list[Any]:
            cells = [first_row + i + 1, *(column[i] for column in ids), tags]
            for values in shown.values():
                cells += [dict(zip(names, values[i], strict=True))] if self._dicts else list(values[i])
            return cells

        self._writer.add(row(i, tags) for i, tags in enumerate(self._tags(labels, scores, names)))

    def _tags(self, labels: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> Iterator[Any]:
        joinable = not any("|" in name for name in names)
        for predicted, row in zip(labels, scores, strict=True):
            chosen = np.flatnonzero(predicted)
            if self._best_first:
                chosen = chosen[np.argsort(-row[chosen], kind="stable")]
            tags = [names[j] for j in chosen.tolist()]
            yield (
                tags if self._lists else "|".join(tags) if joinable else json.dumps(tags, ensure_ascii=False)
            )
