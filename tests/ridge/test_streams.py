import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxml
from jaxml import datasets, ridge


def assert_same(model, expected, X):
    assert_allclose(jaxml.decision_function(model, X), jaxml.decision_function(expected, X), atol=1e-8)
    assert_array_equal(model.held_out_rows, expected.held_out_rows)
    assert_allclose(model.held_out, expected.held_out, atol=1e-8)
    assert_allclose(model.thresholds, expected.thresholds, atol=1e-8)
    assert_allclose(jaxml.predict_proba(model, X), jaxml.predict_proba(expected, X), atol=1e-6)


def with_gaps(Y):
    """The first two labels share their unknown cells until row 200, and the last starts at row 100."""
    Y = Y.copy()
    Y[20:60, :2], Y[210:230, 1], Y[:100, 3], Y[250:260, 3] = np.nan, np.nan, 0, np.nan
    return Y


@pytest.mark.parametrize("landmarks", ["auto", None, 140])
@pytest.mark.parametrize("cuts", [(0, 1, 1, 100, 101, 300), (0, 100, 300)])
def test_any_blocks_give_the_one_shot_model(problem, fixed, small_samples, landmarks, cuts):
    X, Y = problem.X[np.arange(300) % 280], with_gaps(problem.Y)

    def blocks():
        buffer = np.empty_like(X)  # readers often fill one array again and again
        for start, end in itertools.pairwise(cuts):
            buffer[: end - start] = X[start:end]
            yield buffer[: end - start], sparse.csr_array(Y[start:end, : 3 + (start >= 100)])

    model = ridge.train_blocks(blocks, **fixed, landmarks=landmarks)
    assert_same(model, ridge.train(X, Y, **fixed, landmarks=landmarks), problem.X_new)


def test_any_updates_give_the_one_shot_model(problem, fixed, Z, small_samples, tmp_path):
    X, Y, groups = problem.X, with_gaps(problem.Y), np.arange(300) % 70
    weights = np.random.default_rng(0).choice([0, 1, 2.5], 300)
    first = ridge.train(
        X[:100], Y[:100, :3], **fixed, landmarks=Z, sample_weight=weights[:100], groups=groups[:100]
    )
    model, before = first, jaxml.decision_function(first, problem.X_new)
    for rows in slice(100, 200), slice(200, 200), slice(200, 201), slice(201, 300):
        jaxml.save(model, tmp_path / "m.jaxml")
        model = jaxml.load(tmp_path / "m.jaxml")
        model = ridge.update(model, X[rows], Y[rows], sample_weight=weights[rows], groups=groups[rows])
    expected = ridge.train(X, Y, **fixed, landmarks=Z, sample_weight=weights, groups=groups)
    assert_same(model, expected, problem.X_new)
    again = [ridge.update(first, X[100:], Y[100:]).held_out for _ in range(2)]
    assert_allclose(*again, atol=1e-12)
    assert_array_equal(jaxml.decision_function(first, problem.X_new), before)


def test_later_labels_are_matched_by_name(problem, fixed):
    X, Y = problem.X, pd.DataFrame(with_gaps(problem.Y), columns=list("abcd"))
    first = ridge.train(X[:100], Y.iloc[:100, :3], **fixed)
    model = ridge.update(first, X[100:], Y.iloc[100:, ::-1])
    assert model.label_names == ("a", "b", "c", "d")
    assert_same(model, ridge.train(X, Y, **fixed), problem.X_new)
    tagged = ridge.update(first, X[100:102], [["z", "b"], []])
    assert tagged.label_names == ("a", "b", "c", "z")
    listed = ridge.update(first, X[100:102], [[0, 1, 0, 1], [0, 0, 0, 0]])
    assert_same(tagged, listed, problem.X_new)
    with pytest.raises(ValueError, match="lacks the labels 'a'"):
        ridge.update(first, X[100:], Y.iloc[100:, 1:])
    with pytest.raises(ValueError, match="earlier rows had 3"):
        ridge.update(first, X[100:], problem.Y[100:, :2])


def test_datasets_are_blocks(problem, fixed, tmp_path):
    path = tmp_path / "rows.csv"
    table = pd.DataFrame(problem.X, columns=list("uvwxyz")).join(
        pd.DataFrame(problem.Y, columns=list("abcd"))
    )
    table.to_csv(path, index=False)
    model = ridge.train_blocks(lambda: datasets.read_blocks(path, rows=64, labels=list("abcd")), **fixed)
    assert (model.feature_names, model.label_names) == (tuple("uvwxyz"), tuple("abcd"))
    assert_same(model, ridge.train(problem.X, problem.Y, **fixed), problem.X_new)


@pytest.mark.parametrize("landmarks", [None, 50])
def test_bad_blocks_are_refused(problem, fixed, landmarks):
    X, Y, _ = problem
    once, calls = iter([(X, Y)]), itertools.count()
    cases = {
        "pass a function": [(X, Y)],
        "no rows": list,
        "other rows when": lambda: once,
        "other rows when it": lambda: [(X + next(calls), Y)],
        "block 1, from row 300: X has shape": lambda: [(X, Y), (X[:, :2], Y)],
        r"block 1, from row 300: X\[0, 0\] is NaN": lambda: [(X, Y), (X * np.nan, Y)],
        "earlier rows had 4": lambda: [(X, Y), (X, Y[:, :2])],
        r"\(X, Y\) pairs": lambda: [X],
    }
    for message, blocks in cases.items():
        with pytest.raises(ValueError, match=message):
            ridge.train_blocks(blocks, **fixed, landmarks=landmarks)


@pytest.mark.parametrize("form", [int, float])
def test_an_update_holds_out_whole_groups_with_more_room(problem, fixed, oracle, monkeypatch, form):
    X, Y, Z, groups = problem.X, problem.Y, problem.X_new, np.arange(300) % 20
    with monkeypatch.context() as tight:
        tight.setattr("jaxml.ridge.plan.HELD_ROWS", 50)
        model = ridge.train(X[:200], Y[:200], **fixed, landmarks=Z, groups=groups[:200])
    model = ridge.update(model, X[200:], Y[200:], groups=groups[200:].astype(form))
    for row, scores in zip(model.held_out_rows[-20:], model.held_out[-20:], strict=True):
        refit = oracle(X, Y, X[[row]], Z=Z, without=np.flatnonzero(groups == groups[row]))
        assert_allclose(scores, refit[0], atol=1e-7)


@pytest.mark.parametrize("form", [list, pd.Series])
def test_lists_of_tags_may_be_cut_anywhere(problem, fixed, oracle, form):
    X, Y = problem.X, problem.Y.copy()
    Y[:5], Y[5:20, 1:], Y[20:30], Y[30:40, :3] = 0, 0, 0, 0
    Y[[2, 7, 8, 25, 33, 34]] = np.nan
    tags = [None if np.isnan(y[0]) else ["abcd"[j] for j in np.flatnonzero(y)] for y in Y]
    pairs = [(X[i:j], form(tags[i:j])) for i, j in itertools.pairwise((0, 5, 20, 25, 26, 30, 40, 300))]
    updated = ridge.train(X[:20], tags[:20], **fixed)
    for pair in pairs[2:]:
        updated = ridge.update(updated, *pair)
    for model in updated, ridge.train_blocks(lambda: pairs, **fixed), ridge.train(X, tags, **fixed):
        scores = jaxml.decision_function(model, problem.X_new)[:, np.argsort(model.label_names)]
        assert_allclose(scores, oracle(X, Y, problem.X_new), atol=1e-7)
