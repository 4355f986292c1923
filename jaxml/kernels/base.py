"""What every kernel shares. A new one is a frozen dataclass of its parameters, with its formula."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_count, as_number
from jaxml.errors import Advice, InputError, Option
from jaxml.runtime.arrays import namespace
from jaxml.runtime.pytrees import is_traced, when_jax_is_imported

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# Variances are summed over this many values at a time, to bound the float64 scratch.
_VALUES_AT_ONCE = 2**16
# The kernels that a model file can name.
NAMED: dict[str, type[Kernel]] = {}


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A pytree whose real parameters are leaves, so that another value compiles nothing.

    A subclass that is declared with `name=` can be saved, and its fields are such parameters unless they are
    `static`. One with a `gamma` has it fitted and tuned.
    """

    shift_invariant: ClassVar[bool] = False
    positive_definite: ClassVar[bool] = True
    broadcasts: ClassVar[bool] = False  # whether a call also takes NumPy arrays with leading axes
    norm: ClassVar[tuple[int, int] | None] = None  # (p, q) if gamma multiplies the p-norm of x - z to the q
    _gamma_power: ClassVar[float] = 1  # on the values of "scale" and "auto"
    _leaves: ClassVar[tuple[str, ...]] = ("gamma", "coef0")

    def __init_subclass__(cls, name: str | None = None) -> None:
        when_jax_is_imported(lambda jax: jax.tree_util.register_pytree_node_class(cls))
        if name is not None:
            NAMED[name] = cls
            own = (
                field
                for field in cls.__annotations__
                if not isinstance(vars(cls).get(field), dataclasses.Field)
            )
            cls._leaves = tuple(dict.fromkeys([*cls._leaves, *own]))

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if (name in _CHECKS or name in self._leaves) and not is_traced(value):
                object.__setattr__(self, name, _CHECKS.get(name, as_number)(value, name))

    def __call__(self, x: Float[Array, " features"], z: Float[Array, " features"]) -> Float[Array, ""]:
        raise NotImplementedError

    def _check(self, X: Any) -> None:
        """Refuses rows that the formula is not meant for."""

    def _fitted(self, X: Any) -> Self:
        """The kernel with a gamma of "scale" or "auto" replaced by its value on X."""
        rule = getattr(self, "gamma", None)
        if not isinstance(rule, str):
            return self
        if is_traced(X):
            xp = namespace(X)
            variance = xp.var(X) if rule == "scale" else xp.ones(())
            gamma: Any = 1 / xp.where(variance > 0, X.shape[1] * variance, 1)
        else:
            gamma = 1 / (X.shape[1] * (_variance(X) if rule == "scale" else 1) or 1)
            if not 0 < gamma < np.inf:
                raise InputError(
                    "The variance of X is out of range, so ",
                    Option("gamma", "scale"),
                    " has no value. ",
                    Advice("Scale X.", "Pass --scale standard."),
                )
        return dataclasses.replace(self, gamma=gamma**self._gamma_power)  # type: ignore[call-arg]

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        values = vars(self)
        traced = tuple(name for name in self._leaves if name in values and not isinstance(values[name], str))
        fixed = tuple(sorted(item for item in values.items() if item[0] not in traced))
        return [values[name] for name in traced], (traced, fixed)

    @classmethod
    def tree_unflatten(cls, structure: tuple[Any, ...], leaves: Any) -> Kernel:
        # JAX rebuilds trees with placeholders for leaves, so this goes around the checks.
        kernel, (traced, fixed) = object.__new__(cls), structure
        vars(kernel).update(zip(traced, leaves, strict=True), **dict(fixed))
        return kernel


class ProductKernel(Kernel):
    """A function of x.z, |x|^2 and |z|^2. Its tiles are matrix products, whose cost follows the non-zeros."""

    broadcasts = True

    def from_products(self, xz: Array, xx: Array, zz: Array) -> Array:
        """Return the kernel's values, from NumPy or JAX arrays."""
        raise NotImplementedError

    def __call__(self, x: Array, z: Array) -> Array:
        return self.from_products((x * z).sum(axis=-1), (x * x).sum(axis=-1), (z * z).sum(axis=-1))


def _variance(X: Any) -> float:
    stored, size = X.data if sparse.issparse(X) else X.ravel("K"), max(X.shape[0] * X.shape[1], 1)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = stored.sum(dtype=np.float64) / size
        parts = (stored[at : at + _VALUES_AT_ONCE] - mean for at in range(0, stored.size, _VALUES_AT_ONCE))
        return float((sum(np.square(part).sum() for part in parts) + (size - stored.size) * mean**2) / size)


def _as_gamma(gamma: Any, name: str) -> float | str:
    if not isinstance(gamma, str):
        return as_number(gamma, name, above=0)
    if gamma not in ("scale", "auto"):
        raise InputError(Option("gamma"), f' is {gamma!r}. Pass a number above 0, "scale" or "auto".')
    return gamma


def _as_function(function: Any, name: str) -> Any:
    if not callable(function):
        raise InputError(f"The kernel {name} is {function!r}. Pass a JAX function of two vectors.")
    return function


# Any other parameter is a finite number.
_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "gamma": _as_gamma,
    "degree": lambda value, name: as_count(value, name, at_least=1),
    "function": _as_function,
}
