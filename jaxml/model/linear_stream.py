"""The state of online logistic regression."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import require_concrete
from jaxml.data.schema import Schema
from jaxml.errors import InputError
from jaxml.features.pipeline import Features
from jaxml.features.steps import unit_rows
from jaxml.model.model import Model
from jaxml.model.rule import Rule
from jaxml.model.scorer import Engine, Scorer
from jaxml.model.stream import Settings, StreamState, as_written, columns_for
from jaxml.runtime.fields import array, require, require_positions
from jaxml.runtime.pytrees import is_traced, pytree, static

# A learnt threshold is held as 2 * probability - 1, and counts as at most this far from 0.
_SUREST = 1 - 2**-20


@pytree
class Run:
    """The lines of some features: each one's weights, and the sums of their squared gradients."""

    features: Any = array("index", "lines")
    lines: Any = array("model", "lines 2 columns")


@pytree
class Lines:
    """A line for each feature, which is zeros until it is written. The last run that has a feature holds it.

    Writing never changes a run, so earlier states stay whole. It adds one, and joins runs of about the same
    size, as a binary counter carries. So the cost follows the lines written, and not the number of features.
    """

    runs: tuple[Run, ...]
    columns: int = static()

    def read(self, features: np.ndarray, dtype: Any) -> np.ndarray:
        lines = np.zeros((len(features), 2, self.columns), dtype)
        left = np.arange(len(features))
        for run in reversed(self.runs):
            own = np.asarray(run.features)
            places = np.minimum(own.searchsorted(features[left]), len(own) - 1)
            found = own[places] == features[left]
            lines[left[found]], left = np.asarray(run.lines)[places[found]], left[~found]
        return lines

    def written(self, features: np.ndarray, lines: np.ndarray) -> Lines:
        runs = (*self.runs, Run(features, lines))
        while len(runs) > 1 and 2 * len(runs[-1].features) > len(runs[-2].features):
            runs = (*runs[:-2], *Lines(runs[-2:], self.columns).joined().runs)
        return Lines(runs, self.columns)

    def joined(self) -> Lines:
        """Return the same lines in at most one run. A stale line would give later rows away."""
        if len(self.runs) < 2:
            return self
        features = np.unique(np.concatenate([run.features for run in self.runs]))
        return Lines((Run(features, self.read(features, self.runs[0].lines.dtype)),), self.columns)


@pytree
class OnlineScorer(Scorer):
    """The logits `X @ weights + bias`. The bias is the weight of one more feature, which is always 1."""

    lines: Lines
    n_features: int = static()
    width: int = static()
    normalize: bool = static()
    precision: str = static()

    @property
    def n_labels(self) -> int:
        return self.width

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.n_features,)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.precision)

    @property
    def numpy_rows(self) -> float:
        return math.inf

    def scores(self, *inputs: Any, engine: Engine | None = None) -> np.ndarray:
        if is_traced(self, inputs):
            raise InputError(
                "A linear stream state is read on the host, which cannot be traced. Call it outside jit."
            )
        features, rows = self.on_own_features(inputs[0])
        lines = self.lines.read(features, self.dtype)[:, 0, : self.width]
        return rows @ lines[:-1] + lines[-1]

    def on_own_features(self, X: Any) -> tuple[np.ndarray, sparse.csr_array]:
        """Return the features that X uses and then the bias's, with the prepared rows over the former."""
        X = sparse.csr_array(X, dtype=np.float64)
        features, places = np.unique(X.indices, return_inverse=True)
        rows: Any = sparse.csr_array((X.data, places, X.indptr), (X.shape[0], len(features)))
        return np.append(features, self.n_features), (unit_rows(rows) if self.normalize else rows).astype(
            self.dtype
        )

    def _validate(self) -> None:
        require(self.precision in ("float32", "float64"), "precision is not known")
        require(self.lines.columns == columns_for(self.width), "its columns do not match its labels")
        for run in self.lines.runs:
            require(
                len(run.features) and run.lines.shape[2] == self.lines.columns, "a run has the wrong shape"
            )
            require(
                run.lines.dtype == self.dtype and (run.lines[:, 1] >= 0).all(), "a run's lines are not valid"
            )
            require_positions("features", run.features, self.n_features + 1)


@pytree
class Tracked:
    """The threshold and the running metrics, as in the ELM's `Learnt`."""

    threshold: Any = array("model")
    histogram: Any = array("model", "2 2 322")
    totals: Any = array("model", "2 11")
    recent: Any = array("model", "window 5")
    rows_seen: Any = array("uint32", "2")

    def _validate(self) -> None:
        require(len(self.recent), "recent is empty")


@pytree
class LinearState(StreamState):
    """Online logistic regression at one moment. `linear.init` makes one, and it never changes."""

    _: KW_ONLY
    _scorer: OnlineScorer
    _rate: float = static()
    _learnt: Tracked
    _settings: Settings
    _schema: Schema = static()
    _features: Features | None = static(default=None)
    _n_labels: int = static()

    @property
    def learning_rate(self) -> float:
        """Adagrad's step size."""
        return self._rate

    @property
    def threshold(self) -> float:
        """The logit from which `predict` predicts a label."""
        held = as_written(self._learnt.threshold)
        return held if self._settings.rule is None else 2 * math.atanh(min(max(held, -_SUREST), _SUREST))

    @cached_property
    def _model(self) -> Model:
        require_concrete(state=self)
        identity = np.repeat([[1.0], [0.0]], self._n_labels, axis=1)
        rule = Rule(
            np.array(self.threshold, self._scorer.dtype), self._settings.min_labels, calibration=identity
        )
        return Model(_schema=self._schema, _features=self._features, _scorer=self._scorer, _rule=rule)

    @property
    def _to_save(self) -> LinearState:
        return replace(self, _scorer=replace(self._scorer, lines=self._scorer.lines.joined()))

    def _described(self) -> tuple[str, dict[str, Any]]:
        return "Stream state of online logistic regression", {"rows seen": f"{self.rows_seen:,}"}

    def __repr__(self) -> str:
        return f"State({self.n_features} features, {self._n_labels} labels, {self._scorer.precision})"

    def _validate(self) -> None:
        self._validate_inputs(self._scorer.widths, self._n_labels)
        require(self._rate > 0 and self._scorer.width == self._n_labels, "its rate or labels are not valid")
