"""One contender on one problem, as measured inside its own process."""

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bench import data, processes
from bench.svm import sampling
from bench.svm.learner import Learner
from bench.svm.problem import Problem
from bench.svm.sampling import Clock

# One row's time is the median over this many rows, or over as many as fit in this many seconds.
_SINGLE_ROWS, _SINGLE_ROWS_SECONDS = 200, 0.5


@dataclass(frozen=True)
class Trial:
    problem: Problem
    learner: type[Learner]
    options: dict[str, Any] = field(default_factory=dict)
    by_label: bool = False  # whether it trains label by label, and so needs two classes in each
    labels: int | None = None  # how many of those to sample
    seed: int = 0
    touch: int = 0  # bytes
    warm_within: float = np.inf  # a call that took more seconds than this is not made again
    predict: bool = True
    in_detail: bool = True  # adds the objective, warm prediction and one row's time


class Result(NamedTuple):
    figures: dict[str, Any]
    labels: np.ndarray  # the columns of Y that were trained
    scores: np.ndarray | None
    objectives: np.ndarray | None


def measure(trial: Trial) -> Result:
    X, Y, X_test, _ = data.load(trial.problem.data)
    sample = sampling.draw(Y, trial.labels, trial.seed) if trial.by_label else None
    labels, clock = np.arange(Y.shape[1]) if sample is None else sample.labels, Clock(sample)
    learner = trial.learner(trial.problem, clock, **trial.options)
    X, X_test, Y = learner.convert(X), learner.convert(X_test), Y[:, labels]
    figures: dict[str, Any] = {"sampled": sample is not None and sample.is_partial}
    processes.touch(trial.touch)
    start = time.perf_counter()
    model, figures["train"] = clock.time(lambda: learner.fit(X, Y))
    spent, figures["peak_gib"] = time.perf_counter() - start, processes.peak_bytes() / 2**30
    if spent < trial.warm_within:
        figures["train_warm"] = clock.time(lambda: learner.fit(X, Y))[1]
    scores = None
    if trial.predict:
        scores, times = _predict(trial, clock, functools.partial(learner.scores, model), X_test)
        figures |= times
    figures |= learner.facts(model) | {"peak_overall_gib": processes.peak_bytes() / 2**30}
    return Result(figures, labels, scores, learner.objectives(model, X) if trial.in_detail else None)


def _predict(trial: Trial, clock: Clock, score: Callable[[Any], np.ndarray], X: Any) -> tuple[Any, Any]:
    start = time.perf_counter()
    scores, seconds = clock.time(lambda: score(X))
    times = {"predict": seconds}
    if trial.in_detail:
        if time.perf_counter() - start < trial.warm_within:
            times["predict_warm"] = clock.time(lambda: score(X))[1]
        times["row_ms"] = 1e3 * _one_row_seconds(clock, score, X)
    return scores, times


def _one_row_seconds(clock: Clock, score: Callable[[Any], np.ndarray], X: Any) -> float:
    score(X[:1])
    seconds, end = [], time.perf_counter() + _SINGLE_ROWS_SECONDS
    for at in range(min(_SINGLE_ROWS, X.shape[0])):
        seconds.append(clock.time(functools.partial(score, X[at : at + 1]))[1])
        if time.perf_counter() > end:
            break
    return statistics.median(seconds)
