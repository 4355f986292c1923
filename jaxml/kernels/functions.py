"""The kernels: each is its parameters and its formula.

`gamma` is a positive number, "scale" for 1 / (features * variance of X), or "auto" for 1 / features.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxml.data.checks import as_features
from jaxml.data.traced import as_array
from jaxml.errors import Advice, InputError
from jaxml.kernels.base import Kernel, ProductKernel
from jaxml.runtime.arrays import imported_jax, namespace
from jaxml.runtime.pytrees import is_traced, static

if TYPE_CHECKING:
    from jaxtyping import Array

# A squared distance below this many roundings of the two squared lengths cannot be told from 0.
_ROUNDINGS = 8


@dataclass(frozen=True)
class RBF(ProductKernel, name="rbf"):
    """The Gaussian kernel, `exp(-gamma |x - z|^2)`."""

    gamma: Any = "scale"
    shift_invariant, norm = True, (2, 2)

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        xp = namespace(xz)
        return xp.exp(-self.gamma * xp.maximum(xx + zz - 2 * xz, 0))


@dataclass(frozen=True)
class Exponential(ProductKernel, name="exponential"):
    """The kernel `exp(-gamma |x - z|)`. "scale" and "auto" are the square roots of their usual values."""

    gamma: Any = "scale"
    shift_invariant, norm, _gamma_power = True, (2, 1), 0.5

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        xp, squared = namespace(xz), xx + zz - 2 * xz
        # The root would magnify the rounding between equal rows, and has no slope at 0.
        apart = squared > _ROUNDINGS * np.finfo(squared.dtype).eps * (xx + zz)
        return xp.exp(-self.gamma * apart * xp.sqrt(xp.where(apart, squared, 1)))


@dataclass(frozen=True)
class Linear(ProductKernel, name="linear"):
    """The dot product `x.z`."""

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        return xz


@dataclass(frozen=True, kw_only=True)
class Polynomial(ProductKernel, name="polynomial"):
    """The kernel `(gamma x.z + coef0)^degree`."""

    gamma: Any = "scale"
    degree: int = static(default=3)
    coef0: Any = 0.0

    @property
    def positive_definite(self) -> bool:  # type: ignore[override]
        return self.coef0 >= 0

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        return (self.gamma * xz + self.coef0) ** self.degree


@dataclass(frozen=True, kw_only=True)
class Sigmoid(ProductKernel, name="sigmoid"):
    """The kernel `tanh(gamma x.z + coef0)`. It is not positive definite, so its solution may be local."""

    gamma: Any = "scale"
    coef0: Any = 0.0
    positive_definite = False

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        return namespace(xz).tanh(self.gamma * xz + self.coef0)


@dataclass(frozen=True)
class Laplacian(Kernel, name="laplacian"):
    """The kernel `exp(-gamma sum |x - z|)`."""

    gamma: Any = "auto"
    shift_invariant, norm, broadcasts = True, (1, 1), True

    def __call__(self, x: Array, z: Array) -> Array:
        return namespace(x, z).exp(-self.gamma * abs(x - z).sum(axis=-1))


@dataclass(frozen=True)
class ChiSquared(Kernel, name="chi_squared"):
    """The kernel `exp(-gamma sum (x - z)^2 / (x + z))`, for features of 0 or more such as histograms."""

    gamma: Any = 1.0
    broadcasts = True

    def __call__(self, x: Array, z: Array) -> Array:
        xp = namespace(x, z)
        return xp.exp(-self.gamma * ((x - z) ** 2 / xp.where(x + z > 0, x + z, 1)).sum(axis=-1))

    def _check(self, X: Any) -> None:
        if X.size and X.min() < 0:
            raise InputError(
                f"X holds {X.min():g}, but the chi-squared kernel needs features of 0 or more. ",
                Advice("Shift them", "Pass --scale none if they were so before scaling"),
                ", or choose another kernel.",
            )


@dataclass(frozen=True)
class Custom(Kernel, name="custom"):
    """Any symmetric JAX function of two vectors that returns a scalar. A bare function works too.

    It is compiled once, with the values that it reads then. For other values make a new function, or pass a
    callable pytree such as `jax.tree_util.Partial(function, parameters)`, whose leaves are the parameters.
    """

    function: Callable[[Array, Array], Array] = static()  # noqa: RUF009

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        leaves, structure = imported_jax().tree.flatten(self.function)
        fixed = tuple(leaf if callable(leaf) or isinstance(leaf, str) else None for leaf in leaves)
        return [leaf for leaf, own in zip(leaves, fixed, strict=True) if own is None], (structure, fixed)

    @classmethod
    def tree_unflatten(cls, structure: tuple[Any, ...], leaves: Any) -> Kernel:
        (tree, fixed), given = structure, iter(leaves)
        return cls(tree.unflatten([next(given) if own is None else own for own in fixed]))

    def _explicit(self, width: int, dtype: Any) -> Kernel:
        import jax

        vector, own = jax.ShapeDtypeStruct((width,), dtype), {id(leaf) for leaf in jax.tree.leaves(self)}
        with jax.enable_x64(True) if dtype == np.float64 else contextlib.nullcontext():
            program = jax.make_jaxpr(lambda x, z: self(x, z))(vector, vector)
        jaxpr, constants = program.jaxpr, program.consts
        if not is_traced([constant for constant in constants if id(constant) not in own]):
            return self

        def function(constants: list[Array], x: Array, z: Array) -> Array:
            return jax.core.eval_jaxpr(jaxpr, constants, x.astype(dtype), z.astype(dtype))[0]

        return Custom(jax.tree_util.Partial(function, constants))

    def __call__(self, x: Array, z: Array) -> Array:
        import jax

        try:
            with jax.default_matmul_precision("highest"):  # a GPU's default is TF32
                value = jax.numpy.asarray(self.function(x, z))
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise InputError(
                "JAX cannot trace the kernel function. Write it with jax.numpy, and with jnp.where for "
                "an if, or compute the matrix yourself and pass kernels.Precomputed()."
            ) from error
        if value.shape != ():
            raise InputError(
                f"The kernel function returned shape {value.shape}. "
                "It must take two vectors and return one number."
            )
        return value


@dataclass(frozen=True)
class Precomputed(ProductKernel, name="precomputed"):
    """X holds kernel values: (rows, rows) in training, and (new rows, training rows) afterwards."""

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        """The values are the products of the rows in feature space, which are looked up and not formed."""
        return xz


def as_kernel(kernel: Any) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            f"kernel is {kernel!r}. Pass a kernel such as kernels.RBF(), or a JAX function of two vectors."
        )
    return Custom(kernel)


def as_kernel_for(kernel: Any, X: Any, dtype: Any) -> Kernel:
    """Like `as_kernel`, and a traced value that the kernel closes over becomes one of its leaves."""
    kernel = as_kernel(kernel)
    if not isinstance(kernel, Custom):
        return kernel
    X = X if len(getattr(X, "shape", ())) == 2 else as_array(X) if is_traced(X) else as_features(X, dtype)
    return kernel._explicit(X.shape[-1], dtype)
