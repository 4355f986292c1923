"""Input that is easy to get wrong gives the right answer, or says what is wrong with it."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import jaxml
from jaxml import kernels, review, ridge
from jaxml.cli.commands import jaxml as command
from jaxml.cli.writers import Csv
from jaxml.datasets.parents import pairs_in

X = np.random.default_rng(0).normal(size=(200, 4)).round(3) + 1
Y = (X[:, :3] > 1.3).astype(int)
FIXED = {"kernel": kernels.RBF(0.2), "alpha": 0.1}


def test_a_carriage_return_starts_no_row_in_a_spreadsheet():
    Csv(stream := io.BytesIO()).add([["a\r=2+2", 1], ["b", 2]])
    assert list(csv.reader(io.StringIO(stream.getvalue().decode(), newline=""))) == [
        ["a\r=2+2", "1"],
        ["b", "2"],
    ]
    assert stream.getvalue().endswith(b",1\nb,2\n")


def test_doubts_notice_labels_of_other_rows():
    with pytest.warns(UserWarning, match="same order of rows"):
        review.doubts(ridge.train(X, Y, **FIXED), Y[::-1])
    with pytest.raises(ValueError, match="Y has 150 rows"):
        review.doubts(ridge.train(X @ X.T, Y, kernel=kernels.Precomputed(), alpha=1), Y[:150])


def test_an_update_drops_a_target_and_keeps_min_labels():
    careful = jaxml.with_target(ridge.train(X, Y, min_labels=1, **FIXED), precision=0.9)
    assert not jaxml.predict(careful, X).any(axis=1).all()
    assert (careful.min_labels, ridge.update(careful, X[:5] + 1, Y[:5]).min_labels) == (0, 1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_explanation_does_not_depend_on_the_rows_form(form):
    model, x = ridge.train(form(X * (X > 1)), Y, **FIXED), np.array([2.0, 0, 0.5, 0])
    first, *others = (
        review.explain(model, row, 0).features for row in (x, sparse.csr_array(x[None]), pd.Series(x)[::-1])
    )
    assert len(first) == (4 if form is np.asarray else 2)
    for other in others:
        pd.testing.assert_frame_equal(other, first, atol=1e-5)


def test_added_parents_survive_a_refit_and_count_in_the_training_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, labels = pd.DataFrame(X, columns=list("wxyz")), pd.DataFrame(Y, columns=list("abc"))
    model = jaxml.fit(rows, labels, hierarchy={"a": np.array(["p"])}, keep_rows=True)
    for same in (Y, labels):
        assert jaxml.fit(rows, same, like=model, keep_rows=True).label_names == ("a", "b", "c", "p")
    jaxml.save(model, "model")
    rows.join(labels).to_csv("train.csv", index=False)
    pd.read_csv("train.csv")[::-1].to_csv("other.csv", index=False)
    line = ["explain", "model", "train.csv", "--label", "p", "--json", "--training"]
    right, wrong = (CliRunner().invoke(command, [*line, name]) for name in ("train.csv", "other.csv"))
    shown = json.loads(right.stdout)["labels"][0]["rows"]
    assert {row["has_label"] for row in shown} == {True, False}
    assert all(row["has_label"] == Y[row["training_row"] - 1, 0] for row in shown)
    assert (wrong.exit_code, "in their order" in wrong.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("h.json", '{"a": "p", "a": "q"}'),
        ("h.json", '[{"child": "a", "parent": "p"}, {"child": "a", "parent": "q"}]'),
        ("h.jsonl", '{"child": "a", "parent": "p"}\n{"child": "a", "parent": "q"}\n'),
    ],
)
def test_two_parents_in_json(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert pairs_in(tmp_path / name) == [("a", "p"), ("a", "q")]


def test_two_parents_in_one_cell_are_refused():
    with pytest.raises(ValueError, match="joins parents"):
        jaxml.fit(X, Y, hierarchy={"0": "p|q"})
