"""Each part prints its figures beside their targets."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench import processes
from bench.quality import contenders, mixed_tables, sets
from bench.quality.contenders import Row
from bench.tables import Record, Table

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
PEERS = ("svm.tune", "SVC grid", "LinearSVC", "LightGBM", "LibMultiLabel")
_TIMES = {"seconds": "{seconds:.1f}", "CPU seconds": "{cpu_seconds:.1f}"}
_SET_TARGETS = {
    "exact_match": {"yeast": 0.26, "scene": 0.73, "enron": 0.175},
    "example_f1": {"yeast": 0.675, "scene": 0.80, "enron": 0.62},
}
# A set, the options of fit, and the least value of its metric.
_LARGE = (
    ("mediamill", {}, 0.612),
    ("mediamill", {"time_limit": 10}, 0.605),
    ("goemotions", {}, 0.59),
    ("goemotions", {"metric": "macro_f1"}, 0.495),
    ("debtags", {}, 0.70),
)
# Each table's highest test log loss.
_TABLE_TARGETS = {"thyroid": 0.0270, "drugs": 0.318, "airbnb": 0.412, "diabetes": 0.2335}
_EMBEDDED = (
    ("goemotions", {"embedder": EMBEDDER}, 0.595),
    ("goemotions", {"embedder": EMBEDDER, "metric": "macro_f1"}, 0.50),
)


@dataclass
class Bench:
    record: Record
    only: Sequence[str]
    limits: Sequence[float]
    peers: Sequence[str]
    release: str | None
    libmultilabel: str | None
    timeout: float
    _done: dict[str, Row] = field(default_factory=dict)

    def nine(self) -> None:
        """Micro F1, the estimate and the log loss."""
        columns = {"set": "{set:11}", "micro F1": "{micro_f1:.4f}", "estimate": "{estimate:.4f}"}
        table = Table(
            "fit with no limit", columns | {"log loss": "{log_loss:.4f}", "members": "{members}"} | _TIMES
        )
        rows = [self._shown(table, self._fit(name)) for name in self._among(sets.NINE)]
        error = np.mean([abs(row["estimate"] - row["micro_f1"]) for row in rows])
        self._verdict(rows, "mean micro F1", _mean(rows, "micro_f1"), at_least=0.675)
        self._verdict(rows, "mean distance of the estimate from it", error, at_most=0.02)

    def keep_rows(self) -> None:
        table = Table("fit with keep_rows=True", {"set": "{set:11}", "micro F1": "{micro_f1:.4f}"} | _TIMES)
        rows = [self._shown(table, self._fit(name, keep_rows=True)) for name in self._among(sets.NINE)]
        self._verdict(rows, "mean micro F1", _mean(rows, "micro_f1"), at_least=0.681)

    def tables(self) -> None:
        """Tables of mixed columns, against LightGBM on columns that were typed for it."""
        columns = {"set": "{set:9}", "contender": "{contender:9}", "log loss": "{log_loss:.4f}"}
        columns |= {"micro F1": "{micro_f1:.4f}", "estimate": "{estimate:.4f}", "seconds": "{seconds:.1f}"}
        table, ours, theirs = Table("Tables, from the raw file", columns), [], []
        for name in self._among(list(sets.TABLES)):
            ours.append(self._shown(table, self._run("fit", mixed_tables.fit, name)))
            theirs.append(self._shown(table, self._run("LightGBM", mixed_tables.lightgbm, name)))
        for row in ours:
            self._verdict(
                None, f"log loss on {row['set']}", row["log_loss"], at_most=_TABLE_TARGETS[row["set"]]
            )
        ratio = _mean(ours, "seconds") / _mean(theirs, "seconds")
        self._verdict(None, "fit's time over LightGBM's", ratio, at_most=3)

    def large_table(self) -> None:
        """Whether a time limit holds when reading alone takes much of it."""
        columns = {"set": "{set:9}", "micro F1": "{micro_f1:.4f}", "seconds": "{seconds:.1f}"}
        table = Table("A CSV file of 500,000 rows and 20 mixed columns, with time_limit=30", columns)
        row = self._shown(table, self._run("fit", mixed_tables.large, "made-up", 500_000, 30))
        self._verdict(None, "seconds", row["seconds"], at_most=36)

    def tune(self) -> None:
        """The nine sets' time and log loss against svm.tune's."""
        columns = {"set": "{set:11}", "micro F1": "{micro_f1:.4f}", "log loss": "{log_loss:.4f}"}
        table, names = (
            Table(f"svm.tune of {self.release or 'this checkout'}", columns | _TIMES),
            self._among(sets.NINE),
        )
        theirs = [self._shown(table, self._peer("svm.tune", name)) for name in names]
        ours = [self._fit(name) for name in names]
        self._verdict(ours, "fit's mean log loss", _mean(ours, "log_loss"), at_most=_mean(theirs, "log_loss"))
        seconds = [len(names) * _mean(rows, "seconds") for rows in (ours, theirs)]
        self._verdict(ours, "fit's seconds in all", seconds[0], at_most=seconds[1])

    def macro(self) -> None:
        table = Table("fit for macro F1", {"set": "{set:11}", "macro F1": "{macro_f1:.4f}"} | _TIMES)
        rows = [self._shown(table, self._fit(name, metric="macro_f1")) for name in self._among(sets.NINE)]
        self._verdict(rows, "mean macro F1", _mean(rows, "macro_f1"), at_least=0.505)

    def rows(self) -> None:
        """Exact match and example F1."""
        cases = [
            (n, {"metric": m}, least) for m, targets in _SET_TARGETS.items() for n, least in targets.items()
        ]
        self._cases("fit for the metrics of whole rows", cases)

    def large(self) -> None:
        self._cases("fit on the large sets; one text is to take under 10 ms", _LARGE)

    def embeddings(self) -> None:
        self._cases("fit with embeddings", _EMBEDDED)

    def linear(self) -> None:
        """On debtags, LinearSVC's quality in no more than the time of its one fit."""
        columns = {"contender": "{contender:12}", "micro F1": "{micro_f1:.4f}", "seconds": "{seconds:.1f}"}
        table = Table("debtags against LinearSVC", columns | {"without its search": "{one_fit_seconds:.1f}"})
        theirs = self._shown(table, self._peer("LinearSVC", "debtags"))
        ours = self._shown(table, self._fit("debtags", time_limit=round(0.95 * theirs["one_fit_seconds"], 1)))
        self._verdict(None, "fit's micro F1", ours["micro_f1"], at_least=theirs["micro_f1"])
        self._verdict(None, "fit's seconds", ours["seconds"], at_most=theirs["one_fit_seconds"])

    def shuffled(self) -> None:
        columns = {"set": "{set:11}", "estimate": "{estimate:.4f}", "guessing by frequency": "{guessing:.4f}"}
        table = Table("fit with the rows of Y shuffled", columns)
        rows = [
            self._shown(table, self._run("shuffled", contenders.fit, n, {}, True))
            for n in self._among(sets.NINE)
        ]
        self._verdict(rows, "mean estimate", _mean(rows, "estimate"), at_most=_mean(rows, "guessing"))

    def overrun(self) -> None:
        """The first of the limits, on every set."""
        limit, columns = self.limits[0], {"set": "{set:11}", "micro F1": "{micro_f1:.4f}"}
        table = Table(f"fit with time_limit={limit:g}", columns | _TIMES | {"GiB added": "{added_gib:.2f}"})
        rows = [self._shown(table, self._fit(name, time_limit=limit)) for name in self._among(sets.ALL)]
        self._verdict(None, "longest time", max(row["seconds"] for row in rows), at_most=1.15 * limit)

    def memory(self) -> None:
        columns = {"set": "{set:11}", "micro F1": "{micro_f1:.4f}", "GiB added": "{added_gib:.2f}"}
        table = Table("fit with a budget of 1 GiB", columns | _TIMES)
        names = self.only or ("corel5k", "mediamill", "goemotions")
        rows = [self._shown(table, self._fit(name, memory_budget="1GiB")) for name in names]
        self._verdict(
            None, "most GiB added to the process", max(row["added_gib"] for row in rows), at_most=1.3
        )

    def curve(self) -> None:
        """What the plot shows."""
        columns = {"set": "{set:11}", "contender": "{contender:14}", "limit": "{time_limit:g}"}
        figures = {"micro F1": "{micro_f1:.4f}", "seconds": "{seconds:.1f}", "note": "{note}"}
        table = Table("Test micro F1 against time", columns | figures)
        for name in self.only or ("scene", "enron", "mediamill", "goemotions"):
            for row in self._points(name):
                table.add(row)

    def _points(self, name: str) -> Iterator[Row]:
        for limit in self.limits:
            yield self._fit(name, **({"time_limit": limit} if limit else {}))
        for peer in self.peers:
            try:
                yield self._peer(peer, name)
            except processes.Failed as failure:
                self.record.add("runs", row := {"set": name, "contender": peer, "note": str(failure)})
                yield row

    def _cases(self, title: str, cases: Sequence[tuple[str, dict[str, Any], float]]) -> None:
        columns = {
            "set": "{set:11}",
            "metric": "{metric:11}",
            "limit": "{time_limit:g}",
            "test": "{value:.4f}",
        }
        columns |= {"target": "{target:g}", "met": "{met}", "estimate": "{estimate:.4f}"}
        table = Table(title, columns | _TIMES | {"ms for one row": "{latency_ms:.1f}"})
        for name, options, least in cases:
            if name in (self.only or [name]):
                row = {"metric": "micro_f1"} | self._fit(name, **options)
                value = row[row["metric"]]
                table.add(row | {"value": value, "target": least, "met": "yes" if value >= least else "NO"})

    def _among(self, names: Sequence[str]) -> list[str]:
        return list(self.only or names)

    def _fit(self, name: str, **options: Any) -> Row:
        return self._run("fit", contenders.fit, name, options, notes=options)

    def _peer(self, peer: str, name: str) -> Row:
        if peer == "LibMultiLabel" and self.libmultilabel is None:
            raise processes.Failed("skipped: pass --libmultilabel PYTHON")
        calls: dict[str, tuple[Any, ...]] = {
            "svm.tune": (contenders.tune, name, self.release),
            "SVC grid": (contenders.svc_grid, name),
            "LinearSVC": (contenders.linear_svc, name),
            "LightGBM": (contenders.lightgbm, name),
            "LibMultiLabel": (contenders.libmultilabel, name, self.libmultilabel),
        }
        return self._run(peer, *calls[peer], timeout=self.timeout)

    def _run(
        self,
        contender: str,
        work: Callable[..., Row],
        name: str,
        *arguments: Any,
        notes: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Row:
        """Each run is made once, whichever parts ask for it."""
        if (key := repr((contender, name, arguments))) not in self._done:
            environment = processes.unrestrained(os.environ)
            row = processes.in_fresh_process(work, name, *arguments, environment=environment, timeout=timeout)
            self._done[key] = {"set": name, "contender": contender, **(notes or {}), **row}
            self.record.add("runs", self._done[key])
        return self._done[key]

    def _shown(self, table: Table, row: Row) -> Row:
        table.add(row)
        return row

    def _verdict(
        self,
        rows: Sequence[Row] | None,
        figure: str,
        value: float,
        at_least: float = -np.inf,
        at_most: float = np.inf,
    ) -> None:
        """`rows` are those of a figure whose target is for the nine sets together."""
        target = f"at least {at_least:.4g}" if at_least > -np.inf else f"at most {at_most:.4g}"
        verdict = "met" if at_least <= value <= at_most else "NOT MET"
        if rows is not None and sorted(row["set"] for row in rows) != sorted(sets.NINE):
            verdict = "for the nine sets together"
        print(f"{figure}: {value:.4g} (target {target}: {verdict})", flush=True)
        self.record.add("targets", {"figure": figure, "value": value, "target": target, "verdict": verdict})


def _mean(rows: Sequence[Row], key: str) -> float:
    return float(np.mean([row[key] for row in rows]))
