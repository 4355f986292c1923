"""A kernel in a file: its name and parameters, or for a user's function a few values to know it by."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml import kernels
from jaxml.kernels.functions import Kernel, as_kernel
from jaxml.runtime.pytrees import precision_scope
from jaxml.storage.contents import Contents, count, number, one_of

# Each kernel's name in a file, its class and its parameters.
KINDS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "rbf": (kernels.RBF, ("gamma",)),
    "linear": (kernels.Linear, ()),
    "polynomial": (kernels.Polynomial, ("gamma", "degree", "coef0")),
    "sigmoid": (kernels.Sigmoid, ("gamma", "coef0")),
    "laplacian": (kernels.Laplacian, ("gamma",)),
    "chi_squared": (kernels.ChiSquared, ("gamma",)),
    "precomputed": (kernels.Precomputed, ()),
    "custom": (kernels.Custom, ()),
}
_PARAMETERS = {"gamma": (float, number(above=0)), "degree": (int, count(1)), "coef0": (float, number())}
PROBED_VECTORS = 3
# Another device rounds the user's function differently, by far less than this share of its largest value.
_PROBE_TOLERANCE = 1e-3


def written(kernel: Kernel) -> dict[str, Any]:
    for name, (kind, parameters) in KINDS.items():
        if type(kernel) is kind:
            return {"kernel": name} | {p: _PARAMETERS[p][0](getattr(kernel, p)) for p in parameters}
    raise ValueError(
        f"A kernel of type {type(kernel).__name__} cannot be saved. Wrap its function in kernels.Custom."
    )


def restored(contents: Contents, function: Any) -> Kernel:
    """`function` is what the caller passed as `kernel`."""
    name = contents.setting("kernel", one_of(*KINDS))
    kind, parameters = KINDS[name]
    if name != "custom":
        return kind(**{p: contents.setting(p, _PARAMETERS[p][1]) for p in parameters})
    if function is None:
        raise ValueError(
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
        raise ValueError(
            "kernel gives other values than the function that the model was trained with. Pass that function."
        )
