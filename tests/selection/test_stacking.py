import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit
from sklearn.metrics import log_loss

from jaxml.data.labels import Labels
from jaxml.selection import logistic, stacking
from jaxml.selection.stacking import BaseScores


def labelled(Y):
    return Labels.of_signs(np.where(Y, 1, -1).astype(np.int8), np.ones(len(Y)), np.arange(len(Y)))


def test_shared_weights_minimise_the_penalised_loss_within_their_bounds():
    rng = np.random.default_rng(0)
    inputs, weights, prior = rng.normal(size=(4, 9000)), rng.uniform(0, 2, 9000), np.array([0, 0, 1, 0.0])
    relevant = rng.random(9000) < expit([2, -1, -0.5, 0.3] @ inputs)
    cells = logistic.Cells(np.arange(9000), np.zeros(9000, int), relevant, weights)

    def loss(w):
        return (
            weights @ (np.logaddexp(0, w @ inputs) - relevant * (w @ inputs)) + np.sum((w - prior) ** 2) / 2
        )

    best = optimize.minimize(loss, prior, bounds=[(0, None)] * 2 + [(None, None)] * 2).x
    assert best[1] == 0
    np.testing.assert_allclose(logistic.shared_weights(list(inputs), cells, 2, prior), best, atol=2e-3)


def test_a_sample_of_cells_stands_for_all_the_known_ones():
    rng = np.random.default_rng(0)
    known = labelled(rng.random((3000, 200)) < 0.01)
    known.signs[:, :50] = 0
    cells = stacking.sample([BaseScores(rng.normal(0, 0.02, (3000, 200)))], known, seed=0)
    assert len(cells.rows) < 50_000
    assert cells.labels.min() == 50
    assert cells.weights.sum() == pytest.approx(3000 * 150, rel=0.02)
    assert cells.weights @ cells.relevant == (known.signs > 0).sum()


def test_probabilities_approach_the_true_ones_and_a_useless_member_gets_no_say():
    rng = np.random.default_rng(0)
    truth = expit(2 * rng.normal(size=(6000, 5)) - np.arange(5))
    Y, scores = (
        rng.random(truth.shape) < truth,
        np.float32([rng.random(truth.shape), np.log(truth / (1 - truth)) / 9]),
    )
    stack = stacking.fit(list(map(BaseScores, scores[:, :4000])), labelled(Y[:4000]), seed=0)
    assert np.abs(expit(stack.logits(list(scores[:, 4000:]))) - truth[4000:]).mean() < 0.015


def test_a_label_without_features_learns_from_the_one_that_it_follows():
    rng = np.random.default_rng(0)
    Y = rng.random((3000, 6)) < 0.3
    Y[:, 1] = Y[:, 0]
    scores = np.float32(Y + rng.normal(0, 0.2, Y.shape))
    scores[:, 1] = 0.3
    stack = stacking.fit([BaseScores(scores[:2000])], labelled(Y[:2000]), seed=0)
    alone, informed = (expit(part.logits([scores[2000:]]))[:, 1] for part in (stack.blend, stack))
    assert log_loss(Y[2000:, 1], alone) > 0.55
    assert log_loss(Y[2000:, 1], informed) < 0.2


def test_labels_cannot_be_read_from_means_that_left_them_out():
    Y = np.random.default_rng(0).random((40, 4)) < 0.4
    scores = np.float32((Y.sum(axis=0) - Y) / 39)
    logits = stacking.fit([BaseScores(scores)], labelled(Y), seed=0).logits([scores])
    assert np.ptp(logits, axis=0).max() < 1e-4
