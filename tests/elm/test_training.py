import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jaxml import elm, metrics

SMALL = {"n_hidden": 24, "window": 40}


def test_train_is_init_with_a_sample_and_then_update(p):
    X, Y = (
        pd.DataFrame(p.X[:100] * 50 + 9, columns=list("uvwxyz")),
        pd.DataFrame(p.Y[:100], columns=list("abcd")),
    )
    state, expected = elm.train(X, Y, seed=3, **SMALL), elm.update(p.init(seed=3, sample=X), X, Y)
    np.testing.assert_array_equal(state.coef, expected.coef)
    assert (state.feature_names, state.label_names) == (tuple("uvwxyz"), tuple("abcd"))


def test_a_weight_repeats_or_drops_a_row_in_the_input_scale_too(p):
    counts = np.arange(100) % 3
    weighted = elm.train(p.X[:100], p.Y[:100], sample_weight=counts, **SMALL)
    repeated = elm.train(p.X[:100].repeat(counts, axis=0), p.Y[:100].repeat(counts, axis=0), **SMALL)
    np.testing.assert_allclose(weighted.coef, repeated.coef, atol=1e-5)


def test_training_needs_rows(p):
    with pytest.raises(ValueError, match="no rows"):
        elm.train(p.X[:0], p.Y[:0])
    with pytest.raises(ValueError, match="positive weight"):
        elm.train(p.X, p.Y, sample_weight=0)


@pytest.mark.one_layout
def test_several_devices_learn_shards_and_merge_into_the_batch_solution():
    script = """
import jax, numpy as np
from jaxml import elm
from jaxml.elm import training
training._ROUND_ROWS = 16
X = np.random.default_rng(0).normal(size=(61, 3))
state = elm.train(X, X > 0, n_hidden=8, dtype="float64", threshold=0.0, devices=jax.devices("cpu")[::-1])
H = elm.hidden(state, X)
exact = np.linalg.solve(H.T @ H + 0.5 * np.eye(8), H.T @ np.sign(X))
print(state.rows_seen, state._ridge.device.id, abs(state.coef - exact).max())
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    rows, device, error = map(float, result.stdout.split())
    assert (rows, device) == (61, 1)
    assert error < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize(("name", "hamming", "micro_f1"), [("yeast", 0.198, 0.665), ("medical", 0.018, 0.74)])
def test_the_defaults_reach_their_quality_on_dense_features_and_on_text(real_data, name, hamming, micro_f1):
    X, Y, X_test, Y_test = real_data(name)
    states = [elm.train(X, Y, seed=seed) for seed in range(5)]
    at_zero = [metrics.evaluate(Y_test, elm.predict(state, X_test, threshold=0)) for state in states]
    learnt = [metrics.evaluate(Y_test, elm.predict(state, X_test, min_labels=1)) for state in states]
    assert np.mean([result["hamming_loss"] for result in at_zero]) <= hamming
    assert np.mean([result["micro_f1"] for result in learnt]) >= micro_f1


def test_a_series_of_thresholds_is_matched_to_the_labels_by_name():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(20, 3)), pd.DataFrame(rng.integers(2, size=(20, 2)), columns=["a", "b"])
    labels = elm.predict(elm.train(X, Y, n_hidden=8), X, threshold=pd.Series({"b": -99, "a": 99}))
    assert labels.tolist() == [[0, 1]] * 20
