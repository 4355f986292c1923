"""Training: check the input, solve every label, assemble the model."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import numpy as np

from jaxml.data.checks import as_count, as_dtype, as_number
from jaxml.data.traced import refuse
from jaxml.kernels.functions import RBF, as_kernel_for
from jaxml.matrices.traced import TracedData
from jaxml.matrices.training import TrainingData
from jaxml.model.rule import Rule
from jaxml.model.svm import SVMModel
from jaxml.runtime.backend import Backend
from jaxml.runtime.processes import joint
from jaxml.runtime.progress import bar
from jaxml.runtime.pytrees import is_traced
from jaxml.svm import advice, traced
from jaxml.svm.assembly import expansion_of, for_all_labels, report_of
from jaxml.svm.costs import as_class_weight, is_traced_weight
from jaxml.svm.extreme_points import ExtremePoints, as_reduction
from jaxml.svm.fitters import Fit, Fitter, Setting
from jaxml.svm.labels import as_stop

_DEFAULT_KERNEL = RBF()


@joint
def train(
    X: Any,
    Y: Any,
    *,
    kernel: Any = _DEFAULT_KERNEL,
    C: float = 1.0,
    tol: float = 1e-3,
    sample_weight: Any = None,
    class_weight: Any = None,
    reduction: ExtremePoints | None = None,
    min_labels: int = 1,
    dtype: Any = "float32",
    memory_budget: int | str | None = None,
    max_steps: int | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> SVMModel:
    """Train one SVM for each label. Without a reduction, each is the model that LIBSVM would give.

    Parameters
    ----------
    X : (rows, features) array, sparse matrix or DataFrame
    Y : (rows, labels) indicator matrix
        0/1, -1/+1 or boolean, with NaN for not known.
    kernel : a kernel from `jaxml.kernels`, or a JAX function of two vectors
    C, tol, sample_weight
        As in scikit-learn's `SVC`.
    class_weight : (labels,) array, dict by label name, "balanced" or `DEC`
        Each label's factor on C for its positive rows, or a rule for it.
    reduction : `ExtremePoints`
        Solves each label on a few weighted rows. Unless it polishes, the model is then approximate.
    min_labels : int
        `predict` adds a row's best labels until it has this many.
    dtype : "float32" or "float64"
        The precision of the kernel values and of the model.
    memory_budget : bytes, or a size such as "2GiB"
        The most that training allocates on each device; by default most of what is free. A kernel
        matrix that does not fit is computed in parts, with the same result.
    max_steps : int
        The most pair steps for one label.
    devices : "cpu", "gpu" or a list of JAX devices
        By default a GPU if there is one. Labels are spread over several devices. After
        `jax.distributed.initialize`, pass `jax.devices()` and the same input in every process.
    progress : bool
        Whether to show a bar. By default a long fit shows one on a terminal.

    Warns
    -----
    ConvergenceWarning
        Names the labels that stopped at `max_steps` or at the precision limit.

    Notes
    -----
    It works under `jit`, `vmap` and `grad`, with traced data, weights, costs, C and kernel parameters.
    Nothing warns there, and traced values cannot be refused: read `model.report.converged`.

    Examples
    --------
    >>> model = svm.train(X, Y, kernel=kernels.RBF(0.1), C=4.0)
    >>> slope = jax.grad(lambda C: svm.decision_function(svm.train(X, Y, C=C), X_new).sum())(4.0)
    """
    dtype, min_labels = as_dtype(dtype), as_count(min_labels, "min_labels")
    kernel = as_kernel_for(kernel, X, dtype)
    if is_traced(X, Y, kernel, C, tol, sample_weight, max_steps) or is_traced_weight(class_weight):
        refuse(reduction=reduction, memory_budget=memory_budget, devices=devices, progress=progress or None)
        rows = TracedData.check(X, Y, sample_weight, dtype)
        return traced.train(rows, kernel, C, class_weight, tol, max_steps, min_labels)
    C, reduction = as_number(C, "C", above=0), as_reduction(reduction)
    data = TrainingData.check(
        X, Y, sample_weight, dtype, Backend.of(devices, memory_budget), share_empty=True
    )
    costs = as_class_weight(class_weight, len(data.place), data.schema.label_names or None)
    if isinstance(costs, np.ndarray):
        costs = costs[np.unique(data.place, return_index=True)[1]]
    with closing(Fitter.of(data, kernel, as_stop(tol, max_steps, data), reduction)) as fitter:
        fitter.prepare(progress)
        with bar(progress, len(data.signs), "Training") as tick:
            fit = fitter.fit(Setting(C, costs), tick)
    return model_of(fitter, fit, C, min_labels)


def model_of(fitter: Fitter, fit: Fit, C: float, min_labels: int) -> SVMModel:
    """The model from a fit on all rows. It warns of what went wrong in that fit."""
    data, outcomes = fitter.data, advice.distrusting(fitter.matrix, fit.outcomes, fitter.stop.tol)
    expansion = for_all_labels(expansion_of(fitter.matrix, outcomes, fitter.stop.tol), data.place)
    advice.on_scaling(fitter.matrix)
    advice.on_outcomes([outcomes[line] for line in data.place], data.schema, fitter.stop, data.dtype)
    return SVMModel(
        _schema=data.schema,
        _scorer=expansion,
        _rule=Rule(np.zeros_like(expansion.bias), min_labels),
        _C=np.array(C),
        _report=report_of(outcomes, data, fit.n_rows, fit.residual),
    )
