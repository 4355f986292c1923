"""A model's answers as a table, with one row for each row of the input."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.cli.writers import Writer
from jaxml.datasets import Dataset
from jaxml.model.scores import Scores

_PREFIXES = {"scores": "score:", "probabilities": "probability:"}
# A label tree shows the scores of a row's predicted labels, and of this many best ones.
_BEST_SHOWN = 10


def id_heading(name: str, taken: Container[str]) -> str:
    """An id column's name in an output whose own columns are `taken`."""
    return f"input {name}" if name in taken else name


class Answers:
    """Where the format allows it, a row's labels are a list and its scores are one object."""

    def __init__(self, writer: Writer, *, best_first: bool = False, only_best: bool = False) -> None:
        """With `only_best`, a row has the scores of some labels. They are one JSON object in any format."""
        self._only_best = only_best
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
            if self._dicts or self._only_best:
                columns += [(kind, dict if self._dicts else str)]
            else:
                columns += [(_PREFIXES[kind] + name, float) for name in names]
        self._writer.start(columns)

    def write(
        self, first_row: int, block: Dataset, predicted: Any, scores: Scores, shown: dict[str, Any]
    ) -> None:
        """`first_row` counts from 0. `shown` holds the "scores" and "probabilities" to add."""
        names, ids, predicted = block.label_names, list(block.ids.values()), sparse.csr_array(predicted)
        self.start(block.ids, names, shown)
        joinable = not any("|" in name for name in names)

        def row(i: int) -> list[Any]:
            chosen = predicted.indices[predicted.indptr[i] : predicted.indptr[i + 1]]
            tags = [
                names[j] for j in (_best_first(chosen, scores, i) if self._best_first else chosen).tolist()
            ]
            cell = (
                tags if self._lists else "|".join(tags) if joinable else json.dumps(tags, ensure_ascii=False)
            )
            cells = [first_row + i + 1, *(column[i] for column in ids), cell]
            for values in shown.values():
                if scores.labels is None:
                    cells += [dict(zip(names, values[i], strict=True))] if self._dicts else list(values[i])
                    continue
                kept = np.isin(scores.labels[i], chosen) | (np.arange(values.shape[1]) < _BEST_SHOWN)
                best = {
                    names[j]: float(str(v))
                    for j, v in zip(scores.labels[i, kept], values[i, kept], strict=True)
                }
                cells += [best if self._dicts else json.dumps(best, ensure_ascii=False)]
            return cells

        self._writer.add(map(row, range(len(block))))


def _best_first(chosen: np.ndarray, scores: Scores, row: int) -> np.ndarray:
    if scores.labels is None:
        return chosen[np.argsort(-scores.values[row, chosen], kind="stable")]
    ranked = scores.labels[row]
    return np.r_[ranked[np.isin(ranked, chosen)], np.setdiff1d(chosen, ranked)]
