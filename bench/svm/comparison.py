"""jaxml and the peers on one problem: a row each, their quality, and the ratios of their times."""

import statistics
from typing import Any

import numpy as np

from bench import data
from bench.processes import Failed
from bench.svm.ours import Jaxml
from bench.svm.peers import PEERS
from bench.svm.problem import Problem
from bench.svm.quality import metrics_of, notes_of
from bench.svm.runner import Runner
from bench.svm.trial import Result, Trial
from bench.tables import Table

# The sets over which the geometric mean is taken.
LARGE = ("mediamill", "tmc2007_500", "bibtex", "corel5k")
_TIMES = {
    "Contender    ": "{contender}",
    "Train, s": "{train:.2f}",
    "Warm, s": "{train_warm:.2f}",
    "Peak, GiB": "{peak_gib:.2f}",
    "Predict, s": "{predict:.3f}",
    "Warm, s ": "{predict_warm:.3f}",
    "One row, ms": "{row_ms:.2f}",
    "Notes": "{notes}",
}
_QUALITY = {
    "Contender    ": "{contender}",
    "Labels": "{labels}",
    "Objective   ": "{objective:.7g}",
    "Scores off jaxml's by": "{score_difference:.1e}",
    "Hamming": "{hamming_loss:.4f}",
    "Average precision": "{average_precision:.4f}",
    "Micro F1": "{micro_f1:.4f}",
    "Macro F1": "{macro_f1:.4f}",
}
_RIVALS = {"LIBSVM": "libsvm", "intelex": "intelex", "Fastest peer": "fastest"}
# Each time, and the one that stands for it where a long call was not repeated.
MEASURES = {
    "train": ("Training, compilation included", "train"),
    "train_warm": ("Training, warm", "train"),
    "predict": ("Prediction, compilation included", "predict"),
    "predict_warm": ("Prediction, warm", "predict"),
    "row_ms": ("One row, in ms", "row_ms"),
}


def compare(runner: Runner, problem: Problem, budgets: list[str | None]) -> list[dict[str, Any]]:
    """Runs jaxml within each budget, and the chosen peers. Returns the rows of ratios."""
    split = data.load(problem.data)
    rows, labels = split.Y_train.shape
    size = f"{rows} rows, {labels} labels, a float32 matrix of {4 * rows**2 / 2**30:.2f} GiB"
    table, results = Table(f"{problem}: {size}", _TIMES), {}
    ours = {"jaxml" if budget is None else f"jaxml, {budget}": budget for budget in budgets}
    peers = tuple(name for name in runner.options.contenders if name in PEERS)
    for name in [*(ours if "jaxml" in runner.options.contenders else ()), *peers]:
        try:
            results[name] = _run(runner, problem, name, ours.get(name), peers, rows)
            row = results[name].figures | {"notes": notes_of(results[name], split)}
        except Failed as failure:
            row = {"notes": f"no result: {failure}"}
        row = {"problem": str(problem), "contender": name} | row
        table.add(row)
        runner.record.add("times", row)
    _show_quality(runner, problem, split, results)
    ratios = [row for name in ours if name in results for row in _ratios(problem, name, results, peers)]
    for row in ratios:
        runner.record.add("ratios", row)
    return ratios


def summarise(runner: Runner, ratios: list[dict[str, Any]], usual: list[Problem]) -> None:
    """One table for each kind of time. `usual` are the problems of the geometric mean."""
    for measure, (title, _) in MEASURES.items():
        if rows := [row for row in ratios if row["measure"] == measure]:
            columns = {"Problem".ljust(42): "{problem}", "Contender  ": "{contender}", "Time": "{time:.3f}"}
            columns |= {heading: f"{{{key}:.1f}}x" for heading, key in _RIVALS.items()}
            table = Table(f"{title}: how many times faster jaxml is", columns | {"Notes": "{notes}"})
            chosen = [r for r in rows if r["problem"] in map(str, usual) and r["contender"] == "jaxml"]
            if len(chosen) == len(usual):
                shared = [key for key in _RIVALS.values() if all(key in row for row in chosen)]
                mean = {key: statistics.geometric_mean(row[key] for row in chosen) for key in shared}
                rows.append(mean | {"problem": "geometric mean", "notes": ", ".join(LARGE)})
                runner.record.add("ratios", rows[-1] | {"measure": measure})
            for row in rows:
                table.add(row)


def time_of(peer: dict[str, Any], measure: str) -> float | None:
    """A peer's warm time is the better of its two calls."""
    return min((peer[key] for key in (measure, MEASURES[measure][1]) if key in peer), default=None)


def _run(
    runner: Runner, problem: Problem, name: str, budget: str | None, peers: tuple[str, ...], rows: int
) -> Result:
    options = runner.options
    shared = {"touch": runner.touch(rows), "predict": not options.no_predict}
    if name in peers:
        return runner.peer(name, Trial(problem, PEERS[name], **shared), peers)
    trace = options.trace and str(options.trace / problem.set_name)
    settings = {"dtype": options.dtype, "memory_budget": budget}
    return runner.ours(Trial(problem, Jaxml, settings, trace=trace, **shared))


def _show_quality(runner: Runner, problem: Problem, split: data.Split, results: dict[str, Result]) -> None:
    """Everyone who trained all labels is compared on those, and everyone on the labels of a sample."""
    samples = {tuple(result.labels) for result in results.values() if result.figures["sampled"]}
    reference = next((result for name, result in results.items() if name not in PEERS), None)
    table = Table("Quality on the test split", _QUALITY)
    for labels in [None, *map(np.array, samples)]:
        for name, result in results.items():
            if result.figures["sampled"] and (labels is None or not np.array_equal(labels, result.labels)):
                continue
            among = np.isin(result.labels, result.labels if labels is None else labels)
            row = {"problem": str(problem), "contender": name} | metrics_of(result, split, labels)
            row["labels"] = "all" if labels is None else len(labels)
            if result.objectives is not None:
                row["objective"] = result.objectives[among].sum()
            if reference and reference is not result and reference.scores is not None:
                difference = result.scores - reference.scores[:, result.labels]
                row["score_difference"] = np.abs(difference[:, among]).max()
            table.add(row)
            runner.record.add("quality", row)


def _ratios(problem: Problem, name: str, results: dict[str, Result], asked: tuple[str, ...]) -> list[Any]:
    rows, peers = [], {peer: results[peer].figures for peer in asked if peer in results}
    for measure in MEASURES:
        if (time := results[name].figures.get(measure)) is None:
            continue
        row = {"problem": str(problem), "contender": name, "measure": measure, "time": time}
        found = {peer: time_of(figures, measure) for peer, figures in peers.items()}
        times = {peer: seconds for peer, seconds in found.items() if seconds is not None}
        if times:
            fastest = min(times, key=times.__getitem__)
            row |= {peer: seconds / time for peer, seconds in (times | {"fastest": times[fastest]}).items()}
            notes = [f"fastest is {fastest}", *(f"without {peer}" for peer in PEERS if peer not in times)]
            notes += ["labels sampled"] * any(figures["sampled"] for figures in peers.values())
            row["notes"] = "; ".join(notes)
        rows.append(row)
    return rows
