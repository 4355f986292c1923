"""Runs trials in fresh processes under the options that the SVM benchmarks share."""

import argparse
import dataclasses
import statistics
from collections.abc import Callable
from typing import Any, TypeVar

from bench.runs import Run, positive
from bench.svm import peers
from bench.svm.problem import Problem
from bench.svm.trial import Result, Trial, measure

T = TypeVar("T")
_TIMES = ("train", "train_warm", "predict", "predict_warm", "row_ms", "peak_gib", "peak_overall_gib")
# What a contender may use beside a whole float64 matrix.
_TOUCH_MARGIN = 2**30
# A peer compiles nothing, so a second call is faster only if the first was about this short.
_PEER_WARM_WITHIN = 3.0


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--peer-repeats", type=positive, default=1, help="a peer's runs, each with its own sample")
    add("--peer-labels", type=positive, metavar="N", help="time peers on N labels and estimate the rest")
    add("--peer-timeout", type=float, metavar="SECONDS", help="stop a peer's process after this long")
    add("--timeout", type=float, metavar="SECONDS", help="stop any process after this long")
    add("--seed", type=int, default=0, help="of the label samples")
    add("--no-touch", action="store_true", help="do not touch memory before each contender")


class Runner:
    def __init__(self, run: Run) -> None:
        self.run, self.options = run, run.options
        self._setups: dict[tuple[str, str], dict[str, Any]] = {}

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
        return self.run.fresh(function, *arguments, timeout=timeout or self.options.timeout)

    def touch(self, rows: int) -> int:
        """The bytes to touch before any contender on a set of this size."""
        return 0 if self.options.no_touch else 8 * rows**2 + _TOUCH_MARGIN

    def ours(self, trial: Trial) -> Result:
        return self._median(trial, self.options.repeats, None)

    def peer(self, name: str, trial: Trial, beside: tuple[str, ...] = ()) -> Result:
        """Runs `trial` with the peer's fastest setup. The setups of those `beside` it are found with it."""
        labels, repeats = self.options.peer_labels or trial.labels, self.options.peer_repeats
        trial = dataclasses.replace(trial, by_label=True, labels=labels, warm_within=_PEER_WARM_WITHIN)
        trial = dataclasses.replace(trial, options=self.setup(name, trial.problem, beside))
        return self._median(trial, repeats, self.options.peer_timeout)

    def setup(self, name: str, problem: Problem, beside: tuple[str, ...] = ()) -> dict[str, Any]:
        if (name, problem.data) not in self._setups:
            found = self.call(peers.fastest_setups, problem, sorted({name, *beside}))
            self._setups |= {(peer, problem.data): setup for peer, setup in found.items()}
        return self._setups[name, problem.data]

    def _median(self, trial: Trial, repeats: int, timeout: float | None) -> Result:
        """The first run's result, with the median of each time and peak."""
        seeds = range(self.options.seed, self.options.seed + repeats)
        results = [self.call(measure, dataclasses.replace(trial, seed=s), timeout=timeout) for s in seeds]
        runs = {key: [r.figures[key] for r in results if key in r.figures] for key in _TIMES}
        medians = {key: statistics.median(values) for key, values in runs.items() if values}
        return results[0]._replace(figures=results[0].figures | medians | {"runs": runs})
