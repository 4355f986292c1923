"""jaxml.fit on raw training splits, scored on the test splits. Each run has a fresh process."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bench import data, processes
from bench.quality import contenders, mixed_tables, sets
from bench.runs import Row, Run, installed, medians, skip

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
PEERS = {
    "svm.tune": contenders.tune,
    "SVC grid": contenders.svc_grid,
    "LinearSVC": contenders.linear_svc,
    "LightGBM": contenders.lightgbm,
    "LibMultiLabel": contenders.libmultilabel,
}
_SET, _SECONDS = {"Set".ljust(11): "{set}"}, {"Seconds": "{seconds:.1f}"}
_F1 = {"Micro F1": "{micro_f1:.3f}", "Its estimate": "{estimate:.3f}"}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--limits", nargs="+", type=float, default=[10, 3, 0], help="seconds for the curve; 0 for no limit")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="of the curve")
    add("--libmultilabel", metavar="PYTHON", help="an interpreter that can import LibMultiLabel")
    add("--timeout", type=float, default=600, help="seconds after which a peer is stopped")


def _fit(run: Run, name: str, **options: Any) -> Row:
    """Each fit is made once, whichever parts ask for it."""
    if (key := repr((name, options))) not in run.done:
        rows = [run.fresh(contenders.fit, name, options) for _ in range(run.options.repeats)]
        run.done[key] = {"set": name, "contender": "fit", **options, **medians(rows)}
    return run.done[key]


def _with_mean(
    run: Run, key: str, title: str, columns: dict[str, str], measure: Callable[[str], Row]
) -> None:
    names, table = run.sets(*data.NINE), run.table(key, title, _SET | columns)
    if len(rows := [table.add(measure(name)) for name in names]) > 1:
        numbers = [key for key, value in rows[0].items() if isinstance(value, float)]
        table.add({"set": "mean"} | {key: np.mean([row[key] for row in rows]) for key in numbers})


def matrices(run: Run) -> None:
    """Nine benchmark matrices with no time limit, by default and with keep_rows=True."""
    columns = _F1 | {"Log loss": "{log_loss:.4f}"} | _SECONDS
    columns |= {"Micro F1 with `keep_rows`": "{kept_f1:.3f}", "Its seconds": "{kept_seconds:.1f}"}

    def measure(name: str) -> Row:
        kept = _fit(run, name, keep_rows=True)
        return _fit(run, name) | {"kept_f1": kept["micro_f1"], "kept_seconds": kept["seconds"]}

    _with_mean(run, "matrices", "fit with no limit", columns, measure)


def metrics(run: Run) -> None:
    """The same sets, fitted for each other metric."""
    names = {"Macro F1": "macro_f1", "Example F1": "example_f1", "Exact match": "exact_match"}

    def measure(name: str) -> Row:
        return {"set": name} | {metric: _fit(run, name, metric=metric)[metric] for metric in names.values()}

    _with_mean(run, "metrics", "fit for each metric", {k: f"{{{v}:.3f}}" for k, v in names.items()}, measure)


def shuffled(run: Run) -> None:
    """With the rows of Y shuffled, the estimate should be no better than guessing."""
    columns = {"Estimate": "{estimate:.3f}", "Guessing by frequency": "{guessing:.3f}"}
    _with_mean(
        run,
        "shuffled",
        "fit on noise",
        columns,
        lambda n: {"set": n} | run.fresh(contenders.fit, n, {}, True),
    )


def tables(run: Run) -> None:
    """Raw files of mixed columns, against LightGBM on columns that were typed for it."""
    columns = {"Log loss": "{log_loss:.4f}", "LightGBM's": "{peer_loss:.4f}"} | _F1 | _SECONDS
    names = run.sets(*sets.TABLES)
    table = run.table("tables", "Tables", _SET | columns | {"LightGBM's seconds": "{peer_seconds:.1f}"})
    for name in names:
        if name not in sets.TABLES:
            skip(name, f"this part takes {', '.join(sets.TABLES)}.")
            continue
        both = {work.__name__: work for work in (mixed_tables.fit, mixed_tables.lightgbm)}
        ours, peer = run.in_turns({k: lambda w=w, n=name: run.fresh(w, n) for k, w in both.items()}).values()
        table.add({"set": name, "peer_loss": peer["log_loss"], "peer_seconds": peer["seconds"]} | ours)


def large(run: Run) -> None:
    """Larger matrices and raw texts, with no limit."""
    _cases(run, "large", "fit with no limit", ("mediamill", "goemotions", "debtags"))


def embeddings(run: Run) -> None:
    """With sentence embeddings as a base model."""
    if installed("tokenizers"):
        _cases(run, "embeddings", "fit with an embedder", ["goemotions"], embedder=EMBEDDER)


def limit(run: Run) -> None:
    """Whether the first of --limits holds on every set."""
    seconds = run.options.limits[0]
    _cases(run, "limit", f"fit with time_limit={seconds:g}", sets.ALL, time_limit=seconds)


def memory(run: Run) -> None:
    """What a budget of 1 GiB adds to the process, which should be under 1.3 GiB."""
    _cases(run, "memory", "fit in 1 GiB", ("corel5k", "mediamill", "goemotions"), memory_budget="1GiB")


def large_table(run: Run) -> None:
    """Whether a limit of 30 s holds on a CSV file of 500,000 rows and 20 mixed columns."""
    table = run.table("large-table", "A large file with time_limit=30", _F1 | _SECONDS)
    table.add(run.fresh(mixed_tables.large, "made-up", 500_000, 30))


def curve(run: Run) -> None:
    """Micro F1 against time at several limits, beside peers."""
    columns = {"Contender".ljust(14): "{contender}", "Limit": "{time_limit:g}", "Micro F1": "{micro_f1:.4f}"}
    names = run.sets("scene", "enron", "goemotions")
    table = run.table("curve", "Test micro F1 against time", _SET | columns | _SECONDS | {"Note": "{note}"})
    peers = {peer: () for peer in run.options.peers if peer != "LibMultiLabel"}
    if run.options.libmultilabel:
        peers["LibMultiLabel"] = (run.options.libmultilabel,)
    elif "LibMultiLabel" in run.options.peers:
        skip("LibMultiLabel", "pass --libmultilabel with a Python that has it.")
    for name in names:
        for seconds in run.options.limits:
            table.add(_fit(run, name, **({"time_limit": seconds} if seconds else {})))
        for peer, more in peers.items():
            if name in sets.TEXTS and peer not in (
                "LinearSVC",
                "LibMultiLabel",
            ):  # the others would take hours
                continue
            try:
                row = run.fresh(PEERS[peer], name, *more, timeout=run.options.timeout)
            except processes.Failed as failure:
                row = {"note": str(failure)}
            table.add({"set": name, "contender": peer} | row)


def _cases(run: Run, key: str, title: str, usual: Sequence[str], **options: Any) -> None:
    names = run.sets(*usual)
    table = run.table(key, title, _SET | _F1 | _SECONDS | {"GiB added": "{added_gib:.1f}"})
    for name in names:
        table.add(_fit(run, name, **options))


_ALL = (matrices, metrics, tables, large, curve, embeddings, limit, memory, large_table, shuffled)
PARTS = {part.__name__: part for part in _ALL}
USUAL = ["matrices", "tables", "large"]
