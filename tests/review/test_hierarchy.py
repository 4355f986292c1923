import json
import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.sparse.csgraph import shortest_path

import jaxml
from jaxml.cli.commands import jaxml as command
from jaxml.datasets import parents
from jaxml.model.hierarchy import Hierarchy
from jaxml.model.scores import among_best


@pytest.mark.parametrize("seed", range(20))
def test_no_child_comes_without_its_ancestors(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(12)
    links = np.triu(rng.random((12, 12)) < 0.2, 1)[np.ix_(order, order)]
    implies = np.isfinite(shortest_path(links))
    hierarchy = Hierarchy.of([(str(c), str(p)) for c, p in np.argwhere(links)], list(map(str, range(12))))
    given, signs = rng.random((50, 12)) < 0.2, rng.integers(-1, 2, (50, 12), np.int8)
    np.testing.assert_array_equal(hierarchy.labels(given.copy()), given @ implies)
    closed = hierarchy.signs(signs)
    np.testing.assert_array_equal(closed > 0, (signs > 0) @ implies)
    np.testing.assert_array_equal(closed < 0, ((signs < 0) & (closed <= 0)) @ implies.T)
    logits = hierarchy.logits(rng.normal(size=(50, 12)).round().astype(np.float32))
    for k in range(1, 12):
        best = among_best(logits, k)
        np.testing.assert_array_equal(best @ implies, best)


def test_a_parent_that_no_row_has_is_learnt_and_saved(tagger, posts, tmp_path):
    jaxml.save(tagger, tmp_path / "model")
    model, at = jaxml.load(tmp_path / "model"), tagger.label_names.index
    assert jaxml.predict_tags(model, ["my old cat", "a bad storm"]) == [["pets", "home"], ["rain"]]
    chances = jaxml.predict_proba(model, posts[0])
    assert (chances[:, [at("pets"), at("food")]].max(axis=1) <= chances[:, at("home")]).all()
    cuts = np.where(np.arange(model.n_labels) == at("home"), 1, 0.5)
    assert jaxml.predict_tags(model, "my old cat", threshold=cuts) == [["pets", "home"]]
    with warnings.catch_warnings(action="ignore"):
        again = jaxml.fit(*posts, like=model)
    assert jaxml.predict_tags(again, "the soup") == [["food", "home"]]


def test_evaluating_counts_implied_parents_as_true(tagger, posts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jaxml.save(tagger, "model")
    pd.DataFrame({"text": posts[0], "tags": map("|".join, posts[1])}).to_csv("test.csv", index=False)
    result = CliRunner().invoke(command, ["evaluate", "model", "test.csv", "--labels", "tags", "--json"])
    home = next(row for row in json.loads(result.stdout)["per_label"] if row["label"] == "home")
    assert home["support"] == sum(bool({"pets", "food"} & set(row)) for row in posts[1])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("h.csv", "child,parent\n01,NA\nNA,top\ntop,\n"),
        ("h.csv", "\ufeffParent;Child\r\nNA; 01\r\ntop;NA\r\n"),
        ("h.json", '{"01": "NA", "NA": ["top"]}'),
        ("h.xml", '<labels><label name="top"><label name="NA"><label name="01"/></label></label></labels>'),
    ],
)
def test_files_give_the_same_links(name, content, tmp_path):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert sorted(parents.pairs_in(tmp_path / name)) == [("01", "NA"), ("NA", "top")]


@pytest.mark.parametrize(
    ("hierarchy", "cause"),
    [
        ({"pets": "food", "food": "rain", "rain": "pets"}, "cycle: '.*' implies"),
        ({"pets": "pets"}, "cycle"),
        ({"Pets": "home"}, "No child in the hierarchy is a label"),
        (["pets"], "Pass a dict"),
    ],
)
def test_a_hierarchy_that_cannot_hold_is_refused(hierarchy, cause, posts):
    with pytest.raises(ValueError, match=cause):
        jaxml.fit(*posts, hierarchy=hierarchy)


def test_a_blank_child_is_refused(tmp_path):
    (path := tmp_path / "parents.csv").write_text("child,parent\ncat,animal\n,plant\n")
    with pytest.raises(ValueError, match=r"blank child under .plant"):
        jaxml.fit(np.eye(4), np.eye(4), hierarchy=path)
