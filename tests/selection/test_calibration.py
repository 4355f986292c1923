import jax
import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit
from sklearn.metrics import log_loss

from jaxml.model.rule import Rule
from jaxml.selection import calibration

ROWS, LABELS = 400, 7
ONES = np.ones(ROWS)


def probabilities(scores, slope, intercept):
    return Rule(None, calibration=(slope, intercept)).probabilities(scores)


def sample(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    signs = np.where(rng.random((rows, LABELS)) < np.geomspace(0.5, 0.01, LABELS), 1, -1)
    return signs, (0.4 * signs + 0.4 * rng.normal(size=signs.shape) - 0.5).astype(np.float32)


def scipy_fit(y, s, w, prior_slope, precision):
    p, n = w @ y, w @ ~y
    targets = np.where(y, (p + 0.5) / (p + 1), 0.5 / (n + 1))

    def gradient(line):
        residual = w * (expit(line[0] * s + line[1]) - targets)
        return [residual @ s + precision * (line[0] - prior_slope), residual.sum()]

    result = optimize.root(gradient, [1.0, 0.0], tol=1e-10)
    assert result.success
    return result.x


@pytest.mark.parametrize("block_cells", [3 * ROWS, 2**18])
def test_sigmoids_equal_a_float64_scipy_fit(block_cells, monkeypatch):
    monkeypatch.setattr(calibration, "_BLOCK_CELLS", block_cells)
    signs, scores = sample(0)
    rng = np.random.default_rng(1)
    signs[rng.random(signs.shape) < 0.1] = 0
    weights = rng.integers(4, size=ROWS).astype(float)
    labels = [(y > 0, s.astype(float), weights * (y != 0)) for y, s in zip(signs.T, scores.T, strict=True)]
    alone = [scipy_fit(y, s, w, 0, 0.01 * np.cov(s, aweights=w, ddof=0))[0] for y, s, w in labels]
    votes = np.sort(np.repeat(alone, [int(min(w @ y, w @ ~y, 20)) for y, _, w in labels]))
    typical = votes[(len(votes) - 1) // 2]
    expected = [scipy_fit(*label, typical, 4 / typical**2) for label in labels]
    np.testing.assert_allclose(np.transpose(calibration.fit(signs, scores, weights)), expected, atol=1e-8)


def test_new_rows_have_a_lower_log_loss_than_the_label_frequency():
    (signs, scores), (new_signs, new_scores) = sample(0), sample(1, rows=20_000)
    chances = probabilities(new_scores, *calibration.fit(signs, scores, ONES))
    for y, new, chance in zip(signs.T > 0, new_signs.T > 0, chances.T, strict=True):
        assert log_loss(new, chance) < 0.8 * log_loss(new, np.full(len(new), y.mean()))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_degenerate_labels_stay_finite_increasing_and_near_their_frequency(scale):
    signs, scores = sample(2)
    signs[:, 0], signs[:, 1], signs[:, 2] = -1, 1, 0
    scores[:, 3] = 0.1
    scores[:, 4] = signs[:, 4]
    signs[:, 5:] = -1
    signs[0, 5:], scores[0, 5:] = 1, (50, -1000)
    slope, intercept = calibration.fit(signs, scores * scale, ONES)
    assert np.isfinite([slope, intercept]).all()
    assert (slope > 0).all()
    means = probabilities(scores * np.float64(scale), slope, intercept).mean(axis=0)
    np.testing.assert_allclose(np.delete(means, 2), np.delete((signs > 0).mean(axis=0), 2), atol=0.005)


def test_misleading_scores_give_the_frequency_in_the_same_order():
    signs, scores = sample(3)
    sigmoids = calibration.fit(signs, -scores, ONES)
    assert (sigmoids.slope > 0).all()
    chances = probabilities(-scores, *sigmoids)
    np.testing.assert_allclose(chances[:, 0], np.mean(signs[:, 0] > 0), atol=0.005)


def test_the_units_of_scores_and_small_weights_do_not_matter():
    signs, scores = sample(4)
    moved = scores.astype(float) * 1000 + 1e6
    np.testing.assert_allclose(
        probabilities(moved, *calibration.fit(signs, moved, ONES / ROWS)),
        probabilities(scores, *calibration.fit(signs, scores, ONES)),
        atol=1e-5,
    )


def test_probabilities_trace_and_keep_the_precision_of_the_scores():
    signs, scores = sample(5)
    sigmoids = calibration.fit(signs, scores, ONES)
    host, traced = (f(scores, *sigmoids) for f in (probabilities, jax.jit(probabilities)))
    assert host.dtype == traced.dtype == np.float32
    np.testing.assert_allclose(traced, host, atol=1e-6)
