"""Tuning: check the input, search, refit the best setting, and give it thresholds and calibration."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxml.data.checks import as_count, as_number
from jaxml.errors import InputError, Message, Option
from jaxml.kernels.functions import RBF, as_kernel
from jaxml.matrices.training import TrainingData
from jaxml.model.rule import Rule
from jaxml.model.svm import SVMModel
from jaxml.runtime.backend import Backend
from jaxml.runtime.processes import joint
from jaxml.runtime.progress import bar
from jaxml.runtime.warning import warn_unconverged
from jaxml.selection.heldout import Goal
from jaxml.selection.thresholds import check_choices
from jaxml.solvers.optimality import Status
from jaxml.svm.advice import MORE_STEPS
from jaxml.svm.extreme_points import ExtremePoints, as_reduction
from jaxml.svm.labels import as_stop
from jaxml.svm.training import model_of
from jaxml.svm.tuning.coordinate_search import CoordinateSearch
from jaxml.svm.tuning.grid import Grid
from jaxml.svm.tuning.search import GridSearch
from jaxml.svm.tuning.splits import as_folds

_DEFAULT_KERNEL = RBF()


@joint
def tune(
    X: Any,
    Y: Any,
    *,
    metric: str = "micro_f1",
    kernel: Any = _DEFAULT_KERNEL,
    gamma: Any = None,
    C: Any = None,
    class_weight: Any = "search",
    cv: Any = 3,
    groups: Any = None,
    seed: int = 0,
    threshold_method: str = "per_label",
    min_labels: int | None = None,
    early_dropping: bool = True,
    search_tol: float = 0.1,
    tol: float = 1e-3,
    sample_weight: Any = None,
    reduction: ExtremePoints | None = None,
    dtype: Any = "float32",
    memory_budget: int | str | None = None,
    max_steps: int | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> SVMModel:
    """Find gamma, C and the class costs by cross-validation, and train the best setting on all rows.

    Parameters
    ----------
    X, Y
        As in `train`.
    metric : {"micro_f1", "macro_f1", "example_f1", "hamming_loss"}
        What the setting, the thresholds and `min_labels` are chosen for.
    kernel : a kernel from `jaxml.kernels`, or a JAX function of two vectors
        If its gamma is a number, that is kept unless `gamma` is given.
    gamma, C : number or list, optional
        The values to try. By default three of each, derived from X.
    class_weight : "search", a list of None and `DEC`, or as in `train`
        "search" tries `[None, DEC(alpha=1)]`.
    cv : int, splitter, or iterable of (train, test) indices
        A number makes folds that share out every label and keep equal rows together.
    groups : (rows,) array, optional
        Rows of one group stay in one fold. A splitter receives them.
    seed : int
        Decides the folds.
    threshold_method : {"per_label", "global", "cardinality"}
        As `method` in `thresholds.tune`.
    min_labels : int, optional
        By default the better of 0 and 1 on the held-out rows.
    early_dropping : bool
        Whether a setting that is clearly behind skips its remaining folds. On a large problem the
        default grid is then searched one option at a time.
    search_tol : float
        The tolerance of the fits on folds, though never below `tol`. The returned model meets `tol`.
    tol, sample_weight, reduction, dtype, memory_budget, max_steps, devices, progress
        As in `train`. Sample weights also weigh the metric, the thresholds and the calibration.

    Returns
    -------
    Model
        With `thresholds`, `calibration` for `predict_proba`, and the table of `results`.

    Examples
    --------
    >>> probabilities = jaxml.predict_proba(svm.tune(X, Y, metric="macro_f1"), X_new)
    """
    check_choices(metric, threshold_method)
    goal = Goal(metric, threshold_method, 0 if min_labels is None else as_count(min_labels, "min_labels"))
    kernel, search_tol = as_kernel(kernel), as_number(search_tol, "search_tol", above=0)
    reduction, seed = as_reduction(reduction), as_count(seed, "seed")
    if not isinstance(early_dropping, bool | np.bool_):
        raise InputError(f"early_dropping is {early_dropping!r}. Pass True or False.")
    data = TrainingData.check(X, Y, sample_weight, dtype, Backend.of(devices, memory_budget))
    stop = as_stop(tol, max_steps, data)
    grid = Grid.check(data, kernel, gamma, C, class_weight)
    by_coordinate = early_dropping and gamma is None and C is None and CoordinateSearch.suits(data)
    kind = CoordinateSearch if by_coordinate else GridSearch
    folds = as_folds(cv, data, X, Y, groups, seed)
    with bar(progress, (kind.size(grid) * len(folds) + 1) * len(data.signs), "Tuning", unit="fit") as tick:
        search = kind(data, stop, grid, folds, goal, search_tol, early_dropping, reduction, tick)
        best, fit = search.run()
    if search.out_of_steps:
        warn_unconverged(
            Message(
                f"{search.out_of_steps} fits on folds stopped at ",
                Option("max_steps", stop.max_steps),
                ", so the search may have misjudged their settings. ",
                MORE_STEPS,
            )
        )
    model = model_of(best.fitter, fit, best.setting.C, goal.min_labels)
    constant = np.array([outcome.status == Status.CONSTANT for outcome in fit.outcomes])
    rule = best.rule
    if min_labels is None:
        rule = max(rule, best.held.rule(goal._replace(min_labels=1)), key=lambda rule: rule.merit)
    sigmoids = best.held.sigmoids(constant)
    tuned = Rule(
        rule.thresholds.astype(data.dtype),
        rule.min_labels,
        goal.metric,
        calibration=sigmoids,
        curve=best.held.curve(sigmoids),
    )
    return dataclasses.replace(model, _rule=tuned, _results=search.results())
