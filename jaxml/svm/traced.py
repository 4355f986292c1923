"""`svm.train` under the caller's `jit`, `vmap` or `grad`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxml.data import traced
from jaxml.kernels.base import Kernel
from jaxml.kernels.functions import Linear
from jaxml.matrices.traced import TracedData, expansion_over, kernel_values
from jaxml.model.rule import CONSTANT_SCORE, Rule
from jaxml.model.svm import Report, SVMModel
from jaxml.runtime.devices import resolve
from jaxml.solvers.optimality import Problem, Status
from jaxml.solvers.traced import solve
from jaxml.svm.assembly import device_name
from jaxml.svm.costs import as_class_weight, class_costs


def train(
    data: TracedData, kernel: Kernel, C: Any, class_weight: Any, tol: Any, max_steps: Any, min_labels: int
) -> SVMModel:
    """Every row stays in the model, with coefficients of 0 if it is no support vector."""
    (C, has_C), n_labels = traced.positive(C, "C"), data.signs.shape[1]
    class_weight = as_class_weight(class_weight, n_labels, data.schema.label_names or None)
    signs, weights = jnp.asarray(data.signs).T, jnp.asarray(data.weights, float)
    classes = weights * (signs < 0), weights * (signs > 0)
    costs = class_costs(class_weight, slice(None), *(part.sum(axis=1) for part in classes))
    negative, positive = (
        C * jnp.reshape(cost, (-1, 1)) * part for cost, part in zip(costs, classes, strict=True)
    )
    valid = data.valid & has_C & (positive >= 0).all() & jnp.isfinite(positive + negative).all()
    expansion = expansion_over(kernel, data.X, data.dtype, centred=isinstance(kernel, Linear))
    valid &= getattr(expansion.kernel, "gamma", 1) > 0
    boxes = Problem(signs, -negative * valid, positive * valid)
    solved = solve(kernel_values(expansion, data.X), boxes, tol, max_steps)

    has_positives = positive.any(axis=1)
    constant = ~(has_positives & negative.any(axis=1))
    status = jnp.where(constant, Status.CONSTANT, solved.status)
    status = jnp.where(valid, status, Status.INVALID_INPUT).astype(jnp.int32)
    bias = jnp.where(constant, jnp.where(has_positives, CONSTANT_SCORE, -CONSTANT_SCORE), solved.bias)
    # A product, unlike a choice, makes the gradients NaN as well.
    spoilt = jnp.where(status >= Status.NOT_FINITE, jnp.nan, 1)
    coef, bias = (solved.coef.T * spoilt).astype(data.dtype), (bias * spoilt).astype(data.dtype)
    columns = {
        "status": status,
        "gap": solved.gap,
        "steps": solved.steps,
        "objective": solved.objective,
        "n_support": (solved.coef != 0).sum(axis=1),
        "n_positive": (classes[1] > 0).sum(axis=1),
        "n_rows": (classes[0] + classes[1] > 0).sum(axis=1),
        "residual": np.zeros(n_labels),
    }
    return SVMModel(
        _schema=data.schema,
        _scorer=replace(expansion, coef=coef, bias=bias),
        _rule=Rule(np.zeros(n_labels, data.dtype), min_labels),
        _C=jnp.asarray(C, float),
        _report=Report(columns, device_name(resolve())),
    )
