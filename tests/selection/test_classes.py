import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.special import logit, softmax
from sklearn.metrics import accuracy_score, f1_score

from jaxml.data.labels import Labels
from jaxml.model.hierarchy import Hierarchy
from jaxml.model.rule import METRICS
from jaxml.selection import expected
from jaxml.selection.classes import Classes

NAN, FLAT = np.nan, Hierarchy()
ONE_EACH = np.eye(3).tolist() * 2


@pytest.mark.parametrize(
    ("Y", "classes"),
    [
        (ONE_EACH, [0, 1, 2]),
        ([[1, 0, 0], [0, 0, 1]], [0, 2]),
        (ONE_EACH + [[NAN] * 3] * 20, [0, 1, 2]),
        ([*ONE_EACH, [1, NAN, 0], [0, NAN, 0], [NAN, NAN, 1]], [0, 1, 2]),
        ([[1, 0, NAN], [0, 1, NAN]], [0, 1]),
        ([*ONE_EACH, [1, 1, 0]], None),
        ([*ONE_EACH, [1, 1, NAN]], None),
        ([*ONE_EACH, [0, 0, 0]], None),
        (np.where(ONE_EACH, 1, NAN), None),  # each row names one of its tags, and says nothing of the others
        ([[1], [0], [1]], None),
        ([[1], [1]], None),
    ],
)
def test_data_is_single_label_if_most_rows_show_it_and_none_contradicts_it(Y, classes):
    found = Classes.of(Labels.of(np.array(Y, float)), FLAT)
    assert (found and np.flatnonzero(found.mask).tolist()) == classes


@pytest.mark.parametrize("seed", range(10))
def test_under_a_hierarchy_the_likeliest_class_is_predicted_with_its_ancestors(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(9)
    links = np.triu(rng.random((9, 9)) < 0.3, 1)[np.ix_(order, order)]
    implies = np.isfinite(shortest_path(links))
    hierarchy = Hierarchy.of([(str(c), str(p)) for c, p in np.argwhere(links)], list(map(str, range(9))))
    used = np.sort(rng.permutation(9)[:6])
    known = Labels.of(implies[np.resize(used, 60)])
    classes = Classes.of(known, hierarchy)
    np.testing.assert_array_equal(np.flatnonzero(classes.mask), used)
    chances = rng.dirichlet(np.ones(6), 60)
    logits = logit(np.clip(chances @ implies[used], 1e-12, 1 - 1e-12))
    rule = expected.fit(logits, known, "accuracy", classes)
    np.testing.assert_allclose(rule.class_probabilities(logits)[:, used], chances, atol=1e-9)
    np.testing.assert_array_equal(rule.labels(logits), implies[used[chances.argmax(axis=1)]])


def skewed(rows, seed):
    rng = np.random.default_rng(seed)
    chances = softmax(1.2 * rng.normal(size=(rows, 5)) - np.arange(5), axis=1)
    return logit(chances), rng.multinomial(1, chances)


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"macro_f1"}))
def test_the_likeliest_class_is_predicted(metric):
    logits, Y = skewed(500, 0)
    known = Labels.of(Y)
    predicted = expected.fit(logits, known, metric, Classes.of(known, FLAT)).labels(logits)
    np.testing.assert_array_equal(predicted, np.eye(5)[logits.argmax(axis=1)])
    accuracy = accuracy_score(Y.argmax(axis=1), logits.argmax(axis=1))
    assert expected.value(None, predicted, known, "accuracy") == pytest.approx(accuracy)


def test_macro_f1_favours_rare_classes_and_gains_by_it_on_new_rows():
    (logits, Y), (new, true) = skewed(2000, 0), skewed(20_000, 1)
    known = Labels.of(Y)
    predicted = expected.fit(logits, known, "macro_f1", Classes.of(known, FLAT)).labels(new)
    assert (predicted.sum(axis=1) == 1).all()
    likeliest = f1_score(true.argmax(axis=1), new.argmax(axis=1), average="macro")
    assert f1_score(true, predicted, average="macro") > likeliest + 0.02
