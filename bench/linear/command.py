"""The linear learner and its label trees, beside PECOS, napkinXC and LinearSVC.

PECOS and napkinXC need an older NumPy, so give them an environment of their own:

    python3.11 -m venv peers
    peers/bin/pip install "numpy<2" "scipy<1.14" scikit-learn napkinxc
    peers/bin/pip install --no-deps libpecos
    python -m bench linear --peers peers/bin/python
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

from bench import data
from bench.linear import contenders
from bench.runs import Row, Run, positive, skip

_MODULES = {"PECOS": "pecos.xmc", "napkinXC": "napkinxc.models"}
_RANKING = {"Set".ljust(8): "{set}", "Contender".ljust(34): "{contender}", "Training, s": "{train:.1f}"}
_RANKING |= {"Peak, GiB": "{gib:.1f}"}
_RANKING |= {f"P@{k}, %": f"{{p{k}:.1f}}" for k in (1, 3, 5)}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON", help="one that has the peers")
    parser.add_argument("--rows", type=positive, default=10**6, help="of the made-up set")


@contextlib.contextmanager
def _saved(split: data.Split) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        contenders.save(split, folder)
        del split
        yield folder


def _peer(run: Run, name: str, folder: str) -> dict[str, Callable[..., Row]]:
    if subprocess.run([run.options.peers, "-c", f"import {_MODULES[name]}"], capture_output=True).returncode:
        skip(name, "pass --peers with a Python that has it. --help says how to make one.")
        return {}
    return {name: partial(contenders.peer, folder, name, run.options.peers)}


def _show(run: Run, key: str, title: str, name: str, results: dict[str, Row]) -> None:
    table = run.table(key, title, _RANKING)
    for contender, row in results.items():
        table.add({"set": name, "contender": contender} | row)


def trees(run: Run) -> None:
    """Label trees on the TF-IDF of a set's words, and fit on its raw texts. napkinXC runs once."""
    for name in run.sets("tibsid"):
        with _saved(data.load(name, pairs=False, sparse_labels=True)) as folder:
            ours = {"`linear.train`": partial(run.fresh, contenders.tree, folder)}
            ours["`fit`, from the texts and label names"] = partial(run.fresh, contenders.fit, name)
            results = run.in_turns(ours | _peer(run, "PECOS", folder))
            results |= {peer: work() for peer, work in _peer(run, "napkinXC", folder).items()}
        _show(run, "trees", "Label trees", name, results)


def prediction(run: Run) -> None:
    """The best five labels of every test row. Each model is trained once, and predicts --repeats times."""
    for name in run.sets("tibsid"):
        table = run.table(
            "prediction", "Prediction", {"Contender".ljust(14): "{contender}", "Seconds": "{predict:.1f}"}
        )
        with _saved(data.load(name, pairs=False, sparse_labels=True)) as folder:
            ours = {"`linear.train`": partial(run.fresh, contenders.tree, folder)}
            for contender, work in (ours | _peer(run, "PECOS", folder)).items():
                table.add({"contender": contender} | work(predictions=run.options.repeats))


def scale(run: Run) -> None:
    """All rows against a tenth of them. PECOS runs once, for its precision."""
    for name in run.sets("yso"):
        with _saved(data.load(name, pairs=False, sparse_labels=True)) as folder:
            shares = {"`linear.train`": 1, "the same on a tenth of the rows": 10}
            results = run.in_turns(
                {k: partial(run.fresh, contenders.tree, folder, n) for k, n in shares.items()}
            )
            results |= {peer: work() for peer, work in _peer(run, "PECOS", folder).items()}
        _show(run, "scale", "Time against rows", name, results)


def made_up(run: Run) -> None:
    """A million made-up rows, with half as many words and labels."""
    with _saved(contenders.made_up(run.options.rows, run.options.rows // 2)) as folder:
        results = run.in_turns({"`linear.train`": partial(run.fresh, contenders.tree, folder)})
    _show(run, "made-up", f"{run.options.rows:,} made-up rows", "made-up", results)


def flat(run: Run) -> None:
    """One-vs-rest on words and word pairs, beside LinearSVC on all cores."""
    columns = {"Set": "{set}", "Contender".ljust(14): "{contender}", "Training, s": "{train:.1f}"}
    for name in run.sets("debtags"):
        table = run.table("flat", "One-vs-rest", columns | {"Micro F1": "{f1:.4f}"})
        with _saved(data.load(name, sparse_labels=True)) as folder:
            both = {"`linear.train`": False, "LinearSVC": True}
            results = run.in_turns(
                {k: partial(run.fresh, contenders.flat, folder, v) for k, v in both.items()}
            )
        for contender, row in results.items():
            table.add({"set": name, "contender": contender} | row)


def streams(run: Run) -> None:
    """Online logistic regression beside the ELM, test-then-train."""
    columns = {"Set".ljust(11): "{set}", "Learner": "`{learner}`", "Micro F1": "{f1:.3f}"}
    names = run.sets("rcv1subset1", "bibtex")
    table = run.table("streams", "Test-then-train", columns | {"Rows a second": "{rate:,.0f}"})
    for name in names:
        results = run.in_turns({k: partial(run.fresh, contenders.stream, name, k) for k in ("linear", "elm")})
        for learner, row in results.items():
            table.add({"set": name, "learner": learner} | row)


PARTS = {part.__name__: part for part in (trees, prediction, scale, made_up, flat, streams)}
