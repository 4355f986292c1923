"""Declarations of a dataclass's arrays, from which a model file is written, read and checked."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxml.runtime.arrays import SparseParts


class Damaged(ValueError):
    """Raised for content that no release writes. The message is a clause that names the fault."""


class ArraySpec(NamedTuple):
    """The type and shape of a saved array.

    `dtype` is a NumPy name, "model" for the model's precision, "float" for either precision, or "index" for
    int32 or int64. `shape` has a word for each axis: a number, or a name. Axes of one object that share a
    name have one length, and "labels" has one length in the whole model.
    """

    dtype: str
    shape: str = ""
    finite: bool = True
    optional: bool = False
    sparse: bool = False  # whether `SparseParts` may take the place of a dense matrix


def array(dtype: str, shape: str = "", *, finite: bool = True, sparse: bool = False, **options: Any) -> Any:
    """Declare a field that holds an array. With `default=None` the array is optional."""
    spec = ArraySpec(dtype, shape, finite, "default" in options, sparse)
    return dataclasses.field(metadata={"array": spec}, **options)


def arrays(specs: dict[str, ArraySpec], **options: Any) -> Any:
    """Declare a field that holds a dict of arrays. With `default=None` the whole dict is optional."""
    return dataclasses.field(metadata={"arrays": specs}, **options)


def unsaved(*, default: None) -> Any:
    """Declare a field that a model file leaves out."""
    return dataclasses.field(default=default, metadata={"unsaved": True})


def require(holds: Any, fault: str) -> None:
    """Check a condition in a `_validate` method, which is called on each object that is saved or loaded."""
    if not holds:
        raise Damaged(fault)


def require_positions(name: str, positions: np.ndarray, limit: int) -> None:
    """Check that positions are in increasing order and below `limit`."""
    in_range = ((positions >= 0) & (positions < limit)).all()
    require(in_range and (positions[1:] > positions[:-1]).all(), f"{name} is out of order or range")


def require_shape(name: str, matrix: Any, height: int, width: int) -> None:
    """Check a dense or sparse matrix. SciPy trusts sparse indices, and would read outside its arrays."""
    if not isinstance(matrix, SparseParts):
        require(matrix.shape == (height, width), f"{name} has shape {matrix.shape}, not {height, width}")
        return
    _, indices, starts = matrix
    require(((indices >= 0) & (indices < width)).all(), f"{name}.indices is out of range")
    spans = len(starts) == height + 1 and starts[0] == 0 and starts[-1] == len(indices)
    require(spans and (starts[1:] >= starts[:-1]).all(), f"{name}.indptr does not span the values")
