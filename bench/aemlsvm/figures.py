"""What the reduction and DEC gain and lose on one set, at RBF gamma 1/16, C 1 and tol 1e-3."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bench import data
from bench.aemlsvm import paper
from bench.aemlsvm.baselines import RandomControl
from bench.aemlsvm.series import measure_each
from bench.aemlsvm.sheet import TIMES, Sheet
from bench.runs import Run
from bench.svm.ours import Jaxml
from bench.svm.peers import Libsvm
from bench.svm.problem import Problem
from bench.svm.quality import metrics_of
from bench.svm.runner import Runner
from bench.svm.trial import Result, Trial

_KEEP = 0.1
# A synthetic row is a real one plus normal noise of this share of each feature's standard deviation.
_NOISE = 0.1
_WITH_PEAK = TIMES | {"Peak, GiB": "{peak_overall_gib:.2f}"}


class Bench:
    """One set, and the trials on it."""

    def __init__(self, runner: Runner, name: str) -> None:
        self.runner, self.problem = runner, Problem(name)
        self.split, self.keep = data.load(self.problem.data), runner.options.keep or _KEEP
        self.rows = len(self.split.Y_train)

    def trial(self, learner: Any = Jaxml, *, warm: bool = False, **options: Any) -> Trial:
        touch, within = self.runner.touch(self.rows), np.inf if warm else 0
        return Trial(self.problem, learner, options, touch=touch, warm_within=within, in_detail=False)

    def control(self, reduced: Result, *, warm: bool = False) -> Trial:
        return self.trial(RandomControl, warm=warm, sizes=reduced.figures["rows_by_label"].tolist())

    def sheet(self, section: str, title: str, columns: dict[str, str]) -> Sheet:
        return Sheet(self.runner, section, f"{self.problem}: {title}", self.split, columns)


def _on_each_set(measure: Callable[[Runner, Bench], None]) -> Callable[[Run], None]:
    @functools.wraps(measure)
    def part(run: Run) -> None:
        for name in run.sets("mediamill"):
            measure(runner := Runner(run), Bench(runner, name))

    return part


@_on_each_set
def keep(runner: Runner, bench: Bench) -> None:
    """The reduced fit beside the exact one and LIBSVM's, each in a fresh process."""
    rows = {}
    sheet = bench.sheet("keep", "reduction and compilation included", _WITH_PEAK)

    def add(method: str, run: Any, *arguments: Any) -> Result | None:
        if result := sheet.attempt(method, run, *arguments):
            rows[method] = sheet.add(method, result)
        return result

    add("exact", runner.ours, bench.trial())
    setting = paper.setting_of(bench.problem)
    for name, fraction in (f"keep {bench.keep:g}", bench.keep), (f"epsilon {setting.epsilon:g}", None):
        if reduced := add(name, runner.ours, bench.trial(reduction=setting.reduction(fraction))):
            add(f"random, as {name}", runner.ours, bench.control(reduced))
    if "libsvm" in runner.options.methods:
        labels = paper.labels_for(runner, bench.rows)
        trial = Trial(bench.problem, Libsvm, labels=labels, touch=runner.touch(bench.rows))
        add("LIBSVM", runner.peer, "libsvm", trial)
    _against_exact(runner, rows)


def _against_exact(runner: Runner, rows: dict[str, dict[str, Any]]) -> None:
    metrics = {"Hamming": "hamming_loss", "Average precision": "average_precision"}
    metrics["Per label"] = "label_average_precision"
    columns = {
        "Method".ljust(26): "{method}",
        "Against LIBSVM": "{LIBSVM:.1f}x",
        "Against exact": "{exact:.2f}x",
    }
    columns |= {heading: f"{{{key}:+.5f}}" for heading, key in metrics.items()}
    table = runner.run.table(
        "keep-against-exact", "Speed-ups in training, and each metric less the exact model's", columns
    )
    for method, row in rows.items():
        change = {
            rival: rows[rival]["train"] / row["train"] for rival in ("LIBSVM", "exact") if rival in rows
        }
        if "exact" in rows:
            change |= {key: row[key] - rows["exact"][key] for key in metrics.values() if key in row}
        table.add({"method": method} | change)


@_on_each_set
def dec(runner: Runner, bench: Bench) -> None:
    """Each alpha of DEC beside the fit without it, in warm times."""
    alphas = [None, *runner.options.alphas]
    columns = {"Alpha": "{alpha:g}", "Warm, s": "{warm:.2f}", "Extra time": "{extra_time:+.0%}"}
    sheet = bench.sheet("dec", "DEC over alpha", columns | {"Macro F1, times": "{macro_f1_times:.2f}"})
    methods = {"exact": ("exact", None), "aemlsvm": (f"keep {bench.keep:g}", {"keep": bench.keep})}
    for name, reduction in (methods[method] for method in methods if method in runner.options.methods):
        trials = [bench.trial(reduction=reduction, alpha=alpha, warm=alpha is None) for alpha in alphas]
        plain = None
        for alpha, result in zip(alphas, _each(runner, sheet, name, trials), strict=False):
            if plain is None:
                plain = sheet.add(name, result, warm=result.figures["train_warm"])
                continue
            warm, f1 = result.figures["train"], metrics_of(result, bench.split)["macro_f1"]
            gain = f1 / plain["macro_f1"] if plain["macro_f1"] else None
            extra = warm / plain["warm"] - 1
            sheet.add(
                f"{name} with DEC", result, alpha=alpha, warm=warm, extra_time=extra, macro_f1_times=gain
            )


@_on_each_set
def scale(runner: Runner, bench: Bench) -> None:
    """The set itself and a larger synthetic one, with the same number of rows kept for each label."""
    options = runner.options
    title = f"max_rows {options.max_rows} within a budget of 4 GiB, compilation included"
    sheet = bench.sheet("scale", title, _WITH_PEAK | {"Time, times": "{times:.1f}"})
    trial, first = bench.trial(reduction={"max_rows": options.max_rows}, memory_budget="4GiB"), None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "synthetic.npz"
        np.savez(path, **enlarged(bench.split, options.synthetic_rows)._asdict())
        larger = dataclasses.replace(trial, problem=Problem(str(path)))
        for name, each in (f"{bench.rows} rows", trial), (f"{options.synthetic_rows} synthetic rows", larger):
            if result := sheet.attempt(name, runner.ours, each):
                first = result.figures["train"] if each is trial else first
                sheet.add(name, result, times=first and result.figures["train"] / first)


def enlarged(split: data.Split, rows: int) -> data.Split:
    """Synthetic training rows, each drawn around a real one and given its labels. The test rows stay real."""
    X, X_test = (part.toarray() if sparse.issparse(part) else part for part in (split.X_train, split.X_test))
    rng = np.random.default_rng(0)
    sources = rng.permutation(rows) % len(X)
    noise = rng.standard_normal((rows, X.shape[1]), np.float32) * (_NOISE * X.std(axis=0))
    return data.Split(X[sources] + noise, split.Y_train[sources], X_test, split.Y_test)


@_on_each_set
def curve(runner: Runner, bench: Bench) -> None:
    """Quality against warm training time as the kept fraction varies, beside the random control."""
    fractions = runner.options.fractions
    columns = {"Keep": "{keep:g}", "Warm, s": "{train_warm:.2f}", "Rows kept": "{rows:.0f}"}
    sheet = bench.sheet("curve", "quality against time", columns)

    def add(method: str, keeps: list[float], trials: list[Trial]) -> list[Result]:
        results = _each(runner, sheet, method, trials)
        for kept, result in zip(keeps, results, strict=False):
            sheet.add(method, result, keep=kept)
        return results

    reduced = add("AEMLSVM", fractions, [bench.trial(reduction={"keep": f}, warm=True) for f in fractions])
    add("random control", fractions, [bench.control(result, warm=True) for result in reduced])
    add("exact", [1.0], [bench.trial(warm=True)])


def _each(runner: Runner, sheet: Sheet, method: str, trials: list[Trial]) -> list[Result]:
    return sheet.attempt(method, runner.call, measure_each, trials, np.inf) or []
