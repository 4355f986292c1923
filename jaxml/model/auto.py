"""The model that `jaxml.fit` returns."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from jaxml.errors import counted
from jaxml.features.pipeline import Features
from jaxml.features.tabular import NumericCodes
from jaxml.model.ensemble import Ensemble
from jaxml.model.model import Model
from jaxml.model.tree_ensemble import TreeEnsemble
from jaxml.runtime.fields import ArraySpec, array, arrays, require, unsaved
from jaxml.runtime.pytrees import pytree, static

# The tag rates of label trees count this many of each row's best labels.
RATED_LABELS = 32
_RESULTS = {"score": "float64", "together": "float64", "seconds": "float64", "kept": "bool"}


@pytree
class AutoModel(Model):
    """The result of `jaxml.fit`. It takes raw rows, and its scores are the logits of its probabilities."""

    _: KW_ONLY
    _features: Features = static()
    _scorer: Ensemble | TreeEnsemble
    # Each base model's learner and hyperparameters. They are plain data, since only `like=` reads them.
    _hyperparameters: tuple[dict[str, Any], ...] = static()
    _estimate: Any = array("float64")
    _tried: tuple[str, ...] = static()
    _results: Any = arrays(
        {name: ArraySpec(dtype, "tried", finite=False) for name, dtype in _RESULTS.items()}
    )
    _tag_rates: Any = array("float64", "labels", default=None)  # the mean probabilities of held-out rows
    _tag_rows: int = static(default=0)  # how many those were
    _held_out: Any = unsaved(default=None)
    _duplicates: Any = unsaved(default=None)  # a number for each training row, which equal rows share
    _threshold_is_probability: ClassVar[bool] = True

    @property
    def estimate(self) -> float:
        """The metric to expect on new rows, or on new groups if `fit` was given groups."""
        return float(self._estimate)

    @property
    def columns(self) -> dict[str, str]:
        """What was made of each column of the training input, such as "date" or "left out: an id"."""
        described = self._schema.describe_columns()
        for block in self._features.blocks:
            if isinstance(block, NumericCodes):
                described[self._schema.number_names[block.position]] = (
                    f"number and {counted(block.width, 'code')}"
                )
        return described

    @property
    def held_out(self) -> np.ndarray | None:
        """(rows, labels) probabilities of the training rows from models that did not see them.

        They are not saved, so a loaded model has None. So has a model of label trees.
        """
        return None if self._held_out is None else np.array(self._held_out)

    @property
    def results(self) -> dict[str, np.ndarray]:
        """The base models that were tried, in order, as columns: member, score, together, seconds, kept."""
        return {"member": np.array(self._tried)} | {name: np.array(self._results[name]) for name in _RESULTS}

    def _described(self) -> tuple[str, dict[str, Any]]:
        kept = [name for name, is_kept in zip(self._tried, self._results["kept"], strict=True) if is_kept]
        lines = {"base models": kept, "estimate": f"{self.metric} {self.estimate:.3f}"}
        if self.target is not None:
            lines["target"] = "probability {:.3f}: precision {:.3f}, recall {:.3f}".format(*self.target)
        return "Model of jaxml.fit", lines

    def __repr__(self) -> str:
        size = f"{len(self._scorer.scorers)} base models, {self.n_labels} labels"
        return f"Model({size}, {self.metric} {self.estimate:.3f})"

    def _validate(self) -> None:
        super()._validate()
        require(self.calibration is not None and self.metric, "its probabilities or metric are missing")
        require(len(self._tried) == len(self._results["kept"]), "results has the wrong length")
        require(
            len(self._hyperparameters) == len(self._scorer.scorers), "a base model has no hyperparameters"
        )
