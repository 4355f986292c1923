"""Checks at the edge of a traced call. Concrete arguments get the usual checks, and traced ones a mask."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_features, as_number, as_weights
from jaxml.data.frames import is_jax_sparse
from jaxml.data.labels import as_signs
from jaxml.errors import InputError, Option
from jaxml.runtime import memory
from jaxml.runtime.arrays import dense, imported_jax
from jaxml.runtime.pytrees import is_traced


def require_x64(dtype: Any) -> None:
    """Check that work in this precision can be traced without being cut to float32."""
    if np.dtype(dtype) == np.float64 and not imported_jax().config.read("jax_enable_x64"):
        raise InputError(
            "float64 would be cut to float32 under jit, vmap or grad. Make the transformed call inside "
            "`with jax.enable_x64(True):`."
        )


def as_array(values: Any) -> Any:
    """Return traced values as one dense JAX array."""
    return imported_jax().numpy.asarray(values.todense() if is_jax_sparse(values) else values)


def rows(X: Any, dtype: np.dtype, name: str = "X") -> Any:
    """Return a dense matrix. A concrete one stays on the host, where it can be centred before it is cast."""
    if is_traced(X):
        if (X := as_array(X)).ndim != 2:
            raise InputError(f"{name} has shape {X.shape}, but must be (rows, features).")
        return X
    X = as_features(X, dtype, name)
    if sparse.issparse(X):
        work = f"Under jit, vmap or grad {name} is made dense, which"
        memory.require_free(work, 16 * X.shape[0] * X.shape[1], ", or pass fewer features")
    return dense(X)


def signs(Y: Any, n_rows: int | None = None, name: str = "Y") -> tuple[Any, Any]:
    """Return +1, -1 and 0 for not known, and whether Y holds only values that `as_signs` accepts."""
    if not is_traced(Y):
        return as_signs(Y, n_rows, name), True
    Y = as_array(Y)
    Y = _discrete(Y, name) if Y.dtype.kind == "f" else Y.astype(np.float32)
    if Y.ndim != 2 or not Y.shape[1] or (n_rows is not None and Y.shape[0] != n_rows):
        raise InputError(f"{name} has shape {Y.shape}, but must be ({n_rows or 'any'} rows, labels).")
    positive, zero, minus = Y == 1, Y == 0, Y == -1
    valid = (positive | zero | minus | (Y != Y)).all() & ~(zero.any() & minus.any())
    return positive.astype(np.int8) - (zero | minus).astype(np.int8), valid


def _discrete(Y: Any, name: str) -> Any:
    """Return Y, or raise if it is being differentiated."""

    def refuse_tangent(primals: Any, tangents: Any) -> Any:
        raise InputError(
            f"{name} holds classes, so nothing has a gradient by it. Pass stop_gradient({name})."
        )

    same = imported_jax().custom_jvp(lambda Y: Y)
    same.defjvp(refuse_tangent)
    return same(Y)


def weights(values: Any, count: int, name: str = "sample_weight", per: str = "row") -> tuple[Any, Any]:
    """Return one weight for each row or label, and whether all are finite and at least 0."""
    if not is_traced(values):
        return as_weights(values, count, name, per), True
    values = as_array(values)
    if values.shape not in ((), (count,)):
        raise InputError(f"{name} has shape {values.shape}. Pass one value per {per}: shape ({count},).")
    return imported_jax().numpy.broadcast_to(values, (count,)), ((values >= 0) & (values < np.inf)).all()


def positive(value: Any, name: str) -> tuple[Any, Any]:
    """Return a number, and whether it is finite and above 0."""
    if not is_traced(value):
        return as_number(value, name, above=0), True
    if (value := as_array(value)).shape:
        raise InputError(Option(name), f" has shape {value.shape}. Pass one number, and vmap over several.")
    return value, (value > 0) & (value < np.inf)


def refuse(remedy: str = "Leave it out", **options: Any) -> None:
    """Refuse by its name the first of these options that is not None."""
    for name, value in options.items():
        if value is not None:
            raise InputError(
                Option(name), f" cannot be used under jit, vmap or grad. {remedy}, or train outside them."
            )
