import jax
import numpy as np
import pytest
from scipy import sparse, special
from sklearn.metrics.pairwise import rbf_kernel

from jaxml import elm

FORMULAS = {
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": special.expit,
    "sine": np.sin,
    "hard_limit": lambda z: z >= 0,
    "triangular": lambda z: np.maximum(1 - np.abs(z), 0),
    "radial": lambda z: np.exp(-(z**2)),
}


@pytest.fixture(scope="module")
def text():
    X = sparse.random(50, 40, density=0.1, format="lil", random_state=0)
    X[3] = 0
    return sparse.csr_matrix(X)


@pytest.mark.parametrize("activation", FORMULAS)
def test_the_papers_layer_follows_its_formula(p, activation):
    state = p.init(layer="paper", activation=activation)
    W, b = np.asarray(state._layer.weights), np.asarray(state._layer.bias)
    assert -1 <= W.min() < -0.9 < 0.9 < W.max() <= 1
    assert 0 <= b.min() < b.max() <= 1
    np.testing.assert_allclose(elm.hidden(state, p.probe), FORMULAS[activation](p.probe @ W + b), atol=1e-5)


def test_fourier_features_approach_the_rbf_kernel(p):
    H = elm.hidden(p.init(activation="fourier", n_hidden=2000, input_scale=0.4), p.probe)[:, :-1]
    np.testing.assert_allclose(H @ H.T, rbf_kernel(p.probe, gamma=0.4**2 / 2), atol=0.1)


def test_a_sample_removes_each_features_units_and_offset(p):
    X = p.probe.astype(np.float64)
    X[:, 5] = 0.1
    moved = X * [1e-6, 1, 1e6, 1, 1, 1] + [0, 1e4, 0, 1e10, 0, 7]
    np.testing.assert_allclose(
        elm.hidden(p.init(sample=moved), moved), elm.hidden(p.init(sample=X), X), atol=1e-5
    )


def test_text_is_scaled_alike_sparse_dense_traced_and_at_any_length(text):
    state, dense = (elm.init(jax.random.key(0), 40, 1, n_hidden=24, sample=X) for X in (text, text.toarray()))
    expected = elm.hidden(state, text)
    for H in (
        elm.hidden(dense, text.toarray()),
        elm.hidden(state, text * 1e30),
        jax.jit(elm.hidden)(state, text.toarray() * 1e30),
        np.vstack([elm.hidden(state, row) for row in text]),
    ):
        np.testing.assert_allclose(H, expected, atol=1e-6)


def test_one_large_column_does_not_drown_the_words(text):
    X = sparse.hstack([text, np.full((50, 1), 1e6)]).tocsr()
    H = elm.hidden(elm.init(jax.random.key(0), 41, 1, n_hidden=24, sample=X), X)
    assert H.std(axis=0).mean() > 0.005


def test_no_rows_give_an_empty_result_and_an_overflow_is_refused(p):
    assert elm.predict(p.init(), p.X[:0]).shape == (0, 4)
    with pytest.raises(ValueError, match="overflows float32"):
        elm.decision_function(p.init(input_scale=1e10), p.probe * 1e35)


@pytest.mark.parametrize(
    "settings",
    [
        {"ridge": 0},
        {"ridge": 1e-300},
        {"n_hidden": 0},
        {"activation": "tanh"},
        {"layer": "uniform"},
        {"forgetting": 0.01},
        {"forgetting": 1.1},
        {"threshold": "macro_f1"},
        {"threshold": np.nan},
        {"unknown": "zero"},
        {"window": 0},
        {"min_labels": -1},
        {"input_scale": [1, 2]},
        {"input_scale": 1, "sample": np.ones((2, 6))},
        {"label_names": ["a"]},
        {"dtype": "float16"},
    ],
)
def test_a_bad_setting_is_refused_by_name(p, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        p.init(**settings)
