import itertools

import numpy as np
import pytest
from scipy.special import expit

from jaxml import metrics
from jaxml.data.labels import Labels
from jaxml.model.rule import METRICS
from jaxml.selection import expected


@pytest.fixture
def drawn():
    """Logits, and labels that follow them, with weights and unknown cells."""
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(200, 5)) - np.arange(5)
    signs = np.where(rng.random(logits.shape) < expit(logits), 1, -1) * (rng.random(logits.shape) < 0.9)
    signs[0] = 0
    return logits, Labels.of_signs(signs.astype(np.int8), rng.uniform(0.5, 2, 200), np.arange(200))


@pytest.mark.parametrize("metric", METRICS)
def test_a_value_is_that_of_the_public_metrics(drawn, metric):
    logits, known = drawn
    Y = np.where(known.signs == 0, np.nan, known.signs)
    public = metrics.evaluate(Y, logits > -1, sample_weight=known.weights)[
        metric.replace("accuracy", "exact_match")
    ]
    assert expected.value(logits, logits > -1, known, metric) == pytest.approx(public)


@pytest.mark.parametrize("metric", ["micro_f1", "macro_f1"])
def test_no_other_cut_expects_a_better_f1(drawn, metric):
    logits, known = drawn
    lowered = 0.5 * (metric == "macro_f1") / np.sqrt(known.class_weights()[1] + 1)
    given = expected.fit(logits, known, metric).labels(logits - lowered)
    for labels in [slice(None)] if metric == "micro_f1" else [[j] for j in range(5)]:
        chance, weights = expit(logits[:, labels]), known.weights[:, None]

        def f1(chosen, chance=chance, weights=weights):
            return 2 * np.sum(weights * chance * chosen) / np.sum(weights * (chance + chosen))

        assert f1(given[:, labels]) == pytest.approx(max(f1(chance >= cut) for cut in chance.ravel()))


def test_no_other_set_expects_a_better_example_f1(drawn):
    logits, known = drawn
    chance, sets = expit(logits), np.array(list(itertools.product([False, True], repeat=5)))
    best = sets[np.argmax(chance @ sets.T / (sets.sum(axis=1) + chance.sum(axis=1, keepdims=True)), axis=1)]
    np.testing.assert_array_equal(expected.fit(logits, known, "example_f1").labels(logits), best)


def test_exact_match_gives_only_sets_that_occur_and_gains_by_it():
    rng, sets = np.random.default_rng(0), np.array([[1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 1, 0]], bool)
    Y = sets[rng.integers(3, size=600)]
    logits, known = (
        2 * Y - 1 + rng.normal(0, 1.4, Y.shape),
        Labels.of_signs(2 * Y - 1, np.ones(600), np.arange(600)),
    )
    given = expected.fit(logits[:300], known.take(slice(300)), "exact_match").labels(logits[300:])
    assert (given[:, None] == sets).all(axis=2).any(axis=1).all()
    assert (given == Y[300:]).all(axis=1).mean() > ((logits > 0) == Y).all(axis=1).mean() + 0.3


@pytest.mark.parametrize("metric", METRICS)
def test_a_label_that_never_occurred_is_never_predicted(drawn, metric):
    logits, known = drawn
    known = Labels.of_signs(np.where(np.arange(5) == 0, -1, known.signs), known.weights, known.groups)
    assert not expected.fit(logits, known, metric).labels(logits)[:, 0].any()
