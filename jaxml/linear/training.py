"""`linear.train`"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_count, as_number, as_scipy
from jaxml.data.labels import Labels
from jaxml.errors import InputError, Option, counted
from jaxml.linear import trees
from jaxml.linear.blocks import Block, Problem, Solved
from jaxml.matrices.training import TrainingRows
from jaxml.model.linear import Linear, LinearModel
from jaxml.model.rule import CONSTANT_SCORE, Rule
from jaxml.runtime import memory
from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.backend import Backend
from jaxml.runtime.progress import Tick, bar
from jaxml.runtime.warning import warn, warn_unconverged

# Beyond this many labels, a tree is many times as fast and as small, and about as good.
MOST_FLAT_LABELS = 1024
# Wider blocks of labels read the rows fewer times, and stay in the cache less.
_BLOCK_LABELS = 128
# On rows of unit length, a smaller weight moves no score by much. Most weights of rare labels are.
_SMALLEST_WEIGHT = 2e-3


def train(
    X: Any,
    Y: Any,
    *,
    C: float = 1.0,
    intercept: bool = True,
    tree: bool | str = "auto",
    tol: float | None = None,
    sample_weight: Any = None,
    min_labels: int = 0,
    beam: int = trees.BEAM,
    seed: int = 0,
    dtype: Any = "float32",
    memory_budget: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> LinearModel:
    """Train a linear SVM with the squared hinge loss for each label, or a tree of them for very many labels.

    Parameters
    ----------
    X : (rows, features) array, sparse matrix or DataFrame
        The defaults suit rows of about unit length, such as TF-IDF.
    Y : (rows, labels) array, sparse matrix or DataFrame, or a list of tags for each row
        0/1, -1/+1 or boolean, with NaN for not known. A sparse matrix is never made dense.
    C, sample_weight
        As in scikit-learn's `LinearSVC`.
    intercept : bool
        Whether each label has an intercept. It is regularised towards -1, which suits rare labels.
    tree : bool or "auto"
        False trains every label on every row. True groups similar labels in a tree, whose training and
        prediction take far less time. "auto" chooses a tree for more than 1,024 labels.
    tol : float, optional
        Solves each label until its duality gap is at most `tol ** 2` times its objective, and without a tree
        keeps every weight. By default a few passes are made, which predict about as well.
    min_labels : int
        `predict` adds a row's best labels until it has this many.
    beam : int
        How many nodes of each depth of a tree a prediction follows.
    seed : int
        Decides the order of the rows and the tree.
    dtype, memory_budget, devices, progress
        As in `svm.train`. The devices must be this process's own.

    Returns
    -------
    Model
        Without a tree its scores are margins. With one they are at most 0, and the threshold is -1.

    Examples
    --------
    >>> model = linear.train(X, Y)
    >>> labels, scores = jaxml.top_labels(model, X_new, k=5)
    """
    C, tol = as_number(C, "C", above=0), None if tol is None else as_number(tol, "tol", above=0)
    min_labels, beam = as_count(min_labels, "min_labels"), as_count(beam, "beam", at_least=1)
    for name, value, allowed in ("intercept", intercept, ""), ("tree", tree, ', or "auto"'):
        if not (
            isinstance(value, bool | np.bool_) or (allowed and isinstance(value, str) and value == "auto")
        ):
            raise InputError(Option(name), f" is {value!r}. Pass True or False{allowed}.")
    if (backend := Backend.of(devices, memory_budget)).processes.size > 1:
        raise InputError("linear.train runs in one process. Pass devices=jax.local_devices().")
    rows = TrainingRows.check(X, Y, sample_weight, dtype, backend)
    labels, costs = Labels.of(as_scipy(Y, "Y"), rows.X.shape[0]), np.zeros(rows.X.shape[0])
    costs[rows.kept] = C * rows.weights
    has_tree = labels.n_labels > MOST_FLAT_LABELS if tree == "auto" else bool(tree)
    smallest = trees.SMALLEST_WEIGHT if has_tree else _SMALLEST_WEIGHT * (tol is None)
    features = as_rows(rows.X, rows.dtype, backend.budget)
    problem = Problem(features, costs, bool(intercept), tol, smallest, as_count(seed, "seed"), backend)
    scorer: Any
    if has_tree:
        with bar(progress, trees.block_count(labels.n_labels), "Training", "block") as tick:
            scorer, unconverged = trees.grow(problem, labels, trees.clustered(problem, labels), beam, tick)
    else:
        with bar(progress, -(-labels.n_labels // _width(labels.n_labels)), "Training", "block") as tick:
            scorer, unconverged = _flat(problem, labels, tick)
    class_weights = Labels(labels.positive, labels.unknown, costs).class_weights()
    if len(constant := np.flatnonzero(class_weights.min(axis=0) == 0)):
        warn(
            f"Only one class has weight in training for {counted(len(constant), 'label')}, whose scores are "
            f"constant: {rows.schema.describe_labels(constant)}. Add rows of the other class, or drop "
            "such labels."
        )
    if unconverged:
        warn_unconverged(
            f"{counted(unconverged, 'block')} of labels stopped at the limit of passes. Centre and scale "
            "dense features, lower C, or raise tol."
        )
    rule = Rule(np.full(labels.n_labels, -1 if has_tree else 0, rows.dtype), min_labels)
    return LinearModel(_schema=rows.schema, _scorer=scorer, _rule=rule, _C=np.array(C))


def as_rows(X: Any, dtype: np.dtype, budget: int) -> sparse.csr_array:
    """Return checked features as the solver takes them."""
    memory.require("The linear model", (dtype.itemsize + 4) * X.size, budget)
    X = sparse.csr_array(X, dtype=dtype)
    if max(X.nnz, X.shape[1]) >= 2**31 - 1:
        raise InputError(f"X has {X.nnz:,} values in {X.shape[1]:,} columns, but both must be below 2^31.")
    if X.nnz and not np.isfinite(np.einsum("i,i->", X.data, X.data)):
        raise InputError(f"The squares of X overflow {dtype}. Scale the features.")
    return sparse.csr_array(
        (X.data, *(part.astype(np.int32, copy=False) for part in (X.indices, X.indptr))), X.shape
    )


def _width(n_labels: int) -> int:
    """Return a multiple of 8 that makes an even number of blocks, which two cores can share."""
    return 8 * -(-n_labels // (2 * -(-n_labels // (2 * _BLOCK_LABELS))) // 8)


def _flat(problem: Problem, labels: Labels, tick: Tick) -> tuple[Linear, int]:
    (count, width), n_features = (labels.n_labels, _width(labels.n_labels)), problem.X.shape[1]

    def cells(first: int) -> tuple[Any, Any]:
        return labels.positive[:, first : first + width], labels.unknown[:, first : first + width]

    solved = problem.solve(
        [Block(None, width, functools.partial(cells, at)) for at in range(0, count, width)], tick
    )
    whole = Solved.joined(solved, np.arange(n_features))
    bias = np.where(whole.constant, CONSTANT_SCORE * whole.constant, whole.bias)
    scorer = Linear(SparseParts.of(whole.weights), bias[:count].astype(problem.X.dtype))
    return scorer, sum(not block.converged.all() for block in solved)
