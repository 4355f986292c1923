"""The reduction of AEMLSVM as users see it: its settings, and what it returns when called alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_count, as_number
from jaxml.errors import Advice, InputError, Option
from jaxml.kernels.functions import RBF, as_kernel
from jaxml.matrices.training import TrainingData
from jaxml.reduction.reducer import Reducer, ReductionSettings, planned
from jaxml.runtime.backend import Backend
from jaxml.runtime.processes import joint
from jaxml.runtime.progress import bar
from jaxml.svm.labels import held_bytes, matrix_of

_DEFAULT_KERNEL = RBF()


@dataclass(frozen=True, eq=False)
class Representatives:
    """The weighted rows that calling an `ExtremePoints` returns."""

    _beta: sparse.csc_array
    _residual: np.ndarray
    _block: np.ndarray

    @property
    def beta(self) -> sparse.csc_array:
        """(rows, labels): the weight that each row stands for, and no entry where it was dropped."""
        return self._beta.copy()

    @property
    def n_rows(self) -> np.ndarray:
        """(labels,): the rows kept."""
        return np.diff(self._beta.indptr).astype(np.int64)

    @property
    def residual(self) -> np.ndarray:
        """(labels,): a bound on the squared distance from a dropped row to the hull of its class."""
        return self._residual.copy()

    @property
    def block(self) -> np.ndarray:
        """(rows,): each row's block, or -1 for a row of weight 0."""
        return self._block.copy()

    def __repr__(self) -> str:
        rows, labels = self._beta.shape
        return f"Representatives({labels} labels, up to {self.n_rows.max()} of {rows} rows each)"


@dataclass(frozen=True, kw_only=True)
class ExtremePoints(ReductionSettings):
    """Replaces each class of each label by approximate extreme points, which take the others' weight.

    Pass it to `svm.train` as `reduction`, or call it. Give one of `epsilon`, `keep` and `max_rows`.
    With the last two, a class that fits in half of the label's allowance is kept whole.

    Parameters
    ----------
    epsilon : float
        Keep rows until every other is within this squared distance, in the kernel's feature space,
        of the convex hull of those kept from its class and block.
    keep : float
        The fraction of each label's known rows to keep, above 0 and at most 1.
    max_rows : int
        The most rows to keep for each label, at least 2.
    group_size, block_size : int
        The paper's P and V: the most rows in a group of the first split and in a block of the second.
    polish : bool
        In training, go on from the reduced solution over all rows until the exact model is reached.

    Examples
    --------
    >>> model = svm.train(X, Y, reduction=svm.ExtremePoints(keep=0.1))
    """

    def __post_init__(self) -> None:
        given = [name for name in ("epsilon", "keep", "max_rows") if getattr(self, name) is not None]
        if len(given) != 1:
            raise InputError(
                Advice(
                    f"ExtremePoints got {' and '.join(given) or 'no size'}.", "A reduction needs one size."
                ),
                " Pass exactly one of ",
                Option("epsilon"),
                ", ",
                Option("keep"),
                " and ",
                Option("max_rows"),
                ", such as ",
                Option("keep", 0.1),
                ".",
            )
        for name in (*given, "group_size", "block_size"):
            object.__setattr__(self, name, _checked(name, getattr(self, name)))
        if not isinstance(self.polish, bool | np.bool_):
            raise InputError(f"polish is {self.polish!r}. Pass True or False.")

    @joint
    def __call__(
        self,
        X: Any,
        Y: Any,
        *,
        kernel: Any = _DEFAULT_KERNEL,
        sample_weight: Any = None,
        dtype: Any = "float32",
        memory_budget: int | str | None = None,
        devices: Any = None,
        progress: bool | None = None,
    ) -> Representatives:
        """The rows and weights that `svm.train` would solve on. The arguments are those of `svm.train`."""
        kernel = as_kernel(kernel)
        data = TrainingData.check(X, Y, sample_weight, dtype, Backend.of(devices, memory_budget))
        matrix, signs = matrix_of(data, kernel), list(data.signs)
        held = held_bytes(matrix, len(signs), int(self.allowance(signs).max()))
        reducer = planned(lambda matrix: Reducer(matrix, replace(self, polish=False), signs, held), matrix)
        with bar(progress, len(data.kept), "Reducing", "row") as tick:
            kept = reducer.select(data.weights, tick)
        rows = data.kept[np.concatenate([label.rows for label in kept])]
        ends = np.cumsum([0, *(len(label.rows) for label in kept)])
        beta = np.concatenate([label.beta for label in kept])
        block = np.full(data.X.shape[0], -1)
        for number, positions in enumerate(reducer.blocks):
            block[data.kept[positions]] = number
        return Representatives(
            sparse.csc_array((beta, rows, ends), shape=(len(block), len(kept))),
            np.array([label.residual for label in kept]),
            block,
        )


def as_reduction(reduction: Any) -> ExtremePoints | None:
    if reduction is None or isinstance(reduction, ExtremePoints):
        return reduction
    raise InputError(f"reduction is {reduction!r}. Pass None or, for example, svm.ExtremePoints(keep=0.1).")


def _checked(name: str, value: Any) -> float:
    if name == "epsilon":
        return as_number(value, name, at_least=0)
    if name != "keep":
        return as_count(value, name, at_least=2)
    if (fraction := as_number(value, name, above=0)) > 1:
        raise InputError(
            Option("keep"),
            f" is {value!r}. Pass a fraction of at most 1, or a count as ",
            Option("max_rows"),
            ".",
        )
    return fraction
