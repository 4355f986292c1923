"""A stream learner that takes rows as a file has them, and answers from the very first.

Scales, categories and words have to come from rows. So during a warm-up the rows are held, and the
learner is made anew from all of them each time their number has grown fourfold.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml import elm, linear
from jaxml.data.blank import BlankTexts
from jaxml.data.dataset import joined
from jaxml.datasets import Dataset
from jaxml.datasets.preparation import fitted
from jaxml.errors import InputError, counting_rows_from
from jaxml.features.terms import SPARE_FEATURES
from jaxml.runtime.warning import muted
from jaxml.storage.bookmark import Bookmark
from jaxml.streams.threshold import REFRESH_ROWS

DEFAULT_WARM_UP = 1024
# Smaller steps would answer better during the warm-up, and each may cost a compilation.
_GROWTH = 4
_PREPARING = ("scale", "terms", "embedder")


@dataclass(frozen=True)
class StreamLearner:
    """It never changes, so whichever one is at hand when a signal comes can be saved."""

    state: Any
    mark: Bookmark
    device: str | None
    held: tuple[Dataset, ...] = ()

    def pieces(self, block: Dataset) -> Iterator[Dataset]:
        """Split at fixed row numbers, so that the answers do not depend on how the rows arrived."""
        start = 0
        while start < len(block):
            row = self.mark.rows + start
            stops = [row + REFRESH_ROWS - row % REFRESH_ROWS, *(stop for stop in self._refits if stop > row)]
            yield block.take(slice(start, start + min(stops) - row))
            start += min(stops) - row

    @property
    def _refits(self) -> list[int]:
        last = self.mark.setup.get("warm_up", DEFAULT_WARM_UP)
        return [*(_GROWTH**power for power in range(1, last.bit_length()) if _GROWTH**power < last), last]

    def step(self, piece: Dataset) -> tuple[StreamLearner, np.ndarray, np.ndarray]:
        """The learner after these rows, and the scores and labels that each got before it was learnt."""
        Y: Any = piece.Y
        if self.state is None:
            state, scores, labels = None, np.zeros(Y.shape, np.float32), np.zeros(Y.shape, np.int32)
        else:
            before = _with_labels(self.state, piece.label_names)
            with counting_rows_from(self.mark.rows), muted(BlankTexts):
                state, scores = self._tested_and_trained(before, piece)
            labels = before._model._rule.labels(scores)
        after = replace(self, state=state, mark=_counted(passed(self.mark, piece), Y, labels))
        return after._holding(piece) if self.mark.warming_up else after, scores, labels

    def _tested_and_trained(self, state: Any, piece: Dataset) -> tuple[Any, np.ndarray]:
        X = piece._table
        if not self.mark.warming_up:
            return _learner_of(state).prequential(state, X, piece.Y)
        # Scales from a few rows may not suit these. They are held, and the next learner will take them.
        with contextlib.suppress(ValueError):
            return _learner_of(state).prequential(state, X, piece.Y)
        return state, linear.decision_function(state, X)

    def _holding(self, piece: Dataset) -> StreamLearner:
        learner, refits = replace(self, held=(*self.held, piece)), self._refits
        if self.mark.rows >= refits[-1]:
            return replace(learner.refitted(), held=(), mark=replace(self.mark, warming_up=False))
        if self.mark.rows in refits:
            with contextlib.suppress(ValueError):  # too few rows; a lasting fault shows at the last refit
                return learner.refitted()
        return learner

    def refitted(self) -> StreamLearner:
        """With a state made from all the rows that are held."""
        data, settings = joined(self.held), dict(self.mark.setup)
        if not data.label_names or np.isnan(data.Y).any(axis=1).all():  # type: ignore[arg-type]
            raise InputError(
                f"None of the first {len(data):,} rows has labels. Check --labels and --warm-up."
            )
        settings.pop("warm_up", None)
        # The linear learner spends memory only on the features that occur, so it has room for new words.
        options = {name: settings.pop(name) for name in _PREPARING if name in settings}
        preparation = fitted(data, **options, spare=SPARE_FEATURES if settings.get("linear") else 0)
        X = preparation.transform(data._table)
        state: Any
        if settings.pop("linear", False):
            start = linear.init(X.shape[1], len(data.label_names), normalize=sparse.issparse(X), **settings)
            state = linear.update(start, X, data.Y)
        else:
            state = elm.train(X, data.Y, unknown="skip", devices=self.device, **settings)
        return replace(self, state=preparation.attach(state))


def _learner_of(state: Any) -> Any:
    return linear if isinstance(state, linear.State) else elm


def _with_labels(state: Any, names: tuple[str, ...]) -> Any:
    if state.label_names is None:
        state = replace(state, _schema=replace(state._schema, label_names=names[: state.n_labels]))
    new = names[state.n_labels :]
    return _learner_of(state).add_labels(state, len(new), names=new) if new else state


def passed(mark: Bookmark, piece: Dataset) -> Bookmark:
    """The bookmark after these rows. Its checksums do not depend on where the input was cut."""
    X, names = piece.X, piece.label_names
    if hasattr(X, "iloc"):
        cells = X.astype(object).to_numpy(na_value=None).ravel().tolist()
        features = "".join(f"{cell}\n" for cell in cells).encode(errors="replace")
    else:
        features = (np.column_stack([X.indices, X.data]) if sparse.issparse(X) else X).astype("<f8").tobytes()
    tags = "".join(
        "\t".join(sorted(names[j] for j in np.flatnonzero(row))) + "\n" for row in np.asarray(piece.Y) == 1
    )
    return replace(
        mark,
        rows=mark.rows + len(piece),
        features_crc=zlib.crc32(features, mark.features_crc),
        labels_crc=zlib.crc32(tags.encode(errors="replace"), mark.labels_crc),
    )


def _counted(mark: Bookmark, Y: np.ndarray, labels: np.ndarray) -> Bookmark:
    known = ~np.isnan(Y).any(axis=1)
    true, said = Y[known] == 1, labels[known] == 1
    return replace(
        mark,
        tested=mark.tested + len(true),
        exact=mark.exact + int((true == said).all(axis=1).sum()),
        true_positives=mark.true_positives + int((true & said).sum()),
        false_positives=mark.false_positives + int((~true & said).sum()),
        false_negatives=mark.false_negatives + int((true & ~said).sum()),
    )


def quality(mark: Bookmark, n_labels: int, since: Bookmark | None = None) -> dict[str, float]:
    """Of the answers so far, or of those after an earlier bookmark."""
    since = since or Bookmark({})
    rows, hits = mark.tested - since.tested, mark.true_positives - since.true_positives
    errors = mark.false_positives + mark.false_negatives - since.false_positives - since.false_negatives
    if not rows or not n_labels:
        return dict.fromkeys(("micro_f1", "hamming_loss", "exact_match"), np.nan)
    return {
        "micro_f1": 2 * hits / (2 * hits + errors) if hits else 0.0,
        "hamming_loss": errors / (rows * n_labels),
        "exact_match": (mark.exact - since.exact) / rows,
    }
