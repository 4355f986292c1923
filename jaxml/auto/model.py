"""What `fit` returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxml.auto.features import parts_of
from jaxml.auto.members import Member
from jaxml.decisions.expected import Rule
from jaxml.decisions.rule import decide
from jaxml.decisions.stacking import Stack
from jaxml.inputs import as_features
from jaxml.runtime.pytrees import is_traced, pytree, static
from jaxml.schema import Schema, by_label

# New rows are scored this many at a time, or fewer when that would be more cells than this.
_BLOCK_ROWS, _BLOCK_CELLS = 8192, 2**21


@pytree
class Model:
    """Made by `jaxml.fit`. It takes raw rows, and its scores are the logits of its probabilities."""

    _members: tuple[Member, ...]
    _stack: Stack
    _rule: Rule
    _estimate: Any
    _results: dict[str, Any]
    _tried: tuple[str, ...] = static()
    _schema: Schema = static()
    _metric: str = static()
    _held_out: Any = None

    @property
    def metric(self) -> str:
        """What `predict` chooses its labels for."""
        return self._metric

    @property
    def estimate(self) -> float:
        """The metric to expect on new rows, or on new groups if `fit` was given groups."""
        return float(self._estimate)

    @property
    def held_out(self) -> np.ndarray | None:
        """(rows, labels) probabilities of the training rows that did not see them. None after loading."""
        return None if self._held_out is None else np.array(self._held_out)

    @property
    def results(self) -> dict[str, np.ndarray]:
        """What was tried, in order, as columns: member, score, together, seconds and kept."""
        columns = {name: np.array(self._results[name]) for name in RESULT_COLUMNS}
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

    def __repr__(self) -> str:
        return f"Model({len(self._members)} members, {self.n_labels} labels, {self.metric} {self.estimate:.3f})"
