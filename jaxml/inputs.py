"""Checks at the edge: whatever the caller passes becomes a plain host array, or is refused."""

from __future__ import annotations

import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Features: TypeAlias = np.ndarray | sparse.csr_array
_ENCODERS = {
    "X": " For a file's text or categories, pass datasets.prepare(data).transform(data.X).",
    "Y": " For a file's column of tags, pass datasets.read(path, labels=...).Y.",
}


def as_dtype(dtype: Any) -> np.dtype:
    """The working precision, float32 or float64."""
    try:
        resolved = None if dtype is None else np.dtype(dtype)
    except TypeError:
        resolved = None
    if resolved is None or resolved not in (np.float32, np.float64):
        raise ValueError(f'dtype is {dtype!r}. Pass "float32" or "float64".')
    return resolved


def as_number(value: Any, name: str, *, above: float = -math.inf, at_least: float = -math.inf) -> float:
    """A finite real setting within its range."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and number > above and number >= at_least:
            return number
    bound = f" above {above:g}" if above > -math.inf else ""
    bound += f" of at least {at_least:g}" if at_least > -math.inf else ""
    raise ValueError(f"{name} is {value!r}. Pass a finite number{bound}.")


def as_count(value: Any, name: str, *, at_least: int = 0) -> int:
    """A whole-number setting."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= at_least:
        return int(value)
    raise ValueError(f"{name} is {value!r}. Pass a whole number of at least {at_least}.")


def as_floats(values: Any, name: str) -> np.ndarray:
    """A dense float32 or float64 array of any shape, which may hold NaN and may be the caller's own."""
    try:
        if hasattr(values, "iloc") and np.asarray(values).dtype == object:
            values = values.to_numpy(dtype=object, na_value=np.nan)  # pandas' NA has no float value
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        array = np.asarray(values)
        if array.dtype.kind in "cmMSU":
            raise TypeError(f"its type is {array.dtype}")
        return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} is not a rectangular array of real numbers ({error}). Encode it as numbers first."
            + _ENCODERS.get(name, "")
        ) from None


def as_features(X: Any, dtype: np.dtype, name: str = "X") -> Features:
    """A finite matrix whose values fit `dtype`: dense, or CSR with sorted indices and no duplicates.

    Float64 values are not cast yet, so that they can be centred first. The result may share the
    caller's memory: copy what outlives the call.
    """
    if hasattr(X, "iloc") and X.size and hasattr(X, "sparse") and all(t.fill_value == 0 for t in X.dtypes):
        X = X.sparse.to_coo()
    matrix = X if sparse.issparse(X) else as_floats(X, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} has shape {matrix.shape}, but must be (rows, features). "
            f"Use {name}.reshape(1, -1) for one row or {name}.reshape(-1, 1) for one feature."
        )
    if sparse.issparse(matrix):
        matrix = _as_csr(matrix, name)
    values: Any = matrix.data if sparse.issparse(matrix) else matrix
    largest = float(np.finfo(dtype).max)
    if values.size and not -largest <= float(values.min()) <= float(values.max()) <= largest:
        raise _unusable_value(matrix, dtype, name)
    return matrix


def _as_csr(X: Any, name: str) -> sparse.csr_array:
    matrix = sparse.csr_array(X)
    matrix.data = as_floats(matrix.data, name)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _unusable_value(matrix: Features, dtype: np.dtype, name: str) -> ValueError:
    largest = np.float64(np.finfo(dtype).max)
    if isinstance(matrix, np.ndarray):
        row, column = np.argwhere(~(np.abs(matrix) <= largest))[0]
    else:
        position = np.flatnonzero(~(np.abs(matrix.data) <= largest))[0]
        row, column = np.searchsorted(matrix.indptr, position, side="right") - 1, matrix.indices[position]
    value, cell = matrix[row, column], f"{name}[{row}, {column}]"
    if np.isfinite(value):
        return ValueError(f'{cell} is {value:g}, too large for {dtype}. Scale it or pass dtype="float64".')
    shown = "NaN" if np.isnan(value) else value
    return ValueError(f"{cell} is {shown}, and values must be finite. Fill in the value or drop the row.")


def as_signs(Y: Any, n_rows: int | None = None, name: str = "Y") -> np.ndarray:
    """An indicator matrix as int8 (rows, labels): +1 relevant, -1 irrelevant, 0 not known."""
    values = as_floats(Y.toarray() if sparse.issparse(Y) else Y, name)
    if values.ndim != 2 or values.shape[1] == 0:
        raise ValueError(
            f"{name} has shape {values.shape}, but must be an indicator matrix (rows, labels) with at "
            f"least one label. Use {name}.reshape(-1, 1) for a single label."
        )
    if n_rows is not None and len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(values)}. Pass one row of labels per row.")
    positive, zero, minus = values == 1, values == 0, values == -1
    negative = zero | minus
    valid = positive | negative | np.isnan(values)
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise ValueError(
            f"{name}[{row}, {column}] is {values[row, column]:g}. Labels must be 0/1, -1/+1 or boolean, "
            "with NaN for not known; give each class a column of its own."
        )
    if minus.any() and zero.any():
        raise ValueError(
            f"{name} holds both -1 and 0, so it is unclear which means irrelevant. "
            "Use 0/1 or -1/+1, with NaN for not known."
        )
    return positive.view(np.int8) - negative.view(np.int8)


def as_weights(weights: Any, count: int, name: str = "sample_weight", per: str = "row") -> np.ndarray:
    """One finite, non-negative float64 weight per row (or per label); ones for None."""
    if weights is None:
        return np.ones(count)
    values = as_floats(weights, name).astype(np.float64)
    if values.shape not in ((), (count,)):
        raise ValueError(f"{name} has shape {values.shape}. Pass one value per {per}: shape ({count},).")
    values = np.full(count, values) if values.ndim == 0 else values
    bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if bad.size:
        raise ValueError(f"{name}[{bad[0]}] is {values[bad[0]]:g}. Pass finite values of 0 or more.")
    return values


def as_observations(weights: np.ndarray) -> np.ndarray:
    """Weights of which 2 still means two rows, while ones scaled to sum to 1 do not make every label rare."""
    used = weights[weights > 0]
    return weights / min(1.0, used.mean()) if used.size else weights
