"""The exact SVM beside its peers, each in a fresh process on all cores.

Parts:
  main    mediamill, tmc2007_500, bibtex, corel5k, rcv1subset1 and eukaryotego
  small   yeast, scene, enron, medical and emotions
  hard    tmc2007_500 and bibtex at C 100, and again with gamma 16 times larger
  budget  mediamill with jaxml held to 2 GiB
  text    the words and word pairs of debtags

--sets narrows the parts that are named. Alone, it runs those sets at their usual settings.
"""

import argparse
import dataclasses
import importlib.util
from fractions import Fraction
from pathlib import Path

from bench import data
from bench.svm import runner
from bench.svm.comparison import LARGE, compare, summarise
from bench.svm.peers import PEERS
from bench.svm.problem import Problem

# Sets that are not run at gamma 1/16 and C 1.
_SETTINGS = {
    "bibtex": {"gamma": 1 / 128, "C": 8.0},
    "corel5k": {"C": 4.0},
    "rcv1subset1": {"C": 8.0},
    "debtags": {"C": 8.0},
}
_PARTS = {
    "main": (*LARGE, "rcv1subset1", "eukaryotego"),
    "small": ("yeast", "scene", "enron", "medical", "emotions"),
    "hard": ("tmc2007_500", "bibtex"),
    "budget": ("mediamill",),
    "text": ("debtags",),
}


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    plan = problems(options)
    if not plan:
        raise SystemExit("None of --sets is in --parts. Leave one of the two out.")
    for name in {problem.data for problem in plan}:
        data.load(name)  # a wrong name should fail now, not after an hour
    if "intelex" in options.contenders and not importlib.util.find_spec("sklearnex"):
        options.contenders = [name for name in options.contenders if name != "intelex"]
        print('scikit-learn-intelex is left out. Install it with: pip install ".[bench]"')
    bench, ratios = runner.Runner("svm", options), []
    try:
        for problem, budgets in plan.items():
            ratios += compare(bench, problem, budgets)
    finally:
        summarise(bench, ratios, [_adjusted(usual(name), options) for name in LARGE])


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench.svm", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, contenders = parser.add_argument, ["jaxml", *PEERS]
    add("--parts", nargs="+", choices=_PARTS, help="by default main")
    add("--sets", nargs="+", metavar="SET", help="names, .npz files, or LIBSVM files as TRAIN,TEST")
    add("--contenders", nargs="+", choices=contenders, default=contenders)
    add("--C", type=_number, help="in place of each set's own")
    add("--gamma", type=_number, help="in place of each set's own, such as 1/16")
    add("--C-times", type=_number, default=1.0, metavar="FACTOR", help="multiplies C")
    add("--gamma-times", type=_number, default=1.0, metavar="FACTOR", help="multiplies gamma")
    add("--tol", type=_number, default=1e-3)
    add("--dtype", choices=["float32", "float64"], default="float32", help="for jaxml")
    add("--memory-budget", metavar="SIZE", help="for jaxml, such as 2GiB")
    add("--no-predict", action="store_true", help="train only")
    add(
        "--trace",
        type=Path,
        metavar="FOLDER",
        help="write a profiler trace of jaxml's fits, which slows them",
    )
    runner.add_options(parser)
    return parser.parse_args(arguments)


def usual(name: str) -> Problem:
    return Problem(name, **_SETTINGS.get(name, {}))


def problems(options: argparse.Namespace) -> dict[Problem, list[str | None]]:
    """Each problem once, so that the peers run once, with the memory budgets that jaxml gets on it."""
    plan: dict[Problem, list[str | None]] = {}
    for part in dict.fromkeys(options.parts or ["main"]):
        names = _PARTS[part]
        if options.sets:
            names = [name for name in options.sets if name in names or not options.parts]
        for base in map(usual, names):
            harder = [dataclasses.replace(base, C=100.0), dataclasses.replace(base, gamma=16 * base.gamma)]
            budget = options.memory_budget or ("2GiB" if part == "budget" else None)
            for problem in harder if part == "hard" else [base]:
                plan.setdefault(_adjusted(problem, options), []).append(budget)
    return plan


def _adjusted(problem: Problem, options: argparse.Namespace) -> Problem:
    C, gamma = options.C or problem.C, options.gamma or problem.gamma
    return Problem(problem.data, gamma * options.gamma_times, C * options.C_times, options.tol)


def _number(text: str) -> float:
    if (number := float(Fraction(text))) <= 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return number
