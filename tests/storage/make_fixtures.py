"""Writes a small synthetic model of each kind, with inputs and expected outputs, for the current format.

    python tests/storage/make_fixtures.py

Run it when the format's version goes up. It never replaces a fixture: each stands for files that users have.
"""

import contextlib
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import jax.numpy as jnp
import numpy as np
from scipy import sparse

import jaxml
from jaxml import datasets, elm, kernels, linear, ridge, svm
from jaxml.auto import many_labels
from jaxml.cli.commands import jaxml as command
from jaxml.storage.container import VERSION

FOLDER = Path(__file__).parent / "fixtures" / f"format-{VERSION}"
ROWS, NEW_ROWS = 48, 6


def cauchy(x, z):
    return 1 / (1 + jnp.sum((x - z) ** 2))


def library_models():
    """Each model's name, a function that makes it, and rows to score."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(ROWS + NEW_ROWS, 4))
    X, new = rows[:ROWS], rows[ROWS:]
    Y = X[:, :3] + 0.3 * rng.normal(size=(ROWS, 3)) > 0.3
    wide = sparse.random_array((ROWS + NEW_ROWS, 4000), density=0.002, rng=rng, format="csr")
    constant = np.column_stack([Y[:, 0], np.zeros(ROWS), np.ones(ROWS)])

    def on_singles():  # rows learnt one at a time leave steps waiting in the state
        state = elm.train(X[:45], Y[:45], n_hidden=12)
        for i in range(45, ROWS):
            state = elm.update(state, X[i : i + 1], Y[i : i + 1])
        return state

    polynomial = kernels.Polynomial(degree=2, coef0=1.0)
    paper = {"layer": "paper", "activation": "sigmoid", "forgetting": 0.9, "threshold": 0.1, "window": 8}
    yield "svm_dense", lambda: svm.train(X, Y), new
    yield "svm_constant", lambda: svm.train(X, constant), new
    yield "svm_sparse", lambda: svm.train(wide[:ROWS], Y, kernel=kernels.Linear()), wide[ROWS:].toarray()
    yield "svm_precomputed", lambda: svm.train(X @ X.T, Y, kernel=kernels.Precomputed()), new @ X.T
    yield "svm_float64", lambda: svm.train(X, Y, kernel=polynomial, dtype="float64"), new
    yield "svm_custom", lambda: svm.train(X, Y, kernel=cauchy), new
    yield "svm_tuned", lambda: svm.tune(X, Y, gamma=0.25, C=[1, 10]), new
    yield "svm_reduced", lambda: svm.train(X, Y, reduction=svm.ExtremePoints(keep=0.5)), new
    counts = (rows @ np.random.default_rng(3).normal(size=(4, 40)) > 2.5).astype(float)
    partly, exponential = np.where(np.eye(ROWS, 3), np.nan, Y), kernels.Exponential(0.5)
    yield "fit_dense", lambda: jaxml.fit(np.exp(X), partly, metric="macro_f1"), np.exp(new)
    yield "fit_float64", lambda: jaxml.fit(X, Y, metric="example_f1", dtype="float64"), new
    yield "fit_counts", lambda: jaxml.fit(counts[:ROWS], Y), counts[ROWS:]
    yield "ridge_exact", lambda: ridge.train(X, partly), new
    yield (
        "ridge_landmarks",
        lambda: ridge.train(sparse.csr_array(X), Y, kernel=exponential, landmarks=12),
        new,
    )
    yield "ridge_serving_float64", lambda: ridge.for_serving(ridge.train(X, Y, dtype="float64")), new
    many = (rows @ np.random.default_rng(5).normal(size=(4, 140)) > 2)[:ROWS]

    def with_trees():
        with mock.patch.multiple(many_labels, MOST_FLAT_LABELS=0, _MOST_STACKED_CELLS=0):
            return jaxml.fit(counts[:ROWS], many, metric="precision@3")

    yield "linear_flat", lambda: linear.train(X / 2, constant), new
    yield "linear_tree", lambda: linear.train(X / 2, many, tree=True), new
    yield "linear_stream", lambda: linear.update(linear.init(40, 3), counts[:ROWS], Y), counts[ROWS:]
    yield "fit_trees", with_trees, counts[ROWS:]
    yield "elm_dense", on_singles, new
    yield "elm_waiting", on_singles, new  # in format 2, with the `errors` that the file above lacks
    yield "elm_float64", lambda: elm.train(X, Y, n_hidden=12, dtype="float64", **paper), new
    yield "elm_sparse", lambda: elm.train(wide[:ROWS, :300], Y, n_hidden=4), wide[ROWS:, :300].toarray()


def table():
    """CSV text with an id, a number with a missing value, a category, text and tags."""
    rng, lines = np.random.default_rng(1), ["id,size,colour,note,tags"]
    for i in range(ROWS):
        size, colour, pet = rng.normal(), rng.choice(["red", "blue"]), rng.choice(["cat", "dog"])
        tags = "|".join([pet, *["big"] * (size > 0), *["warm"] * (colour == "red")])
        lines.append(f"r{i},{'' if i == 7 else round(size, 2)},{colour},a {pet} sat on mat {i + 10},{tags}")
    return "\n".join(lines) + "\n"


def posts():
    """CSV text in scripts whose words have marks or no spaces, with a word of its own for a missing value."""
    rng, lines = np.random.default_rng(2), ["size,post,tags"]
    words = {
        "book": "किताबें पढ़ना",
        "refund": "申请退款",
        "money": "คืนเงิน",
        "news": "أَخْبَار اليوم",
        "road": "Stra\u00dfe",
    }
    for i in range(ROWS):
        tags = rng.choice(list(words), 2, replace=False)
        post = " ".join([*(words[tag] for tag in tags), f"post {i + 10}"])
        lines.append(f"{'blank' if i == 7 else round(rng.normal(), 2)},{post},{'|'.join(tags)}")
    return "\n".join(lines) + "\n"


def orders():
    """CSV text with a column of each further type. Rules decide the tags, so that trees are kept."""
    rng, lines = np.random.default_rng(4), ["ordered,weight,shop,town,traits,place,tags"]
    for _ in range(5 * ROWS):
        day, grams, shop = (
            np.datetime64("2024-01-01") + rng.integers(300),
            rng.integers(3000),
            rng.integers(16),
        )
        town, traits = (
            rng.choice(["Lyon", "Bath", "Graz"]),
            rng.choice(["red", "wool", "slim"], 2, replace=False),
        )
        tags = {"heavy": grams > 2000 and town == "Lyon", "weekend": not np.is_busday(day), "odd": shop % 2}
        weight, place = f"{grams} g" * int(grams % 9 > 0), rng.normal(size=2).round(2)
        cells = [f"{day.item():%d/%m/%Y}", weight, 100 + shop, town, ";".join(traits), place]
        lines.append(",".join(map(str, [*cells, "|".join(tag for tag, on in tags.items() if on)])))
    return "\n".join(lines) + "\n"


def source_of(path):
    """The file that a model of the command was trained on."""
    if "orders" in path.stem:
        return path.with_name("orders.csv")
    return path.with_name("posts.csv" if "text" in path.stem else "table.csv")


def outputs(model, X):
    module = {elm.State: elm, linear.State: linear}.get(type(model), jaxml)
    found = {"scores": module.decision_function(model, X), "labels": module.predict(model, X)}
    if getattr(model, "calibration", None) is not None:
        found["probabilities"] = jaxml.predict_proba(model, X)
    if getattr(model, "updatable", False):
        found["scores_later"] = jaxml.decision_function(
            ridge.update(model, X[:3], np.eye(3, 4)[:, [0, 1, 2, 0]]), X
        )
    if module is not jaxml:
        rows = X[:3] if isinstance(X, np.ndarray) else X.iloc[:3]
        later = module.update(model, rows, np.eye(3, model.n_labels))
        found |= {"scores_later": module.decision_function(later, X)}
        found |= {"micro_f1_later": module.running_metrics(later)["micro_f1"]}
    return found


def parents():
    tags = datasets.read(FOLDER / "table.csv", labels="tags").label_names
    return "child,parent\n" + "".join(f"{tag},either\n" for tag in tags[:2])


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "Only one class|No two known rows")
    for name, make, X in library_models():
        if not (path := FOLDER / f"{name}.jaxml").exists():
            model = make()
            np.savez_compressed(path.with_suffix(".npz"), X=X, **outputs(model, X))
            jaxml.save(model, path)
    for name, make in {
        "table.csv": table,
        "posts.csv": posts,
        "orders.csv": orders,
        "parents.csv": parents,
    }.items():
        if not (FOLDER / name).exists():
            (FOLDER / name).write_text(make(), encoding="utf-8")
    commands = {
        "svm_prepared": "train",
        "fit_prepared": "fit --metric exact_match",
        "fit_orders": "fit",
        "fit_text": "fit --missing blank",
        "fit_target": f"fit --recall 0.8 --hierarchy {FOLDER / 'parents.csv'}",
        "fit_summary": "fit",
        "linear_text": "train --linear --missing blank",
        "linear_text_stream": "stream --linear --missing blank",
        "elm_stream": "stream --n-hidden 12",
        "svm_text_words": "train --missing blank",
        "elm_text_ngrams": "stream --n-hidden 4 --missing blank --terms pairs,characters",
    }
    for name, line in commands.items():
        words, source = line.split(), source_of(FOLDER / name)
        if not (path := FOLDER / f"{name}.jaxml").exists():
            with tempfile.TemporaryFile("w") as sink, contextlib.redirect_stdout(sink):
                command([*words, str(source), "--labels", "tags", "-o", str(path)], standalone_mode=False)
            model = jaxml.load(path)
            np.savez_compressed(
                path.with_suffix(".npz"), **outputs(model, datasets.read(source, like=model).X)
            )


if __name__ == "__main__":
    main()
