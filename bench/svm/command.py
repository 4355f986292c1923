"""The exact SVM beside LIBSVM, each in a fresh process on all cores."""

import argparse
import dataclasses
import time
from fractions import Fraction
from functools import partial

from bench import data, processes
from bench.runs import Row, Run, installed
from bench.svm import runner
from bench.svm.comparison import compare, summarise
from bench.svm.peers import PEERS
from bench.svm.problem import Problem

# Sets that are not run at gamma 1/16 and C 1.
_SETTINGS = {
    "bibtex": {"gamma": 1 / 128, "C": 8.0},
    "corel5k": {"C": 4.0},
    "rcv1subset1": {"C": 8.0},
    "debtags": {"C": 8.0},
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add, contenders = parser.add_argument, ["jaxml", *PEERS]
    add("--contenders", nargs="+", choices=contenders, default=contenders)
    add("--C", type=_number, help="in place of each set's own")
    add("--gamma", type=_number, help="in place of each set's own, such as 1/16")
    add("--tol", type=_number, default=1e-3)
    add("--dtype", choices=["float32", "float64"], default="float32", help="for jaxml")
    add("--memory-budget", metavar="SIZE", help="also run jaxml within this, such as 2GiB")
    add("--no-predict", action="store_true", help="train only")
    runner.add_options(parser)


def large(run: Run) -> None:
    """Sets of 3,000 to 31,000 rows."""
    _compare(run, "large", _problems(run, "mediamill", "tmc2007_500", "bibtex", "corel5k", "eukaryotego"))


def small(run: Run) -> None:
    """Sets of up to 1,500 rows, where compilation is most of a first fit."""
    _compare(run, "small", _problems(run, "yeast", "enron", "scene", "medical", "emotions"))


def hard(run: Run) -> None:
    """C 100, and then a gamma 16 times as large."""
    usual = _problems(run, "tmc2007_500", "bibtex")
    changes = ((one, change) for one in usual for change in ({"C": 100.0}, {"gamma": 16 * one.gamma}))
    _compare(run, "hard", [dataclasses.replace(one, **change) for one, change in changes])


def text(run: Run) -> None:
    """Words and word pairs."""
    _compare(run, "text", _problems(run, "debtags"))


def gradient(run: Run) -> None:
    """The gradient of a test loss by C and gamma, beside the loss alone."""
    columns = {"Set": "{set}", "Call".ljust(20): "{call}", "First, s": "{first:.1f}", "Warm, s": "{warm:.1f}"}
    for problem in _problems(run, "bibtex"):
        table = run.table("gradient", "A loss through svm.train", columns | {"Peak, GiB": "{gib:.2f}"})
        calls = ("the loss", "under `jit`", "its gradient")
        results = run.in_turns({call: partial(run.fresh, _loss, problem, i) for i, call in enumerate(calls)})
        for call, row in results.items():
            table.add({"set": problem.set_name, "call": call} | row)


def _loss(problem: Problem, level: int) -> Row:
    import jax

    from jaxml import kernels, svm

    (X, Y, X_test, Y_test), times = data.load(problem.data), []

    def loss(C: float, gamma: float) -> jax.Array:
        scores = svm.decision_function(svm.train(X, Y, C=C, kernel=kernels.RBF(gamma)), X_test)
        return jax.nn.softplus((1 - 2.0 * Y_test) * scores).mean()

    call = [loss, jax.jit(loss), jax.jit(jax.grad(loss, (0, 1)))][level]
    for _ in range(2):
        start = time.perf_counter()
        jax.block_until_ready(call(problem.C, problem.gamma))
        times.append(time.perf_counter() - start)
    return {"first": times[0], "warm": times[1], "gib": processes.peak_bytes() / 2**30}


def _problems(run: Run, *usual: str) -> list[Problem]:
    given = {name: value for name in ("C", "gamma", "tol") if (value := getattr(run.options, name))}
    return [Problem(name, **_SETTINGS.get(name, {}) | given) for name in run.sets(*usual)]


def _compare(run: Run, part: str, problems: list[Problem]) -> None:
    if "intelex" in run.options.contenders and not installed("sklearnex"):
        run.options.contenders.remove("intelex")
    trials, rows = runner.Runner(run), list[Row]()
    try:
        for problem in problems:
            rows += compare(trials, problem)
    finally:
        summarise(run, part, rows)


def _number(text: str) -> float:
    if (number := float(Fraction(text))) <= 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return number


PARTS = {part.__name__: part for part in (large, small, hard, text, gradient)}
USUAL = ["large"]
