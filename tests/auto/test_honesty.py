"""No held-out label reaches its own score: through scales, through a member, or through the second stage."""

from dataclasses import replace

import numpy as np
import pytest

import jaxml
from jaxml.auto import stacking
from jaxml.auto.blocks import BlockStore
from jaxml.auto.learners import BoostedTrees, KernelRidge, LinearSVM, boosted_trees
from jaxml.auto.task import Task, assign_folds
from jaxml.data.labels import Labels
from jaxml.datasets.reader import read
from jaxml.runtime import threads
from jaxml.runtime.backend import Backend


@pytest.fixture
def task(numbers):
    X, Y = numbers
    data = read(X, labels=Y)
    store, backend = BlockStore(data._table, data._labels, None), Backend.of()
    signs = (2 * Y - 1).astype(np.int8)
    signs[:2] = [[1, -1, 1], [-1, 1, -1]]
    known = Labels.of_signs(signs, groups=np.arange(100) // 2)
    with threads.scope(backend.workers[0]):
        yield Task(store, known, assign_folds(known, 0), "micro_f1", 0, np.dtype(np.float32), backend)


def flipped(task, rows):
    signs = task.labels.signs.copy()
    signs[rows] *= -1
    return replace(task, labels=Labels.of_signs(signs, groups=task.labels.groups))


@pytest.mark.parametrize(
    "learner",
    [
        KernelRidge(),
        KernelRidge(landmarks=20, quantiles=True),
        KernelRidge(relevance=True),
        LinearSVM(relevance=True, regularisation=1.0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("keep_rows", [False, True])
def test_a_groups_labels_move_every_base_models_scores_but_its_own(task, learner, keep_rows):
    """The two rows trade their labels, since kernel ridge holds the labels' means fixed."""
    task = replace(task, keep_rows=keep_rows)
    before, after = (learner.fit(one).held_out for one in (task, flipped(task, [0, 1])))
    if isinstance(learner, LinearSVM):  # whose folds are all moved to one common level
        before, after = (one - one[task.folds == task.folds[0]].mean(axis=0) + 0.4 for one in (before, after))
    np.testing.assert_allclose(before[:2], after[:2], atol=1e-4)
    assert np.abs(before - after).max() > 0.03
    assert np.mean((before > 0.5) == (task.labels.signs > 0)) > 0.8


def test_a_folds_labels_move_none_of_its_own_trees(task, monkeypatch):
    """The number of rounds is chosen on all folds together, so it is fixed here."""
    monkeypatch.setattr(boosted_trees, "_MOST_ROUNDS", 5)
    before, after = (BoostedTrees().fit(one).held_out for one in (task, flipped(task, [0, 1])))
    own = task.folds == task.folds[0]
    np.testing.assert_array_equal(before[own], after[own])
    assert np.abs(before - after)[~own].max() > 0.01


def test_a_folds_labels_move_every_probability_but_its_own(task):
    scores, own = [KernelRidge().fit(task).scores], task.folds == 1
    before, after = (
        stacking.cross_validate(scores, one, 2**20).held_out for one in (task, flipped(task, own))
    )
    np.testing.assert_array_equal(before[own], after[own])
    assert np.abs(before - after)[~own].mean() > 0.5


@pytest.mark.filterwarnings("ignore:.*expects more")
@pytest.mark.parametrize("kind", ["distinct rows", "copies", "groups"])
def test_labels_that_no_feature_explains_are_estimated_at_guessing(kind):
    rng = np.random.default_rng(0)
    source = np.arange(120) // (1 if kind == "distinct rows" else 3)
    X, Y = rng.normal(size=(120, 6))[source], (rng.random((120, 8)) < 0.25)[source]
    noise, groups = (rng.normal(0, 0.01, X.shape), source) if kind == "groups" else (0, None)
    model = jaxml.fit(X + noise, Y, groups=groups)
    hits = np.sort(Y.sum(axis=0))[::-1].cumsum()
    assert model.estimate <= np.max(2 * hits / (120 * np.arange(1, 9) + hits[-1])) + 0.01
