"""python -m bench.review [doubts] [precision] [explain] [hierarchy]

Doubts: 5% of the training positives are removed, or as many false tags added, and the first 100 of that
kind are checked. cleanlab, if it is installed, ranks the same held-out probabilities label by label.
"""

import importlib.util
import time
import warnings
from collections.abc import Iterator

import click
import numpy as np

import jaxml
from bench import data
from bench.quality import sets
from bench.tables import Record, Table
from jaxml import datasets, review
from jaxml.datasets.parents import pairs_in

Figures = Iterator[tuple[str, float, str]]
_SETS, _TOP, _EXPLAINED = ("rcv1subset1", "eukaryotego"), 100, 500


def doubts() -> Figures:
    for name in _SETS:
        X, Y, _, _ = data.load(name)
        for given, kind, target in (0, "removed", "at least 75"), (1, "added", ""):
            spoilt, cells = Y.copy(), np.flatnonzero(given != Y)
            spoilt.flat[np.random.default_rng(0).choice(cells, round(0.05 * Y.sum()), replace=False)] = given
            model = jaxml.fit(X, spoilt)
            top = review.doubts(model, spoilt).query(f"given == {given}").head(_TOP)
            yield (
                f"{name}: {kind} tags in the top {_TOP}",
                (Y[top["row"], top["label"].astype(int)] != given).sum(),
                target,
            )
            if importlib.util.find_spec("cleanlab"):
                from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class

                lists = [np.flatnonzero(row).tolist() for row in spoilt]
                order = np.argsort(get_label_quality_scores_per_class(lists, model.held_out), axis=None)
                yield "  cleanlab, in its one ranking", (spoilt != Y).flat[order[:_TOP]].sum(), ""
                order = order[spoilt.flat[order] == given]
                yield "  cleanlab, among cells of that kind", (spoilt != Y).flat[order[:_TOP]].sum(), ""


def precision() -> Figures:
    for name in _SETS:
        X, Y, X_test, Y_test = data.load(name)
        given = jaxml.predict(jaxml.with_target(jaxml.fit(X, Y), precision=0.9), X_test)
        yield f"{name}: test precision, asked for 0.9", Y_test[given > 0].mean(), "at least 0.89"
        yield f"{name}: test recall", given[Y_test > 0].mean(), "at least 0.5"


def explain() -> Figures:
    """Words are deleted here by splitting at spaces, and not in the way that `explain` does it."""
    raw, rng, wins, seconds = sets.load("goemotions"), np.random.default_rng(0), [], []
    model = jaxml.fit(raw.X, raw.Y)
    texts = raw.X_test["text"].to_numpy()[jaxml.predict(model, raw.X_test).any(axis=1)]
    for text in rng.choice(texts, _EXPLAINED, replace=False):
        label, started = int(jaxml.predict_proba(model, text).argmax()), time.perf_counter()
        first = review.explain(model, text, label).features["name"][0]
        seconds.append(time.perf_counter() - started)
        words = text.split()
        if others := [word for word in words if first.casefold() not in word.casefold()]:
            other = rng.choice(others)
            lacking = (
                " ".join(word for word in words if word in others),
                " ".join(w for w in words if w != other),
            )
            without_first, without_other = jaxml.predict_proba(model, list(lacking))[:, label]
            wins.append(without_first < without_other)
    yield f"goemotions: the first word matters more, of {len(wins)} rows", np.mean(wins), "at least 0.9"
    yield "median seconds for an explanation", np.median(seconds), ""
    yield "most seconds, compiling included", max(seconds), "under 1"


def hierarchy() -> Figures:
    folder = data.SHARED / "files" / "mulan"
    rows, xml = datasets.read(folder / "hierarchical-train.arff"), folder / "hierarchical.xml"
    trained, new = rows.take(np.arange(len(rows)) % 3 > 0), rows.take(slice(None, None, 3))
    child, parent = np.array([[rows.label_names.index(name) for name in pair] for pair in pairs_in(xml)]).T
    for links in None, xml:
        model = jaxml.fit(trained, hierarchy=links, metric="macro_f1")
        answers = (
            jaxml.predict(model, new.X),
            jaxml.predict(model, new.X, top_k=20),
            jaxml.predict_proba(model, new.X),
        )
        broken = sum((cells[:, child] > cells[:, parent]).sum() for cells in answers)
        yield (
            f"children above their parents, {'with' if links else 'without'} it",
            broken,
            "0" if links else "",
        )


PARTS = {part.__name__: part for part in (doubts, precision, explain, hierarchy)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    record = Record("review")
    table = Table("Review", {"figure": "{figure:52}", "value": "{value:<8.4g}", "target": "{target}"})
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for part in parts or PARTS:
            for figure, value, target in PARTS[part]():
                table.add(line := {"figure": figure, "value": float(value), "target": target})
                record.add("figures", line)


if __name__ == "__main__":
    main()
