"""The paper's experiment: every method on each set, with both kernels, over C."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from bench import data
from bench.aemlsvm.baselines import BallMachine, RandomControl
from bench.aemlsvm.series import measure_each
from bench.aemlsvm.sheet import TIMES, Sheet
from bench.runs import Row, Run
from bench.svm.ours import Jaxml
from bench.svm.peers import Libsvm
from bench.svm.problem import Problem
from bench.svm.runner import Runner
from bench.svm.trial import Result, Trial


class Setting(NamedTuple):
    epsilon: float
    group_size: int
    block_size: int
    tol: float
    speed_up: int = 0  # what the paper reports against LIBSVM
    dec_extra: float = 0  # and as DEC's extra share of the time

    def reduction(self, keep: float | None = None) -> dict[str, Any]:
        size = {"epsilon": self.epsilon} if keep is None else {"keep": keep}
        return size | {"group_size": self.group_size, "block_size": self.block_size}


SETS = ("mediamill", "tmc2007_500", "rcv1subset1", "eukaryotego")
METHODS = {
    "exact": "exact",
    "aemlsvm": "AEMLSVM",
    "dec": "AEMLSVM-DEC",
    "random": "random control",
    "libsvm": "ML-LIBSVM",
    "cvm": "ML-CVM",
    "bvm": "ML-BVM",
}
_SLOW = ("libsvm", "cvm", "bvm")
_STAND_INS = {"tmc2007_500": "siam-competition2007", "rcv1subset1": "rcv1v2"}
_MEDIAMILL = Setting(0.065, 500, 300, 1.95e-5, 24, 0.02)
_SIAM = {"rbf": Setting(0.835, 100, 80, 9.5e-5, 4, 0.1), "poly": Setting(1.08, 100, 80, 9.5e-5, 8, 0.043)}
# The paper's Tables 2 and 3 and the figures in its text, by a part of the set's name.
_SETTINGS = {
    "mediamill": {"rbf": _MEDIAMILL},
    "siam": _SIAM,
    "tmc2007": _SIAM,
    "rcv1": {
        "rbf": Setting(1.54, 120, 82, 2.65e-4, 6, 0.048),
        "poly": Setting(1.54, 82, 82, 2.65e-4, 10, 0.098),
    },
    "eukaryote": {
        "rbf": Setting(1.0834, 150, 100, 1.95e-5, 4, 0.042),
        "poly": Setting(500, 150, 80, 1.95e-5, 4, 0.205),
    },
}
_SUMMARIES = {
    "paper-speed": (
        "How many times as fast as LIBSVM training is at the first C, and DEC's extra time",
        {"AEMLSVM in the paper": "{paper_speed_up}x", "Here": "{aemlsvm_speed_up:.1f}x"}
        | {"The exact solver": "{exact_speed_up:.1f}x"}
        | {"DEC in the paper": "{paper_dec:+.1%}", "DEC here": "{dec:+.0%}"},
    ),
    "paper-quality": (
        "Average precision on the test split at the first C",
        {"Rows kept": "{aemlsvm_rows:,.0f} of {exact_rows:,.0f}"}
        | {METHODS[m]: f"{{{m}_average_precision:.3f}}" for m in ("exact", "aemlsvm", "dec", "random")},
    ),
}
# Labels for the slow methods, on sets of up to this many rows and on larger ones.
_SMALL_SET, _LABELS_IF_SMALL, _LABELS_IF_LARGE = 10_000, 12, 4


def setting_of(problem: Problem) -> Setting:
    """The paper's, or where it gives none, those it gives for mediamill."""
    return _published(problem) or _MEDIAMILL


def labels_for(runner: Runner, rows: int) -> int:
    return runner.options.peer_labels or (_LABELS_IF_SMALL if rows <= _SMALL_SET else _LABELS_IF_LARGE)


def experiment(run: Run) -> None:
    """The paper's experiment at its own settings, and then its claims beside our figures."""
    runner, names, rows = Runner(run), run.sets(*SETS), []
    for kernel in run.options.kernels:
        for name in names:
            problem = Problem(name, kernel=kernel)
            if _published(problem) or run.options.sets:
                rows.append(_compare(runner, dataclasses.replace(problem, tol=setting_of(problem).tol)))
    for key, (title, columns) in _SUMMARIES.items():
        table = run.table(key, title, {"Set and kernel".ljust(56): "{set}, {kernel}"} | columns)
        for row in rows:
            table.add(row)


def _beside_the_paper(problem: Problem, first: dict[str, Row]) -> Row:
    """`first` has each method's figures at the first C."""
    row: Row = {"set": _name(problem), "kernel": {"rbf": "RBF", "poly": "polynomial"}[problem.kernel]}
    if setting := _published(problem):
        row |= {"paper_speed_up": setting.speed_up, "paper_dec": setting.dec_extra}
    for method, figures in first.items():
        row |= {
            f"{method}_{key}": figures.get(key) for key in ("train", "rows", "average_precision", "macro_f1")
        }
        if "libsvm" in first:
            row[f"{method}_speed_up"] = first["libsvm"]["train"] / figures["train"]
    if {"aemlsvm", "dec"} <= first.keys():
        row["dec"] = first["dec"]["train"] / first["aemlsvm"]["train"] - 1
    return row


def _published(problem: Problem) -> Setting | None:
    found = (by_kernel for part, by_kernel in _SETTINGS.items() if part in problem.set_name.lower())
    return next(found, {}).get(problem.kernel)


def _compare(runner: Runner, problem: Problem) -> Row:
    options, split = runner.options, data.load(problem.data)
    sheet = Sheet(runner, "paper", _title(problem, options.keep), split, {"C": "{C:g}", **TIMES})
    results, first = dict[str, dict[float, Result]](), dict[str, Row]()
    for method, name in METHODS.items():
        wanted = method in options.methods or (method == "aemlsvm" and "random" in options.methods)
        if not wanted or (method == "bvm" and problem.kernel != "rbf"):
            continue
        if method == "random" and not results["aemlsvm"]:
            continue
        Cs = options.slow_C if method in _SLOW else list(dict.fromkeys([*options.slow_C, *options.C]))
        series = functools.partial(_series, runner, problem, method, Cs, len(split.Y_train), results)
        results[method] = dict(zip(Cs, sheet.attempt(name, series) or [], strict=False))
        for C, result in results[method].items():
            first.setdefault(method, sheet.add(name, result, C=C))
        if results[method] and (skipped := Cs[len(results[method]) :]):
            listed = ", ".join(f"{C:g}" for C in skipped)
            sheet.note(name, f"C {listed} not run: past {options.seconds_per_method:g} s")
    _compare_on_sample(runner, problem, split, results)
    return _beside_the_paper(problem, first)


def _series(
    runner: Runner, problem: Problem, method: str, Cs: list[float], rows: int, earlier: dict[str, Any]
) -> list[Result]:
    options, slow = runner.options, method in _SLOW
    first = Trial(problem, Jaxml, touch=runner.touch(rows), warm_within=0, in_detail=False, seed=options.seed)
    settings: dict[str, Any] = {"dtype": "float32" if options.dtype == "auto" else options.dtype}
    if method in ("aemlsvm", "dec"):
        settings["reduction"] = setting_of(problem).reduction(options.keep)
        settings["alpha"] = options.alpha if method == "dec" else None
    elif method == "random":
        settings["sizes"] = next(iter(earlier["aemlsvm"].values())).figures["rows_by_label"].tolist()
        first = dataclasses.replace(first, learner=RandomControl)
    elif slow:
        learner = Libsvm if method == "libsvm" else BallMachine
        settings = (
            runner.setup(method, problem) if method == "libsvm" else {"method": method, "cap": options.cap}
        )
        first = dataclasses.replace(first, learner=learner, by_label=True, labels=labels_for(runner, rows))
    trials = [
        dataclasses.replace(first, problem=dataclasses.replace(problem, C=C), options=settings) for C in Cs
    ]
    if slow:
        return runner.call(measure_each, trials, np.inf, timeout=options.peer_timeout)
    return runner.call(measure_each, trials, options.seconds_per_method, options.dtype == "auto")


def _compare_on_sample(runner: Runner, problem: Problem, split: data.Split, results: dict[str, Any]) -> None:
    """Metrics over a few labels mean nothing beside those over all, so every method is scored on the few."""
    sampled = (result for by_C in results.values() for result in by_C.values() if result.figures["sampled"])
    if (example := next(sampled, None)) is None:
        return
    title = f"{problem.set_name}, {problem.kernel}: quality on the {len(example.labels)} sampled labels alone"
    sheet = Sheet(runner, "paper-on-sample", title, split, {"C": "{C:g}"})
    for C in runner.options.slow_C:
        for method, by_C in results.items():
            if C in by_C:
                sheet.add(METHODS[method], by_C[C], example.labels, C=C, sample=example.labels)


def _name(problem: Problem) -> str:
    name = problem.set_name
    return f"{name} (a stand-in for {_STAND_INS[name]})" if name in _STAND_INS else name


def _title(problem: Problem, keep: float | None) -> str:
    name, setting = _name(problem), setting_of(problem)
    size = f"epsilon {setting.epsilon:g}" if keep is None else f"keep {keep:g}"
    values = f"{size}, P {setting.group_size}, V {setting.block_size}, tol {setting.tol:g}"
    source = "" if _published(problem) else " (the paper gives none; these are mediamill's for RBF)"
    return f"{name}, {problem.kernel}: {values}{source}. A method's first C includes compilation."
