"""The dual solver as a public function, for users' own kernel matrices and boxes."""

from __future__ import annotations

import functools
from contextlib import closing
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data.checks import as_features, as_floats
from jaxml.data.schema import Schema
from jaxml.data.traced import as_array
from jaxml.errors import InputError
from jaxml.kernels.functions import Precomputed
from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime.backend import Backend
from jaxml.runtime.pytrees import is_traced, pytree
from jaxml.runtime.transforms import replicated
from jaxml.solvers import traced
from jaxml.solvers.optimality import Problem, Status
from jaxml.solvers.plan import plan
from jaxml.solvers.runs import Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import advice


@pytree
class DualSolution:
    """The result of `solve_dual`. The scores of the training rows are `K @ coef + bias`."""

    _coef: Any
    _bias: Any
    _status: Any
    _gap: Any
    _steps: Any
    _objective: Any

    coef = property(lambda self: self._coef, doc="Signed coefficients, y * alpha, shaped like y.")
    bias = property(lambda self: self._bias, doc="LIBSVM's intercept.")
    gap = property(lambda self: self._gap, doc="The violation of the optimality conditions.")
    steps = property(lambda self: self._steps, doc="Pair steps taken.")
    objective = property(lambda self: self._objective, doc="The value that was minimised.")
    converged = property(lambda self: self._status == Status.CONVERGED, doc="Whether `tol` was confirmed.")

    @property
    def status(self) -> Any:
        """Outside jit: "converged", "max_steps", "precision_limit" or "not_finite"."""
        return np.array([status.name.lower() for status in Status])[np.asarray(self._status)]


def solve_dual(
    K: Any, y: Any, lower: Any, upper: Any, *, tol: float = 1e-3, max_steps: int | None = None
) -> DualSolution:
    """Minimise `a'Ka / 2 - y'a` subject to `sum(a) = 0` and `lower <= a <= upper`.

    Parameters
    ----------
    K : (rows, rows) symmetric kernel matrix
    y : (rows,) or (rows, labels)
        -1 and +1 for an SVM, though any finite values are solved for.
    lower, upper : numbers, or arrays shaped like y
        With `lower <= 0 <= upper`. For an SVM they are `minimum(C * y, 0)` and `maximum(C * y, 0)`.
    tol, max_steps
        As in `train`.

    Notes
    -----
    It works under `jit`, `vmap` and `grad`. Only shapes are checked there and nothing warns: read
    `converged`. `coef`, `bias` and `objective` have derivatives with respect to K, y and the bounds.

    Examples
    --------
    >>> y = 2.0 * Y[:, 0] - 1
    >>> solution = svm.solve_dual(X @ X.T, y, np.minimum(y, 0), np.maximum(y, 0))
    """
    if is_traced(K, y, lower, upper, tol, max_steps):
        return _traced(K, y, lower, upper, tol, max_steps)
    K = as_features(K, np.dtype(np.float64), "K")
    y, lower, upper = (
        as_floats(*named).astype(np.float64) for named in ((y, "y"), (lower, "lower"), (upper, "upper"))
    )
    _check_shapes(K, y, lower, upper)
    if not all(np.isfinite(part).all() for part in (y, lower, upper)):
        raise InputError("y, lower and upper must be finite. Give a row that takes no part bounds of 0.")
    if (lower > 0).any() or (upper < 0).any():
        raise InputError(
            "The box must hold 0: lower <= 0 <= upper. Coefficients are signed, so an SVM has "
            "lower = minimum(C * y, 0) and upper = maximum(C * y, 0)."
        )
    columns = Problem(*(np.broadcast_to(part, y.shape).reshape(len(y), -1).T for part in (y, lower, upper)))
    stop = Stop.check(tol, max_steps, len(y))
    matrix = KernelMatrix.of(Precomputed(), K, K.dtype, Backend.of())
    tasks = [functools.partial(Task, Problem(*parts)) for parts in zip(*columns, strict=True)]
    with closing(Solver(plan(matrix, len(tasks), held=20 * columns.y.size))) as solver:
        outcomes = solver.solve(tasks, stop)
    advice.on_outcomes(outcomes, Schema(len(matrix)), stop, K.dtype)
    coef = np.zeros(columns.y.shape[::-1])
    for label, outcome in enumerate(outcomes):
        coef[outcome.support, label] = outcome.coef
    figures = ("bias", "status", "gap", "steps", "objective")
    solution = DualSolution(coef, *(np.array([getattr(one, name) for one in outcomes]) for name in figures))
    return solution if y.ndim == 2 else jax.tree.map(lambda leaf: leaf[..., 0][()], solution)


def _traced(K: Any, y: Any, lower: Any, upper: Any, tol: Any, max_steps: Any) -> DualSolution:
    K, y, lower, upper = (replicated(as_array(part)) for part in (K, y, lower, upper))
    _check_shapes(K, y, lower, upper)
    K = K if K.dtype in (np.float32, np.float64) else K.astype(float)
    columns = Problem(*(jnp.broadcast_to(part, y.shape).reshape(len(y), -1).T for part in (y, lower, upper)))
    solution = DualSolution(*traced.solve(K, columns, tol, max_steps))
    return jax.tree.map(lambda leaf: leaf.T if y.ndim == 2 else leaf[0], solution)


def _check_shapes(K: Any, y: Any, lower: Any, upper: Any) -> None:
    if y.ndim not in (1, 2) or not y.size or K.shape != (len(y), len(y)):
        raise InputError(
            f"K has shape {K.shape} and y has {y.shape}. Pass K as (rows, rows) and y as (rows,) or "
            "(rows, labels), with at least one row."
        )
    for name, bound in (("lower", lower), ("upper", upper)):
        if bound.shape not in ((), y.shape):
            raise InputError(
                f"{name} has shape {bound.shape}. Pass one number, or the shape of y: {y.shape}."
            )
