"""jaxml and the peers on one problem: a row each, their quality, and the ratios of their times."""

import numpy as np

from bench import data
from bench.processes import Failed
from bench.runs import Row, Run
from bench.svm.ours import Jaxml
from bench.svm.peers import PEERS
from bench.svm.problem import Problem
from bench.svm.quality import metrics_of, notes_of
from bench.svm.runner import Runner
from bench.svm.trial import Result, Trial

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
_PEER_NAMES = {"libsvm": "LIBSVM", "intelex": "intelex", "precomputed": "LIBSVM, precomputed"}
_MEASURES = ("train", "predict", "row_ms")


def compare(runner: Runner, problem: Problem) -> list[Row]:
    """Runs the chosen contenders. Returns a row for each of jaxml's budgets, with the peers' times beside."""
    split, options = data.load(problem.data), runner.options
    rows, labels = split.Y_train.shape
    size = f"{rows} rows, {labels} labels, a float32 matrix of {4 * rows**2 / 2**30:.2f} GiB"
    table, results = runner.run.table("times", f"{problem}: {size}", _TIMES), {}
    ours = {"jaxml": None} | ({"jaxml, in a budget": options.memory_budget} if options.memory_budget else {})
    peers = tuple(name for name in options.contenders if name in PEERS)
    for name in [*(ours if "jaxml" in options.contenders else ()), *peers]:
        try:
            results[name] = _run(runner, problem, name, ours.get(name), peers, rows)
            row = results[name].figures | {"notes": notes_of(results[name], split)}
        except Failed as failure:
            row = {"notes": f"no result: {failure}"}
        table.add({"problem": str(problem), "contender": name} | row)
    _show_quality(runner, problem, split, results)
    return [
        {"set": problem.set_name + (f" in {budget}" if budget else ""), "size": f"{rows:,} x {labels}"}
        | {"C": problem.C, "gamma": problem.gamma_text}
        | _beside(results[name].figures, {peer: results[peer].figures for peer in peers if peer in results})
        for name, budget in ours.items()
        if name in results
    ]


def summarise(run: Run, part: str, rows: list[Row]) -> None:
    def peers(measure: str) -> dict[str, str]:
        return {
            heading: f"{{{peer}_mark}}{{{peer}_{measure}:,.3g}} ({{{peer}_{measure}_ratio:.1f}}x)"
            for peer, heading in _PEER_NAMES.items()
        }

    columns = {"Set".ljust(20): "{set}", "Rows x labels": "{size}", "C, gamma": "{C:g}, {gamma}"}
    columns |= {"jaxml": "{train:.3g}", "Warm": "{train_warm:.3g}", "Peak, GiB": "{peak_gib:.2f}"}
    tables = {part: ("Seconds to train, and how many times as fast jaxml is", columns | peers("train"))}
    for measure, title in {
        "predict": "Seconds for the test split",
        "row_ms": "Milliseconds for a row",
    }.items():
        tables[f"{part}-{measure}"] = (
            title,
            {"Set".ljust(20): "{set}", "jaxml": f"{{{measure}:.3g}}"} | peers(measure),
        )
    for key, (title, columns) in tables.items():
        table = run.table(key, title, columns)
        for row in rows:
            table.add(row)


def _beside(ours: Row, peers: dict[str, Row]) -> Row:
    """A peer compiles nothing, so its time is the better of its two calls."""
    row = {key: ours[key] for key in (*_MEASURES, "train_warm", "peak_gib") if key in ours}
    for peer, figures in peers.items():
        row[f"{peer}_mark"] = "~" * figures["sampled"]
        for measure in filter(row.__contains__, _MEASURES):
            row[f"{peer}_{measure}"] = time = min(figures[measure], figures.get(f"{measure}_warm", np.inf))
            row[f"{peer}_{measure}_ratio"] = time / ours[measure]
    return row


def _run(
    runner: Runner, problem: Problem, name: str, budget: str | None, peers: tuple[str, ...], rows: int
) -> Result:
    options = runner.options
    shared = {"touch": runner.touch(rows), "predict": not options.no_predict}
    if name in peers:
        return runner.peer(name, Trial(problem, PEERS[name], **shared), peers)
    return runner.ours(Trial(problem, Jaxml, {"dtype": options.dtype, "memory_budget": budget}, **shared))


def _show_quality(runner: Runner, problem: Problem, split: data.Split, results: dict[str, Result]) -> None:
    """Everyone who trained all labels is compared on those, and everyone on the labels of a sample."""
    samples = {tuple(result.labels) for result in results.values() if result.figures["sampled"]}
    reference = next((result for name, result in results.items() if name not in PEERS), None)
    table = runner.run.table("quality", "Quality on the test split", _QUALITY)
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
