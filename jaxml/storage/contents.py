"""Taking a file's settings and arrays out one by one, each checked as it is taken."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxml.storage.container import Damaged

Check = Callable[[Any], bool]
Arrays = dict[str, np.ndarray]
INDEX, FLOAT = ("int32", "int64"), ("float32", "float64")


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise Damaged(fault)


class Contents:
    """What has not been taken yet. `finish` insists that nothing is left, so nothing is lost unnoticed."""

    def __init__(self, settings: Any, arrays: Arrays) -> None:
        require(isinstance(settings, dict), "its settings are not a JSON object")
        self._settings, self._arrays = dict(settings), dict(arrays)

    def __contains__(self, array: str) -> bool:
        return array in self._arrays

    def setting(self, name: str, is_valid: Check) -> Any:
        require(name in self._settings, f"the setting {name} is missing")
        value = self._settings.pop(name)
        require(is_valid(value), f"the setting {name} is not valid")
        return value

    def array(self, name: str, dtypes: str | tuple[str, ...], *shape: int | None, finite: bool = True) -> Any:
        """An array of this shape, in which None allows any length."""
        require(name in self._arrays, f"the array {name} is missing")
        array, dtypes = self._arrays.pop(name), (dtypes,) if isinstance(dtypes, str) else dtypes
        require(array.dtype.name in dtypes, f"{name} is {array.dtype}, not {' or '.join(dtypes)}")
        fits = array.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, array.shape, strict=True)
        )
        require(fits, f"{name} has shape {array.shape}, not {shape}".replace("None", "any"))
        require(not finite or np.isfinite(array).all(), f"{name} holds a value that is not finite")
        return array

    def optional(self, name: str, dtypes: str | tuple[str, ...], *shape: int | None) -> Any:
        return self.array(name, dtypes, *shape) if name in self else None

    def group(self, prefix: str) -> Arrays:
        """All arrays under a prefix, for their owner to check."""
        names = [name for name in self._arrays if name.startswith(prefix)]
        return {name.removeprefix(prefix): self._arrays.pop(name) for name in names}

    def finish(self) -> None:
        left = [*self._settings, *self._arrays]
        require(not left, f"it has parts that do not belong: {left[:5]!a}")


def cast(arrays: dict[str, Any], dtype: Any = None) -> Arrays:
    """Host arrays for those that are not None."""
    return {name: np.asarray(array, dtype) for name, array in arrays.items() if array is not None}


def count(least: int = 0) -> Check:
    return lambda value: type(value) is int and least <= value < 2**63


def number(above: float = -math.inf, at_most: float = math.inf) -> Check:
    return lambda value: type(value) is float and math.isfinite(value) and above < value <= at_most


def one_of(*choices: Any) -> Check:
    return lambda value: any(type(value) is type(choice) and value == choice for choice in choices)


def or_none(is_valid: Check) -> Check:
    return lambda value: value is None or is_valid(value)


def list_of(is_valid: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(is_valid, value))


def flag(value: Any) -> bool:
    return isinstance(value, bool)


def text(value: Any) -> bool:
    return isinstance(value, str)


def names(length: int) -> Check:
    return lambda value: list_of(text)(value) and len(value) == length


def mapping(value: Any) -> bool:
    return isinstance(value, dict)
