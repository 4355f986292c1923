"""Checks at the edge: whatever the caller passes becomes a NumPy or SciPy array, or raises an error."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from jaxml.data.frames import as_table, is_jax_sparse, is_sparse_frame
from jaxml.errors import Cell, InputError, Option
from jaxml.runtime import memory
from jaxml.runtime.arrays import dense
from jaxml.runtime.pytrees import is_traced
from jaxml.runtime.warning import warn

Matrix: TypeAlias = np.ndarray | sparse.csr_array
_ENCODERS = {
    "X": " For a file's text or categories, pass datasets.prepare(data).transform(data.X).",
    "Y": " Pass a list of tags for each row, or datasets.read(source, labels=...).Y.",
}
_MOST_ROUNDINGS = 4


def as_dtype(dtype: Any) -> np.dtype:
    """Return the working precision, float32 or float64."""
    try:
        resolved = None if dtype is None else np.dtype(dtype)
    except TypeError:
        resolved = None
    if resolved is None or resolved not in (np.float32, np.float64):
        raise InputError(Option("dtype"), f' is {dtype!r}. Pass "float32" or "float64".')
    return resolved


def require_concrete(**values: Any) -> None:
    """Refuse a traced value by its name. Reading it as a number would make its gradient 0 in silence."""
    for name, value in values.items():
        if is_traced(value):
            raise InputError(
                Option(name),
                " cannot be traced or differentiated in this call. Pass a concrete value, as static_argnames "
                "does under jit, or make the call outside jit, vmap and grad.",
            )


def as_scipy(X: Any, name: str = "X") -> Any:
    """Convert a sparse DataFrame or a sparse JAX array to SciPy's form. Other input is not changed."""
    if is_sparse_frame(X):
        return X.sparse.to_coo()
    if not is_jax_sparse(X):
        return X
    require_concrete(**{name: X})
    X = X.to_bcoo() if hasattr(X, "to_bcoo") else X
    if X.ndim != 2 or getattr(X, "n_sparse", None) != 2:
        return np.asarray(X.todense())
    values, cells = np.asarray(X.data), np.asarray(X.indices)
    stored = (cells < X.shape).all(axis=1)  # padding lies outside the matrix
    return sparse.csr_array((as_floats(values[stored], name), cells[stored].T), shape=X.shape)


def as_number(value: Any, name: str, *, above: float = -math.inf, at_least: float = -math.inf) -> float:
    """Check that an option is a finite number within its range."""
    require_concrete(**{name: value})
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and number > above and number >= at_least:
            return number
    bound = f" above {above:g}" if above > -math.inf else ""
    bound += f" of at least {at_least:g}" if at_least > -math.inf else ""
    raise InputError(Option(name), f" is {value!r}. Pass a finite number{bound}.")


def as_count(value: Any, name: str, *, at_least: int = 0) -> int:
    """Check that an option is an integer within its range."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= at_least:
        return int(value)
    require_concrete(**{name: value})
    raise InputError(Option(name), f" is {value!r}. Pass a whole number of at least {at_least}.")


def check_same_rows(X: Any, Y: Any, name: str = "Y") -> None:
    """Warn if two pandas indexes are in different orders, since rows are paired by position."""
    if not (hasattr(X, "iloc") and hasattr(Y, "iloc")) or len(X) != len(Y) or X.index.equals(Y.index):
        return
    if X.index.isin(Y.index).all() and Y.index.isin(X.index).all():
        warn(
            f"The index of X and that of {name} hold the same values in another order, but rows are paired "
            f"by position. Pass {name}.loc[X.index], or {name}.to_numpy() if the order is right."
        )


def stacked(parts: Sequence[Any]) -> Any:
    """Put dense or sparse arrays one below another."""
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def as_floats(values: Any, name: str) -> np.ndarray:
    """Return a dense float32 or float64 array of any shape. It may hold NaN, and may be the caller's own."""
    values = dense(as_scipy(values, name)) if is_jax_sparse(values) else as_table(values)
    try:
        if hasattr(values, "iloc") and np.asarray(values).dtype == object:
            values = values.to_numpy(dtype=object, na_value=np.nan)  # pandas' NA has no float value
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        array = np.asarray(values)
        if array.dtype.kind in "cmMSU":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype in (np.float32, np.float64):
            return array
        memory.require_free(f"Converting {name} to floats", 8 * array.size)
        return array.astype(np.float64)
    except memory.DoesNotFit:
        raise
    except (TypeError, ValueError) as error:
        require_concrete(**{name: values})
        raise InputError(
            f"{name} is not a rectangular array of real numbers ({error}). Encode it as numbers first."
            + _ENCODERS.get(name, "")
        ) from None


def as_reals(values: Any, name: str) -> np.ndarray:
    """Like `as_floats`, but keep an array of integers, since floats may take eight times the memory."""
    if sparse.issparse(values):
        values = values.toarray()
    return values if type(values) is np.ndarray and values.dtype.kind in "biu" else as_floats(values, name)


def as_features(X: Any, dtype: np.dtype, name: str = "X", *, in_blocks: bool = False) -> Matrix:
    """Return a finite matrix whose values fit `dtype`: dense, or CSR with sorted indices and no duplicates.

    Float64 values are not cast yet, so that they can be centred first. The result may share the
    caller's memory: copy what outlives the call. Integers are kept for a caller that casts `in_blocks`.
    """
    X = as_scipy(X, name)
    matrix = X if sparse.issparse(X) else (as_reals if in_blocks else as_floats)(X, name)
    if matrix.ndim != 2:
        raise InputError(
            f"{name} has shape {matrix.shape}, but must be (rows, features). "
            f"Use {name}.reshape(1, -1) for one row or {name}.reshape(-1, 1) for one feature."
        )
    if sparse.issparse(matrix):
        matrix = as_csr(matrix, name)
    values: Any = matrix.data if sparse.issparse(matrix) else matrix
    largest = float(np.finfo(dtype).max)
    if values.size and not -largest <= float(values.min()) <= float(values.max()) <= largest:
        raise _unusable_value(matrix, dtype, name)
    return matrix


def as_matrix(X: Any, name: str) -> Matrix:
    """Return a dense or CSR matrix of floats, which may hold NaN and may share the caller's memory."""
    X = as_scipy(X, name)
    return as_csr(X, name) if sparse.issparse(X) else as_floats(X, name)


def as_csr(X: Any, name: str) -> sparse.csr_array:
    """Return a CSR matrix of floats, with sorted indices and no duplicates."""
    matrix = sparse.csr_array(X)
    matrix.data = as_floats(matrix.data, name)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def shifted(X: sparse.csr_array, shift: int, width: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Return X with its columns moved and padded or cut to `width`, and the stored entries that were cut."""
    data, indices, starts = X.data, X.indices + shift, X.indptr
    outside = np.flatnonzero((indices < 0) | (indices >= width))
    if outside.size:
        data, indices = np.delete(data, outside), np.delete(indices, outside)
        starts = starts - np.searchsorted(outside, starts).astype(starts.dtype)
    return sparse.csr_array((data, indices, starts), shape=(X.shape[0], width)), outside


def _unusable_value(matrix: Matrix, dtype: np.dtype, name: str) -> InputError:
    largest = np.float64(np.finfo(dtype).max)
    if isinstance(matrix, np.ndarray):
        row, column = np.argwhere(~(np.abs(matrix) <= largest))[0]
    else:
        position = np.flatnonzero(~(np.abs(matrix.data) <= largest))[0]
        row, column = np.searchsorted(matrix.indptr, position, side="right") - 1, matrix.indices[position]
    value, cell = matrix[row, column], Cell(name, int(row), int(column))
    if np.isfinite(value):
        return InputError(
            cell, f" is {value:g}, too large for {dtype}. Scale it or pass ", Option("dtype", "float64"), "."
        )
    shown = "NaN" if np.isnan(value) else value
    return InputError(cell, f" is {shown}, and values must be finite. Fill in the value or drop the row.")


def as_weights(weights: Any, count: int, name: str = "sample_weight", per: str = "row") -> np.ndarray:
    """Return one finite, non-negative float64 weight per row (or per label), or ones for None."""
    if weights is None:
        return np.ones(count)
    values = as_floats(weights, name).astype(np.float64)
    if values.shape not in ((), (count,)):
        raise InputError(f"{name} has shape {values.shape}. Pass one value per {per}: shape ({count},).")
    values = np.full(count, values) if values.ndim == 0 else values
    bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if bad.size:
        raise InputError(f"{name}[{bad[0]}] is {values[bad[0]]:g}. Pass finite values of 0 or more.")
    return values


def as_observations(weights: np.ndarray) -> np.ndarray:
    """Scale weights up to a mean of 1 if it is less, so that they can be counted as rows."""
    used = weights[weights > 0]
    return weights / min(1.0, used.mean()) if used.size else weights


def varies(X: Matrix, spread: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return which columns of X vary by more than rounding does, given their spread and their mean."""
    size = np.abs(mean)
    # Around 0 there are no digits to compare with, so other columns say what is small. A column that keeps
    # to one side of 0 may be a measurement in large units, and has to be far smaller to count as noise.
    noise = np.where(size <= spread, 1e-15, 1e-30) * min(1.0, np.fmax.reduce(size + spread, initial=0))
    result = spread > np.maximum(max(np.finfo(X.dtype).eps, 1e-14) * size, noise)
    # A constant that passed through float32 in some rows has a few values, all within its last digit.
    for j in np.flatnonzero(result & (spread <= 2 * np.finfo(np.float32).eps * size)):
        values = np.unique(dense(X[:, [j]]))
        result[j] = np.isfinite(values).sum() > _MOST_ROUNDINGS or not (values % 1 > 0).any()
    return result
