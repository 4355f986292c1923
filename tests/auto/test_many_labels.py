"""`fit` with label trees, with descriptions of the labels, and for metrics of the ranking."""

import json
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxml
from jaxml import datasets, metrics, review
from jaxml.auto import descriptions, many_labels
from jaxml.cli.commands import jaxml as command
from tests.oracles import topics

TEXTS, TAGS = topics(3400, 400)
TRAIN, NEW = slice(3000), slice(3000, None)
pytestmark = pytest.mark.filterwarnings("ignore:.*(training did not have|does not know|No two known rows)")


def fit_trees(*arguments, **options):
    with mock.patch.multiple(many_labels, MOST_FLAT_LABELS=0, _MOST_STACKED_CELLS=0):
        return jaxml.fit(*arguments, **options)


def truth_for(model, rows=NEW):
    with warnings.catch_warnings(action="ignore"):
        return datasets.read(TEXTS[rows], labels=TAGS[rows], like=model).Y


@pytest.fixture(scope="module")
def model():
    return fit_trees(TEXTS[TRAIN], TAGS[TRAIN], metric="precision@2")


def test_the_estimate_and_the_probabilities_hold_on_new_rows(model):
    truth, (labels, logits) = truth_for(model), jaxml.top_labels(model, TEXTS[NEW], k=4)
    assert metrics.precision_at_k(truth, (labels, logits), k=2) > model.estimate - 0.03 > 0.8
    assert metrics.micro_f1(truth, jaxml.predict(model, TEXTS[NEW], sparse_output=True)) > 0.85
    chances = np.take_along_axis(jaxml.predict_proba(model, TEXTS[NEW]), labels, axis=1)
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-logits)), atol=0.02)
    assert chances.mean() == pytest.approx(np.take_along_axis(truth, labels, axis=1).mean(), abs=0.04)


def test_it_learns_that_the_first_words_count_and_like_keeps_that(model):
    assert "first words weighted" in model.results["member"][model.results["kept"]][0]
    again = jaxml.fit(TEXTS[:900], TAGS[:900], like=model)
    assert (again._hyperparameters, again.metric, len(again.results["kept"])) == (
        model._hyperparameters,
        "precision@2",
        3,
    )


def test_it_is_saved_explained_and_takes_a_target(model, tmp_path):
    jaxml.save(jaxml.with_target(model, precision=0.97), tmp_path / "model.jaxml")
    strict = jaxml.load(tmp_path / "model.jaxml")
    predicted = jaxml.predict(strict, TEXTS[NEW])
    assert (predicted * truth_for(model)).sum() / predicted.sum() > 0.95
    ((tag, chance),) = jaxml.predict_tags(strict, "alpha3 beta3 noise1", probabilities=True, top_k=1)[
        0
    ].items()
    explanation = review.explain(strict, "alpha3 beta3 noise1", tag)
    assert (tag, explanation.probability) == ("tag3", pytest.approx(chance, abs=0.01))
    assert set(explanation.features["name"][:2]) == {"alpha3", "beta3"}
    assert (len(review.drift(model, TEXTS[NEW])), review.drift(model, TEXTS[3000:3001] * 300)["kind"][0]) == (
        0,
        "tag rate",
    )
    with pytest.raises(ValueError, match="No threshold reaches"):
        jaxml.with_target(model, recall=1)


def test_the_command_predicts_evaluates_and_reports(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jaxml.save(model, "model.jaxml")
    pd.DataFrame({"text": TEXTS[NEW], "tags": map("|".join, TAGS[NEW])}).to_csv("new.csv", index=False)
    jaxml.save(fit_trees("new.csv", "tags"), "other.jaxml")

    def run(line):
        result = CliRunner().invoke(command, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    figures = json.loads(run("evaluate other.jaxml new.csv --json --report r.html --against other.jaxml"))
    other = jaxml.load("other.jaxml")
    assert figures["precision@1"] == pytest.approx(
        metrics.precision_at_k(truth_for(other), jaxml.top_labels(other, TEXTS[NEW]), k=1)
    )
    assert "nDCG at 5" in Path("r.html").read_text(encoding="utf-8")
    first = json.loads(run("predict other.jaxml new.csv --jsonl --probabilities --top-k 2").splitlines()[0])
    assert (
        first["labels"]
        == list(first["probabilities"])[:2]
        == list(jaxml.predict_tags(other, TEXTS[3000], top_k=2, probabilities=True)[0])
    )
    assert len(run("predict other.jaxml new.csv --scores").splitlines()[0].split(",")) == 3


@pytest.mark.parametrize("fit", [fit_trees, pytest.param(jaxml.fit, marks=pytest.mark.slow)])
def test_a_description_teaches_words_that_no_row_of_the_label_has(fit, tmp_path):
    texts, tags = topics(600, 30)
    texts = [
        f"{text} {'zebra' * (i % 200 == 0 and 'tag29' not in own)}"
        for i, (text, own) in enumerate(zip(texts, tags, strict=True))
    ]
    (tmp_path / "names.csv").write_text('tag,name\ntag29,"Zebra, zebra"\nunused,gnu\n')
    chances = []
    for described in None, tmp_path / "names.csv":
        fitted = fit(texts, tags, label_descriptions=described)
        chances.append(jaxml.predict_proba(fitted, "zebra")[0, fitted.label_names.index("tag29")])
    assert chances[1] > 3 * chances[0]


@pytest.mark.parametrize(
    ("described", "message"),
    [({"other": "words"}, "none of the labels"), (["a"], "Pass a dict"), ({"tag1": 3}, "one string")],
)
def test_descriptions_that_cannot_be_used_are_refused(described, message):
    with pytest.raises(ValueError, match=message):
        jaxml.fit(TEXTS[:50], TAGS[:50], label_descriptions=described)


@pytest.mark.parametrize("fit", [fit_trees, jaxml.fit])
@pytest.mark.parametrize("metric", ["ndcg@3", "ranking_loss"])
def test_a_ranking_metric_is_estimated(fit, metric):
    texts, tags = topics(900, 20)
    fitted = fit([text.split(" ", 2)[2] for text in texts[:600]], tags[:600], metric=metric)
    test = datasets.read([text.split(" ", 2)[2] for text in texts[600:]], labels=tags[600:], like=fitted)
    scores = jaxml.decision_function(fitted, test)
    found = (
        metrics.ranking_loss(test.Y, scores)
        if metric == "ranking_loss"
        else metrics.ndcg_at_k(test.Y, scores, k=3)
    )
    assert fitted.estimate == pytest.approx(found, abs=0.06)


def test_single_labels_and_a_hierarchy_hold_in_trees():
    texts, tags = topics(900, 150)
    single = fit_trees(texts, [own[0] for own in tags])
    assert set(map(len, jaxml.predict_tags(single, texts[:50]))) == {1}
    nested = fit_trees(texts, tags, hierarchy={"tag1": "low", "low": "any"})
    assert {"tag1", "low", "any"} <= set(jaxml.predict_tags(nested, "alpha1 beta1 noise3")[0])
    assert jaxml.predict(nested, "alpha1 beta1 noise3")[0, -2:].all()


def test_a_short_time_limit_learns_from_a_sample():
    with pytest.warns(UserWarning, match="room for only 1,000 of the 3,400|overran"):
        quick = fit_trees(TEXTS, TAGS, time_limit=0.01)
    assert len(quick.results["kept"]) == 1


@pytest.mark.parametrize("line", ["{0},{1}\n", "{1},{0}\n"])
def test_a_file_of_one_word_names_is_read_with_its_columns_in_either_order(line, tmp_path):
    names = {f"{i:03}": f"Name{i}x" for i in range(40)}
    (tmp_path / "names.csv").write_text(
        "".join(line.format(*pair) for pair in [("label", "name"), *names.items()])
    )
    assert descriptions._in_file(tmp_path / "names.csv", set(names)) == names


def test_a_k_beyond_the_labels_gives_each_label_once(model):
    labels, _ = jaxml.top_labels(model, TEXTS[:2], k=9999)
    assert np.sort(labels).tolist() == [list(range(model.n_labels))] * 2
    assert (jaxml.predict(model, TEXTS[:2], top_k=9999) == 1).all()


def test_the_command_writes_all_labels_that_pass_the_threshold(model, tmp_path):
    jaxml.save(model, path := tmp_path / "model.jaxml")
    pd.DataFrame({"text": TEXTS[:2]}).to_csv(rows := tmp_path / "new.csv", index=False)
    printed = (
        CliRunner().invoke(command, ["predict", str(path), str(rows), "--threshold", "0", "--jsonl"]).stdout
    )
    assert [len(json.loads(line)["labels"]) for line in printed.splitlines()] == [model.n_labels] * 2
