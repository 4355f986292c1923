"""A trained kernel model of any learner, and its scores, labels and probabilities for new rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.data.names import by_label
from jaxml.errors import InputError
from jaxml.kernels.base import Kernel
from jaxml.matrices.expansion import FEW_ROWS, Expansion
from jaxml.models.columns import ModelColumns
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import resolve
from jaxml.runtime.processes import joint
from jaxml.runtime.pytrees import is_traced, pytree, static
from jaxml.selection.calibration import probabilities
from jaxml.selection.rule import decide
from jaxml.selection.targets import Target, target_of

# Asking the system what is free takes longer than scoring a row, so a few rows are taken to have this much.
_SMALL_CALL_BUDGET = 2**30
# A sparse result is gathered from dense blocks of this many labels.
_DENSE_CELLS = 2**26


@pytree
class KernelModel:
    _: KW_ONLY
    _expansion: Expansion
    _thresholds: Any  # (labels,)
    _schema: ModelColumns = static()
    _min_labels: int = static()
    _calibration: Any = None  # (2, labels) float64: slopes, then intercepts
    _metric: str | None = static(default=None)
    _curve: Any = None  # as from `targets.curve`
    _target: Any = None  # the point of it that decides, if one does

    @property
    def kernel(self) -> Kernel:
        """The kernel, with the value of gamma that was used."""
        return self._expansion.kernel

    @property
    def thresholds(self) -> np.ndarray:
        """The score at which `predict` gives each label."""
        return np.array(self._thresholds)

    @property
    def min_labels(self) -> int:
        return self._min_labels if self._target is None else 0

    @property
    def n_features(self) -> int:
        return self._schema.n_features

    @property
    def n_labels(self) -> int:
        return self._expansion.bias.shape[-1]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._schema.feature_names

    @property
    def label_names(self) -> tuple[str, ...] | None:
        return self._schema.label_names

    @property
    def calibration(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each label's slope and intercept: its probability is `sigmoid(slope * score + intercept)`."""
        if self._calibration is None:
            return None
        slope, intercept = np.array(self._calibration)
        return slope, intercept

    @property
    def metric(self) -> str | None:
        """What the thresholds were chosen for, if they were."""
        return self._metric

    @property
    def target(self) -> Target | None:
        """The cut that `jaxml.with_target` chose, with its held-out precision and recall."""
        return target_of(self._target)


@joint
def decision_function(
    model: KernelModel, X: Any, *, memory_budget: int | str | None = None, devices: Any = None
) -> Any:
    """Raw scores, (rows, labels).

    Parameters
    ----------
    X : (rows, features) array, sparse matrix or DataFrame
        Under the caller's `jit`, `vmap` or `grad` it must be dense, and only its shape is checked.
    memory_budget, devices
        As in `train`. The budget does not count the scores that are returned.

    Returns
    -------
    A NumPy array of the model's dtype, or a JAX array under tracing.
    """
    return scored(model, X, memory_budget, devices)


@joint
def predict(
    model: KernelModel,
    X: Any,
    *,
    min_labels: int | None = None,
    top_k: int | None = None,
    threshold: Any = None,
    sparse_output: bool = False,
    memory_budget: int | str | None = None,
    devices: Any = None,
) -> Any:
    """0/1 labels, (rows, labels): those whose score reaches the model's threshold, 0 unless tuned.

    Parameters
    ----------
    min_labels : int
        Adds a row's best labels until it has this many. By default the model's setting.
    top_k : int
        Gives exactly the k best labels instead. Ties go to the earlier label.
    threshold : number or (labels,) array
        Replaces the model's thresholds. A Series is matched to the labels by its index.
    sparse_output : bool
        Gives a CSR array. With very many labels, the rows' labels are then never all held dense.
    """

    def labels(scores: Any) -> Any:
        cuts = by_label(threshold, model.label_names, model.n_labels, "threshold")
        return decide(
            scores, model._thresholds, model.min_labels, threshold=cuts, min_labels=min_labels, top_k=top_k
        )

    if sparse_output:
        if is_traced(model, X, threshold):
            raise InputError(
                "A sparse result cannot be traced. Call this outside jit, or leave sparse_output out."
            )
        features, backend = _checked(_as_model(model), X, memory_budget, devices)
        step = max(1, min(_DENSE_CELLS, backend.budget // 8) // model.n_labels)
        blocks = (
            model._expansion.scores(
                features[start : start + step], backend, lambda scores: labels(scores) > 0
            )
            for start in range(0, features.shape[0] or 1, step)
        )
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr", dtype=np.int32)
    if is_traced(threshold):
        return labels(jnp.asarray(scored(model, X, memory_budget, devices)))
    return scored(model, X, memory_budget, devices, labels)


@joint
def predict_proba(
    model: KernelModel, X: Any, *, memory_budget: int | str | None = None, devices: Any = None
) -> Any:
    """Each label's probability, (rows, labels), from a tuned SVM or from kernel ridge.

    A label's probability rises with its score. `predict` cuts at the thresholds that suit the tuned
    metric, and those need not lie at a probability of 0.5.
    """
    if isinstance(model, KernelModel) and model._calibration is None:
        raise InputError(
            "This model is not calibrated, so it has scores but no probabilities. Train it with svm.tune; "
            "to keep your settings, pass one value each for gamma, C and class_weight."
        )
    return scored(model, X, memory_budget, devices, lambda scores: probabilities(scores, *model._calibration))


def scored(
    model: KernelModel, X: Any, memory_budget: Any, devices: Any, then: Callable[[Any], Any] | None = None
) -> Any:
    """The scores of the caller's X, or what `then` makes of them block by block."""
    if is_traced(_as_model(model), X):
        if sparse.issparse(X):
            raise InputError("Sparse input cannot be traced. Call this outside jit, or pass dense rows.")
        model._schema.check_traced(X := jnp.asarray(X))
        scores = model._expansion.traced_scores(X)
        return scores if then is None else then(scores)
    return model._expansion.scores(*_checked(model, X, memory_budget, devices), then)


def _as_model(model: Any) -> KernelModel:
    if not isinstance(model, KernelModel):
        raise InputError(
            f"model is a {type(model).__name__}. Pass the result of svm.train first, or call jaxml.predict."
        )
    return model


def _checked(model: KernelModel, X: Any, memory_budget: Any, devices: Any) -> tuple[Matrix, Backend]:
    features = model._schema.features(X, np.dtype(model._expansion.frame.dtype), in_blocks=True)
    return features, scoring_backend(features.shape[0], memory_budget, devices)


def scoring_backend(n_rows: int, memory_budget: Any, devices: Any) -> Backend:
    if memory_budget is None and n_rows <= FEW_ROWS:
        return Backend.on(resolve(devices), _SMALL_CALL_BUDGET)
    return Backend.of(devices, memory_budget)
