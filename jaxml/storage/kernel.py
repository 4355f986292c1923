"""A kernel in a file: its name and parameters, or for a user's function a few values to know it by."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxml.errors import InputError
from jaxml.kernels.base import NAMED, Kernel
from jaxml.kernels.functions import Custom, as_kernel
from jaxml.model.expansion import Expansion
from jaxml.model.running import engines
from jaxml.runtime.arrays import dense
from jaxml.runtime.fields import Damaged, require

_PROBED_VECTORS = 3
# Another device rounds the user's function differently, by far less than this share of its largest value.
_PROBE_TOLERANCE = 1e-3


def parameters(kind: type[Kernel]) -> dict[str, type]:
    """Return each parameter's type. Whole numbers belong to a kernel's structure; the rest are floats."""
    fields = () if kind is Custom else dataclasses.fields(kind)
    return {field.name: int if field.metadata.get("static") else float for field in fields}


def written(kernel: Kernel) -> dict[str, Any]:
    for name, kind in NAMED.items():
        if type(kernel) is kind:
            return {"type": name} | {p: cast(getattr(kernel, p)) for p, cast in parameters(kind).items()}
    raise InputError(
        f"A kernel of type {type(kernel).__name__} cannot be saved. Wrap its function in kernels.Custom."
    )


def restored(settings: dict[str, Any], function: Any) -> Kernel:
    """`function` is what the caller passed as `kernel`."""
    values = dict(settings)
    name = values.pop("type", None)
    require(isinstance(name, str) and name in NAMED, "its kernel is not known")
    kind = NAMED[name]
    require(
        {p: type(value) for p, value in values.items()} == parameters(kind), "its kernel's parameters differ"
    )
    if kind is not Custom:
        try:
            return kind(**values)
        except ValueError as error:
            raise Damaged(str(error).partition(". ")[0]) from None
    if function is None:
        raise InputError(
            "The model has a custom kernel, and a file holds no code. "
            "Load it in Python with jaxml.load(path, kernel=the_function)."
        )
    kernel = as_kernel(function)
    return kernel if isinstance(kernel, Custom) else Custom(kernel)


def probe(expansion: Expansion) -> np.ndarray:
    """Return a custom kernel's values between the first vectors."""
    return engines().pair_values(expansion.kernel, dense(expansion.rows.values[:_PROBED_VECTORS]))


def check_probe(expansion: Expansion, stored: np.ndarray) -> None:
    require(len(stored) == min(len(expansion.support), _PROBED_VECTORS), "probe has the wrong shape")
    allowed = _PROBE_TOLERANCE * np.abs(stored).max(initial=0)
    if not (np.abs(probe(expansion) - stored) <= allowed).all():
        raise InputError(
            "kernel gives other values than the function that the model was trained with. Pass that function."
        )
