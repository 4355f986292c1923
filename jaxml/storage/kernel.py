"""A kernel in a file: its name and parameters, or for a user's function a few values to know it by."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml import kernels
from jaxml.errors import InputError
from jaxml.kernels.base import NAMED, Kernel
from jaxml.kernels.functions import as_kernel
from jaxml.runtime.pytrees import precision_scope
from jaxml.storage.container import Damaged
from jaxml.storage.contents import Contents, count, number, one_of

# A parameter's type in a file: whole numbers are part of a kernel's structure, and the rest are floats.
_WHOLE, _REAL = (int, count()), (float, number())
PROBED_VECTORS = 3
# Another device rounds the user's function differently, by far less than this share of its largest value.
_PROBE_TOLERANCE = 1e-3


def parameters(kind: type[Kernel]) -> dict[str, tuple[Any, Any]]:
    """Each parameter's type and its check."""
    fields = () if kind is kernels.Custom else dataclasses.fields(kind)
    return {field.name: _WHOLE if field.metadata.get("static") else _REAL for field in fields}


def written(kernel: Kernel) -> dict[str, Any]:
    for name, kind in NAMED.items():
        if type(kernel) is kind:
            return {"kernel": name} | {
                p: cast(getattr(kernel, p)) for p, (cast, _) in parameters(kind).items()
            }
    raise InputError(
        f"A kernel of type {type(kernel).__name__} cannot be saved. Wrap its function in kernels.Custom."
    )


def restored(contents: Contents, function: Any) -> Kernel:
    """`function` is what the caller passed as `kernel`."""
    kind = NAMED[contents.setting("kernel", one_of(*NAMED))]
    if kind is not kernels.Custom:
        values = {name: contents.setting(name, check) for name, (_, check) in parameters(kind).items()}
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
    return kernel if isinstance(kernel, kernels.Custom) else kernels.Custom(kernel)


def probe(kernel: Kernel, vectors: Any) -> np.ndarray:
    """The kernel's values between the first support vectors."""
    first = vectors[:PROBED_VECTORS]
    first = first.toarray() if sparse.issparse(first) else first
    with precision_scope(first.dtype):
        rows = list(map(jnp.asarray, first))
        values = [float(kernel(x, z)) for x in rows for z in rows]
    return np.reshape(values, (len(rows), len(rows)))


def check_probe(kernel: Kernel, vectors: Any, stored: np.ndarray) -> None:
    allowed = _PROBE_TOLERANCE * np.abs(stored).max(initial=0)
    if not (np.abs(probe(kernel, vectors) - stored) <= allowed).all():
        raise InputError(
            "kernel gives other values than the function that the model was trained with. Pass that function."
        )
