"""The kernels: each is its parameters and its formula.

`gamma` is a positive number, "scale" for 1 / (features * variance of X), or "auto" for 1 / features.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.inputs import as_count, as_number
from jaxml.runtime.pytrees import is_traced

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# Variances are summed over this many values at a time, to bound the float64 scratch.
_VALUES_AT_ONCE = 2**16


class Kernel:
    """A pytree whose real parameters are leaves, so that another value compiles nothing."""

    shift_invariant: ClassVar[bool] = False
    positive_definite: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node_class(cls)

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        values = vars(self)
        traced = tuple(n for n in ("gamma", "coef0") if n in values and not isinstance(values[n], str))
        fixed = tuple(sorted(item for item in values.items() if item[0] not in traced))
        return [values[name] for name in traced], (traced, fixed)

    @classmethod
    def tree_unflatten(cls, structure: tuple[Any, ...], leaves: Any) -> Kernel:
        # JAX rebuilds trees with placeholders for leaves, so this goes around the checks.
        kernel, (traced, fixed) = object.__new__(cls), structure
        vars(kernel).update(zip(traced, leaves, strict=True), **dict(fixed))
        return kernel

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _CHECKS and not is_traced(value):
                object.__setattr__(self, name, _CHECKS[name](value))

    def __call__(self, x: Float[Array, " features"], z: Float[Array, " features"]) -> Float[Array, ""]:
        raise NotImplementedError


class ProductKernel(Kernel):
    """A function of x.z, |x|^2 and |z|^2. Its tiles are matrix products, whose cost follows the non-zeros."""

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        """Also takes NumPy arrays, so that a diagonal needs no compilation."""
        raise NotImplementedError

    def __call__(self, x: Array, z: Array) -> Array:
        return self.from_products(jnp.sum(x * z), jnp.sum(x * x), jnp.sum(z * z))


@dataclass(frozen=True)
class RBF(ProductKernel):
    """exp(-gamma |x - z|^2)"""

    gamma: Any = "scale"
    shift_invariant = True

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        xp = xz.__array_namespace__()
        return xp.exp(-self.gamma * xp.maximum(xx + zz - 2 * xz, 0))


@dataclass(frozen=True)
class Linear(ProductKernel):
    """x.z"""

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        return xz


@dataclass(frozen=True, kw_only=True)
class Polynomial(ProductKernel):
    """(gamma x.z + coef0)^degree"""

    gamma: Any = "scale"
    degree: int = 3
    coef0: Any = 0.0

    @property
    def positive_definite(self) -> bool:  # type: ignore[override]
        return self.coef0 >= 0

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        return (self.gamma * xz + self.coef0) ** self.degree


@dataclass(frozen=True, kw_only=True)
class Sigmoid(ProductKernel):
    """tanh(gamma x.z + coef0). It is not positive definite, so training finds a stationary point."""

    gamma: Any = "scale"
    coef0: Any = 0.0
    positive_definite = False

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        return xz.__array_namespace__().tanh(self.gamma * xz + self.coef0)


@dataclass(frozen=True)
class Laplacian(Kernel):
    """exp(-gamma sum |x - z|)"""

    gamma: Any = "auto"
    shift_invariant = True

    def __call__(self, x: Array, z: Array) -> Array:
        return jnp.exp(-self.gamma * jnp.sum(jnp.abs(x - z)))


@dataclass(frozen=True)
class ChiSquared(Kernel):
    """exp(-gamma sum (x - z)^2 / (x + z)), for features of 0 or more such as histograms."""

    gamma: Any = 1.0

    def __call__(self, x: Array, z: Array) -> Array:
        return jnp.exp(-self.gamma * jnp.sum((x - z) ** 2 / jnp.where(x + z > 0, x + z, 1)))


@dataclass(frozen=True)
class Custom(Kernel):
    """Any symmetric JAX function of two vectors that returns a scalar. A bare function works too.

    It is compiled once, with the values that it reads then. For other values make a new function.
    """

    function: Callable[[Array, Array], Array]

    def __call__(self, x: Array, z: Array) -> Array:
        try:
            value = jnp.asarray(self.function(x, z))
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise ValueError(
                "JAX cannot trace the kernel function. Write it with jax.numpy, and with jnp.where for "
                "an if, or compute the matrix yourself and pass kernels.Precomputed()."
            ) from error
        if value.shape != ():
            raise ValueError(
                f"The kernel function returned shape {value.shape}. "
                "It must take two vectors and return one number."
            )
        return value


@dataclass(frozen=True)
class Precomputed(Kernel):
    """X holds kernel values: (rows, rows) in training, and (new rows, training rows) afterwards."""


def as_kernel(kernel: Any) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) or not callable(kernel):
        raise ValueError(
            f"kernel is {kernel!r}. Pass a kernel such as kernels.RBF(), or a JAX function of two vectors."
        )
    return Custom(kernel)


def fitted(kernel: Kernel, X: Any) -> Kernel:
    """The kernel with a gamma of "scale" or "auto" replaced by its value on X."""
    rule = getattr(kernel, "gamma", None)
    if not isinstance(rule, str):
        return kernel
    if is_traced(X):
        variance = jnp.var(X) if rule == "scale" else jnp.ones(())
        gamma: Any = 1 / jnp.where(variance > 0, X.shape[1] * variance, 1)
    else:
        gamma = 1 / (X.shape[1] * (_variance(X) if rule == "scale" else 1) or 1)
        if not 0 < gamma < np.inf:
            raise ValueError('The variance of X is out of range, so gamma="scale" has no value. Scale X.')
    return dataclasses.replace(kernel, gamma=gamma)  # type: ignore[type-var]


def _variance(X: Any) -> float:
    stored, size = X.data if sparse.issparse(X) else X.ravel("K"), max(X.shape[0] * X.shape[1], 1)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = stored.sum(dtype=np.float64) / size
        parts = (stored[at : at + _VALUES_AT_ONCE] - mean for at in range(0, stored.size, _VALUES_AT_ONCE))
        return float((sum(np.square(part).sum() for part in parts) + (size - stored.size) * mean**2) / size)


def _as_gamma(gamma: Any) -> float | str:
    if not isinstance(gamma, str):
        return as_number(gamma, "gamma", above=0)
    if gamma not in ("scale", "auto"):
        raise ValueError(f'gamma is {gamma!r}. Pass a number above 0, "scale" or "auto".')
    return gamma


def _as_function(function: Any) -> Any:
    if not callable(function):
        raise ValueError(f"The kernel function is {function!r}. Pass a JAX function of two vectors.")
    return function


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "gamma": _as_gamma,
    "coef0": lambda value: as_number(value, "coef0"),
    "degree": lambda value: as_count(value, "degree", at_least=1),
    "function": _as_function,
}
