"""Doubtful labels, precision targets and explanations, with a model of fit.

Doubts: 5% of the training positives are removed, or as many false tags added, and the first 100 of that
kind are checked. cleanlab, if it is installed, ranks the same held-out probabilities label by label.
"""

import time
from collections.abc import Iterator

import numpy as np

import jaxml
from bench import data
from bench.runs import Figure, Run, installed
from jaxml import review

_SETS, _TOP, _EXPLAINED = ("rcv1subset1", "eukaryotego"), 100, 500


def doubts(run: Run) -> None:
    """How many of the first 100 doubts are labels that were changed on purpose."""
    columns = {"Set".ljust(11): "{set}", "Tags were": "{kind}", "`review.doubts`": "{ours}"}
    has_peer, names = installed("cleanlab"), run.sets(*_SETS)
    table = run.table("doubts", f"Found among the first {_TOP}", columns | {"cleanlab": "{cleanlab}"})
    for name in names:
        X, Y, _, _ = data.load(name)
        for given, kind in enumerate(("removed", "added")):
            spoilt, cells = Y.copy(), np.flatnonzero(given != Y)
            spoilt.flat[np.random.default_rng(0).choice(cells, round(0.05 * Y.sum()), replace=False)] = given
            model = jaxml.fit(X, spoilt)
            top = review.doubts(model, spoilt).query(f"given == {given}").head(_TOP)
            row = {
                "set": name,
                "kind": kind,
                "ours": (Y[top["row"], top["label"].astype(int)] != given).sum(),
            }
            if has_peer:
                from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class

                lists = [np.flatnonzero(labels).tolist() for labels in spoilt]
                order = np.argsort(get_label_quality_scores_per_class(lists, model.held_out), axis=None)
                row["cleanlab"] = (spoilt != Y).flat[order[spoilt.flat[order] == given][:_TOP]].sum()
            table.add(row)


def precision(run: Run) -> None:
    """The test precision and recall of a model that was asked for a precision of 0.9."""
    columns = {"Set".ljust(11): "{set}", "Test precision": "{precision:.3f}", "Test recall": "{recall:.3f}"}
    names, table = run.sets(*_SETS), run.table("precision", "with_target(precision=0.9)", columns)
    for name in names:
        X, Y, X_test, Y_test = data.load(name)
        found = jaxml.predict(jaxml.with_target(jaxml.fit(X, Y), precision=0.9), X_test)
        table.add({"set": name, "precision": Y_test[found > 0].mean(), "recall": found[Y_test > 0].mean()})


def explain(run: Run) -> None:
    """Whether deleting the word that explain ranks first matters more than deleting another."""
    for name in run.sets("goemotions"):
        run.figures("explain", f"Explanations on {name}", _explained(name))


def _explained(name: str) -> Iterator[Figure]:
    """Words are deleted here by splitting at spaces, and not in the way that `explain` does it."""
    (train, test), rng, wins, seconds = data.fetched(name), np.random.default_rng(0), [], []
    model = jaxml.fit(train)
    texts = test.X["text"].to_numpy()[jaxml.predict(model, test).any(axis=1)]
    for text in rng.choice(texts, _EXPLAINED, replace=False):
        label, started = int(jaxml.predict_proba(model, text).argmax()), time.perf_counter()
        first = review.explain(model, text, label).features["name"][0]
        seconds.append(time.perf_counter() - started)
        words = text.split()
        if others := [word for word in words if first.casefold() not in word.casefold()]:
            other = rng.choice(others)
            lacking = " ".join(w for w in words if w in others), " ".join(w for w in words if w != other)
            without_first, without_other = jaxml.predict_proba(model, list(lacking))[:, label]
            wins.append(without_first < without_other)
    what = (
        f"The share of {len(wins)} {name} texts where deleting the first word matters more than a random one"
    )
    yield Figure(what, np.mean(wins), "at least 0.9")
    yield Figure("Milliseconds for an explanation", 1e3 * np.median(seconds))


PARTS = {part.__name__: part for part in (doubts, precision, explain)}
