import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import precision_score, recall_score

import jaxml
from jaxml import kernels, ridge, svm
from jaxml.cli.commands import jaxml as command
from jaxml.selection import targets
from tests.oracles import tagged

X, Y = tagged(4600)
TRAINERS = {
    "ridge": lambda: ridge.train(X[:600], Y[:600], kernel=kernels.RBF(0.5), alpha=0.1),
    "svm": lambda: svm.tune(X[:600], Y[:600], gamma=0.5, C=10, class_weight=None),
}


@pytest.mark.parametrize("learner", TRAINERS)
def test_a_loaded_model_meets_its_target_on_new_rows(learner, tmp_path):
    jaxml.save(TRAINERS[learner](), tmp_path / "model")
    for name, wanted in ("precision", 0.9), ("recall", 0.95):
        jaxml.save(jaxml.with_target(jaxml.load(tmp_path / "model"), **{name: wanted}), tmp_path / "cut")
        model = jaxml.load(tmp_path / "cut")
        given = jaxml.predict(model, X[600:])
        found = [score(Y[600:], given, average="micro") for score in (precision_score, recall_score)]
        assert wanted <= getattr(model.target, name) < wanted + 0.01
        assert found == pytest.approx(model.target[1:], abs=0.06)
        assert np.mean(given != (jaxml.predict_proba(model, X[600:]) >= model.target.probability)) < 1e-3
    with pytest.raises(ValueError, match="No threshold reaches") as refusal:
        jaxml.with_target(model, precision=0.99, recall=0.9)
    precision, recall = map(float, re.findall(r"0\.\d+", str(refusal.value))[-2:])
    assert jaxml.with_target(model, precision=precision, recall=recall).target.recall >= 0.9


def test_the_curve_counts_weights_and_skips_unknown_cells():
    rng = np.random.default_rng(0)
    logits, weights = rng.normal(size=(400, 5)).round(1), rng.random(400)
    signs = np.sign(logits + rng.normal(size=logits.shape)) * (rng.random(logits.shape) > 0.2)
    cuts, precision, recall = targets.curve(signs, logits, weights)
    known, own = signs != 0, np.broadcast_to(weights[:, None], signs.shape)[signs != 0]
    for i in (0, len(cuts) // 2, -1):
        given = logits[known] >= cuts[i]
        plain = precision_score(signs[known] > 0, given, sample_weight=own)
        # Wilson's bound is the share from which the one seen lies 1.645 deviations away.
        deviation = np.sqrt(precision[i] * (1 - precision[i]) / given.sum())
        assert plain - precision[i] == pytest.approx(1.645 * deviation)
        assert recall[i] == pytest.approx(recall_score(signs[known] > 0, given, sample_weight=own))


def test_a_model_of_fit_takes_a_target_from_the_command(tagger, posts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jaxml.save(tagger, "model")
    pd.DataFrame({"text": posts[0][:40]}).to_csv("new.csv", index=False)
    result = CliRunner().invoke(
        command, ["predict", "model", "new.csv", "--recall", "0.5"], catch_exceptions=False
    )
    expected = jaxml.predict_tags(jaxml.with_target(tagger, recall=0.5), posts[0][:40])
    assert [line.split(",")[1] for line in result.stdout.splitlines()[1:]] == list(map("|".join, expected))
    assert 0 < sum(map(len, expected)) < jaxml.predict(tagger, posts[0][:40]).sum()
    assert re.search(r"caught [5-9]\d\.\d%", result.stderr)


@pytest.mark.parametrize(
    ("wanted", "cause"), [({}, "no target"), ({"precision": 90}, "0.9 for 90%"), ({"recall": 0}, "above 0")]
)
def test_a_target_is_a_share(wanted, cause, tagger):
    with pytest.raises(ValueError, match=cause):
        jaxml.with_target(tagger, **wanted)


def test_a_model_without_probabilities_is_told_how_to_get_them():
    with pytest.raises(ValueError, match="tune the SVM"):
        jaxml.with_target(svm.train(X[:120], Y[:120]), precision=0.9)


@pytest.fixture(scope="module")
def fitted():
    return jaxml.fit(X[:100], Y[:100])


@pytest.mark.parametrize("wanted", [{"precision": 0.6}, {"recall": 0.9}, {"precision": 0.5, "recall": 0.5}])
def test_like_chooses_the_threshold_for_a_target_again(wanted, fitted, tmp_path):
    jaxml.save(jaxml.with_target(fitted, **wanted), tmp_path / "model")
    model = jaxml.load(tmp_path / "model")
    for rows in slice(100, 200), slice(200, 300):
        earlier, model = model, jaxml.fit(X[rows], Y[rows], like=model)
        fresh = jaxml.with_target(jaxml.fit(X[rows], Y[rows], like=fitted), **wanted)
        assert earlier.target != model.target == fresh.target
        np.testing.assert_array_equal(jaxml.predict(model, X[-50:]), jaxml.predict(fresh, X[-50:]))


def test_a_target_that_a_refit_misses_gives_the_nearest_and_is_tried_again(fitted):
    careful = jaxml.with_target(fitted, precision=0.7)
    with pytest.warns(UserWarning, match=r"target is missed.*precision of 0\.7"):
        poor = jaxml.fit(X[:100], Y[100:200], like=careful)
    assert poor.target.precision == poor._rule.curve[1].max() < 0.7
    assert jaxml.fit(X[:100], Y[:100], like=poor).target.precision == pytest.approx(0.7, abs=0.02)


def test_a_target_from_an_earlier_release_keeps_its_precision(fitted):
    careful = jaxml.with_target(fitted, recall=0.9)
    earlier = replace(careful, _rule=replace(careful._rule, wanted=None))
    with pytest.warns(UserWarning, match="its precision of .* is kept"):
        assert jaxml.fit(X[100:200], Y[100:200], like=earlier).target.precision >= careful.target.precision
