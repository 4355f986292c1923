"""What `fit` returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from jaxml.auto.features import parts_of
from jaxml.auto.members import Member
from jaxml.auto.views import NUMBERS
from jaxml.data.names import by_label
from jaxml.models.columns import ModelColumns
from jaxml.models.model import scoring_backend
from jaxml.runtime import memory
from jaxml.runtime.pytrees import is_traced, pytree, static
from jaxml.selection.expected import Rule
from jaxml.selection.hierarchy import Hierarchy
from jaxml.selection.rule import decide
from jaxml.selection.stacking import Stack
from jaxml.selection.targets import Target, target_of

# New rows are scored this many at a time, or fewer when that would be more cells than this.
_BLOCK_ROWS, _BLOCK_CELLS = 8192, 2**21
# What a view holds for each prepared value, and the copies of a block's scores beside the members' own.
_VIEW_BYTES, _STACK_COPIES = 32, 8
_RESULT_COLUMNS = ("score", "together", "seconds", "kept")


@pytree
class Model:
    """Made by `jaxml.fit`. It takes raw rows, and its scores are the logits of its probabilities."""

    _members: tuple[Member, ...]
    _stack: Stack
    _rule: Rule
    _estimate: Any
    _results: dict[str, Any]
    _tried: tuple[str, ...] = static()
    _schema: ModelColumns = static()
    _metric: str = static()
    _hierarchy: Hierarchy = static()
    _curve: Any = None  # as from `targets.curve`
    _target: Any = None  # the point of it that decides, if one does
    _held_out: Any = None
    _equal: Any = None  # a number for each training row, which equal rows share

    @property
    def metric(self) -> str:
        """What `predict` chooses its labels for."""
        return self._metric

    @property
    def estimate(self) -> float:
        """The metric to expect on new rows, or on new groups if `fit` was given groups."""
        return float(self._estimate)

    @property
    def target(self) -> Target | None:
        """The cut that `jaxml.with_target` chose, with its held-out precision and recall."""
        return target_of(self._target)

    @property
    def held_out(self) -> np.ndarray | None:
        """(rows, labels) probabilities of the training rows that did not see them. None after loading."""
        return None if self._held_out is None else np.array(self._held_out)

    @property
    def results(self) -> dict[str, np.ndarray]:
        """What was tried, in order, as columns: member, score, together, seconds and kept."""
        columns = {name: np.array(self._results[name]) for name in _RESULT_COLUMNS}
        return {"member": np.array(self._tried)} | columns

    @property
    def label_names(self) -> tuple[str, ...] | None:
        return self._schema.label_names

    @property
    def n_labels(self) -> int:
        return len(self._rule.thresholds)

    @property
    def n_features(self) -> int:
        """Counted after preparation."""
        return self._schema.n_features

    @property
    def calibration(self) -> tuple[np.ndarray, np.ndarray]:
        """As for the other models, a probability is `sigmoid(slope * score + intercept)`. Here, 1 and 0."""
        return np.ones(self.n_labels), np.zeros(self.n_labels)

    @property
    def _preparation(self) -> Any:
        return self._schema.preparation

    def _scored(
        self, X: Any, memory_budget: Any, devices: Any, then: Callable[[Any], Any] = np.asarray
    ) -> Any:
        """What `then` makes of the logits of the caller's X, block by block."""
        if is_traced(self, X):
            self._schema.check_traced(X)
        parts = parts_of(self._preparation, X)
        count, dtype = parts[NUMBERS].shape[0], self._rule.thresholds.dtype
        backend = scoring_backend(count, memory_budget, devices)
        # Half of the budget is for a block's views and scores, and half for a member's tiles.
        values = sum(part.size for part in parts.values()) // max(count, 1)
        row_bytes = (
            _VIEW_BYTES * values + (len(self._members) + _STACK_COPIES) * self.n_labels * dtype.itemsize
        )
        height = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // self.n_labels, backend.budget // 2 // row_bytes))
        backend = replace(backend, budget=backend.budget // 2)
        memory.require_result(count, self.n_labels, dtype)
        result = np.empty((count, self.n_labels), then(np.zeros((0, self.n_labels), dtype)).dtype)
        for start in range(0, count, height):
            rows = slice(start, start + height)
            own = parts if count <= height else {key: part[rows] for key, part in parts.items()}
            logits = self._stack.logits([member.scores(own, backend) for member in self._members])
            result[rows] = then(self._hierarchy.logits(logits))
        return result

    def _decided(
        self, logits: np.ndarray, threshold: Any = None, min_labels: Any = None, top_k: Any = None
    ) -> Any:
        """The metric's own labels, unless the caller replaces its rule with a threshold or a count."""
        if threshold is not None or top_k is not None:
            cuts = by_label(threshold, self.label_names, self.n_labels, "threshold")
            given = decide(logits, None, 0, threshold=cuts, min_labels=min_labels, top_k=top_k)
        else:
            given = decide(
                np.where(self._rule.labels(logits), np.inf, logits), np.inf, 0, min_labels=min_labels
            )
        return self._hierarchy.labels(given)

    def __repr__(self) -> str:
        return (
            f"Model({len(self._members)} members, {self.n_labels} labels, {self.metric} {self.estimate:.3f})"
        )


def decision_function(model: Model, X: Any, *, memory_budget: Any = None, devices: Any = None) -> np.ndarray:
    return model._scored(X, memory_budget, devices)


def predict_proba(model: Model, X: Any, *, memory_budget: Any = None, devices: Any = None) -> np.ndarray:
    return model._scored(X, memory_budget, devices, expit)


def predict(
    model: Model,
    X: Any,
    *,
    min_labels: int | None = None,
    top_k: int | None = None,
    threshold: Any = None,
    memory_budget: Any = None,
    devices: Any = None,
) -> np.ndarray:
    return model._scored(
        X, memory_budget, devices, lambda logits: model._decided(logits, threshold, min_labels, top_k)
    )
