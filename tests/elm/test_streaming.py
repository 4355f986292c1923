import dataclasses
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jaxml import elm
from jaxml.solvers import rls

RAGGED = [1, 2, 2, 9, 60, 61, 190, 1100]


@pytest.mark.parametrize("cuts", [[], RAGGED, range(1, 1200), range(100, 1200, 100)])
def test_any_chunking_equals_batch_ridge(p, cuts):
    state, _ = p.feed(p.init(), p.X, p.Y, cuts)
    p.assert_batch(state, p.X, p.Y)
    assert state.rows_seen == 1200


def test_weights_are_current_after_every_row_from_the_first(p):
    state, rows = p.init(), [0, 0, 0, 1, 2, 1]
    for count, row in enumerate(rows, start=1):
        state = elm.update(state, p.X[[row]], p.Y[[row]])
        p.assert_batch(state, p.X[rows[:count]], p.Y[rows[:count]])
    np.testing.assert_allclose(
        elm.hidden(state, p.probe) @ state.coef, elm.decision_function(state, p.probe), atol=1e-6
    )


def test_row_weights_equal_weighted_batch_ridge(p):
    p.assert_batch(p.feed(p.init(), p.X, p.Y, RAGGED, p.weights)[0], p.X, p.Y, p.weights)


@pytest.mark.parametrize("ridge", [0.5, 1e-3])
def test_each_row_is_scored_by_exactly_the_rows_before_it(p, ridge):
    start = p.init(ridge=ridge)
    for cuts in ([], RAGGED):
        _, scores = p.feed(start, p.X, p.Y, cuts, p.weights)
        assert not scores[0].any()
        for i in [*range(1, 70), 127, 128, 1023, 1024, 1199]:
            expected = p.batch_scores(start, p.X[:i], p.Y[:i], p.weights[:i], at=p.X[[i]])
            np.testing.assert_allclose(scores[[i]], expected, atol=3e-4 if ridge < 0.5 else 2e-5)


def test_a_rows_own_and_later_labels_do_not_touch_its_score(p):
    flipped = np.vstack([p.Y[:20], 1 - p.Y[20:50]])
    one, other = (elm.prequential(p.init(), p.X[:50], Y)[1] for Y in (p.Y[:50], flipped))
    np.testing.assert_array_equal(one[:21], other[:21])
    assert np.abs(one[21:] - other[21:]).max() > 0.1


def test_the_papers_literal_recursion_agrees_in_float64(p):
    state = p.init(layer="paper", activation="sigmoid", threshold=0.0, ridge=1e-11, dtype="float64")
    H, T = elm.hidden(state, p.X[:400]), 2.0 * p.Y[:400] - 1
    M = np.linalg.inv(H[:200].T @ H[:200])
    beta = M @ H[:200].T @ T[:200]
    for h, t in zip(np.split(H[200:], 20), np.split(T[200:], 20), strict=True):
        M = M - M @ h.T @ np.linalg.inv(np.eye(10) + h @ M @ h.T) @ h @ M
        beta = beta + M @ h.T @ (t - h @ beta)
    state, scores = p.feed(state, p.X[:400], p.Y[:400], range(10, 400, 10))
    np.testing.assert_allclose(state.coef, beta, atol=1e-7)
    assert scores.dtype == np.float64
    assert not jax.config.read("jax_enable_x64")


@pytest.mark.slow
@pytest.mark.parametrize("ridge", [1.0, 1e-3])
@pytest.mark.one_layout
def test_a_million_float32_rows_stay_on_the_batch_solution_in_flat_memory(p, ridge):
    rng, state = np.random.default_rng(1), p.init(ridge=ridge)
    gram, moment, rule, held = ridge * np.eye(24), 0, rng.normal(size=(6, 4)), []
    for _ in range(10):
        X = rng.standard_normal((102_400, 6), np.float32)
        Y = X @ rule + rng.normal(size=(len(X), 4)) > 1
        state, H = elm.update(state, X, Y), elm.hidden(state, X).astype(np.float64)
        gram, moment = gram + H.T @ H, moment + H.T @ (2.0 * Y - 1)
        held.append(sum(array.nbytes for array in jax.live_arrays()))
    expected = elm.hidden(state, p.probe) @ np.linalg.solve(gram, moment)
    np.testing.assert_allclose(elm.decision_function(state, p.probe), expected, atol=1e-3)
    assert held[-1] <= held[0]


@pytest.mark.slow
@pytest.mark.one_layout
def test_a_million_single_rows_are_not_lost_to_rounding(p):
    rng, start = (
        np.random.default_rng(1),
        p.init(layer="paper", activation="sigmoid", n_hidden=24, input_scale=0.3),
    )
    X = rng.standard_normal((1_024_000, 6), np.float32)
    H, T = elm.hidden(start, X), np.sign(X[:, :1] + X[:, 1:2] ** 2 - 1)
    fit = rls.fit_of(np.asarray(start._learnt.regression.root), np.zeros((24, 1), np.float32))
    rows = H[:, None], T[:, None], np.ones_like(T)
    fit, _ = jax.lax.scan(lambda fit, row: (rls.absorb(fit, *row)[0], None), fit, rows)
    H = H.astype(np.float64)
    exact = np.linalg.solve(H.T @ H + 0.5 * np.eye(24), H.T @ T)
    np.testing.assert_allclose(H[:100] @ np.asarray(fit.coef + fit.carry), H[:100] @ exact, atol=3e-4)


def test_a_small_ridge_is_solved_down_to_the_value_that_a_refusal_names(p):
    with pytest.raises(ValueError, match=r"ridge 1e-09.*at least (\S+),.*float64") as refusal:
        elm.update(p.init(ridge=1e-9), p.X[:50], p.Y[:50])
    least = float(str(refusal.value).split("at least ")[1].split(",")[0])
    p.assert_batch(elm.update(p.init(ridge=least), p.X[:50], p.Y[:50]), p.X[:50], p.Y[:50], atol=1e-3)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda X, Y: (np.where(X[7, 2] == X, np.nan, X), Y, None), r"X\[7, 2\] is NaN"),
        (lambda X, Y: (X[:, :5], Y, None), "6 features"),
        (lambda X, Y: (X, Y[:, :3], None), "add_labels"),
        (lambda X, Y: (X, Y[:-1], None), "100 rows but Y has 99"),
        (lambda X, Y: (X, 2 * Y, None), "Labels must be"),
        (lambda X, Y: (X, np.where(Y, np.nan, 0), None), 'unknown="skip"'),
        (lambda X, Y: (X, Y, -np.ones(100)), "sample_weight"),
        (lambda X, Y: (X, Y, np.full(100, 1e300)), "too large"),
        (lambda X, Y: (np.where(X[77, 2] == X, 1e6, X), Y, None), "Row 77 of X is too large"),
        (lambda X, Y: (X * 1e19, Y, np.zeros(100)), "too large"),
    ],
)
def test_a_bad_block_is_refused_and_the_state_is_as_it_was(p, fault, message):
    state = elm.update(p.init(), p.X[:50], p.Y[:50])
    before = pickle.dumps(state)
    X, Y, weights = fault(p.X[:100], p.Y[:100])
    with pytest.raises(ValueError, match=message):
        elm.update(state, X, Y, sample_weight=weights)
    assert pickle.dumps(state) == before


def test_rows_with_unknown_labels_can_be_scored_and_left_out(p):
    Y = p.Y[:100].astype(float)
    Y[::3, 1] = np.nan
    known = ~np.isnan(Y).any(axis=1)
    state, scores = elm.prequential(p.init(unknown="skip"), p.X[:100], Y)
    p.assert_batch(state, p.X[:100], p.Y[:100], known)
    np.testing.assert_allclose(
        scores[[99]], p.batch_scores(state, p.X[:100], p.Y[:100], known, at=p.X[[99]]), atol=2e-5
    )
    assert elm.running_metrics(state)["rows"] == known.sum()


def test_sparse_rows_and_signed_labels_are_the_same_rows(p):
    state = elm.update(p.init(), sparse.csr_matrix(p.X[:40]), sparse.csr_matrix(p.Y[:40]))
    p.assert_batch(elm.update(state, p.X[40:90], 2 * p.Y[40:90] - 1), p.X[:90], p.Y[:90])


def test_a_ragged_stream_compiles_a_handful_of_times(p, compilations):
    state = p.init()
    with compilations() as seen:
        for count in [*range(70), 333, 800, 1200]:
            state = elm.update(state, p.X[:count], p.Y[:count])
    assert len(seen) <= 5


def test_a_pickled_or_fetched_state_continues_bit_for_bit(p):
    state = elm.update(p.init(), p.X[:50], p.Y[:50])
    expected = elm.update(state, p.X[50:100], p.Y[50:100])
    for copy in (pickle.loads(pickle.dumps(state)), jax.device_get(state)):
        assert jax.tree.all(
            jax.tree.map(np.array_equal, elm.update(copy, p.X[50:100], p.Y[50:100]), expected)
        )


def test_counts_go_on_past_32_bits(p):
    state = p.init()
    totals = state._learnt.totals.at[0].set(2.0**31)
    learnt = dataclasses.replace(state._learnt, rows_seen=np.array([2**32 - 2, 0], np.uint32), totals=totals)
    state, _ = p.feed(dataclasses.replace(state, _learnt=learnt), p.X[:5], p.Y[:5], range(1, 5))
    assert state.rows_seen == 2**32 + 3
    assert elm.running_metrics(state)["rows"] == 2**31 + 5


def test_named_columns_are_matched_and_a_new_tag_is_added(p):
    X, Y = pd.DataFrame(p.X[:100], columns=list("uvwxyz")), pd.DataFrame(p.Y[:100], columns=list("abcd"))
    state = elm.update(
        p.init(3, feature_names=X.columns, label_names=["a", "b", "c"]), X[:50], Y[:50][["c", "a", "b"]]
    )
    state = elm.update(state, X[50:].iloc[:, ::-1], Y[50:].iloc[:, ::-1])
    assert state.label_names == tuple("abcd")
    p.assert_batch(state, p.X[:100], np.where(np.arange(100)[:, None] < 50, [1, 1, 1, 0], 1) * p.Y[:100])
    with pytest.raises(ValueError, match="missing: 'a'; new: 'A'"):
        elm.update(state, X, Y.rename(columns={"a": "A"}))


def faded(state, forgetting):
    """The documented objective: each row's weight, and what is left of the ridge."""
    rows = state.rows_seen
    return forgetting ** np.arange(rows)[::-1], state.ridge * forgetting ** (rows % state.restore_every)


@pytest.mark.parametrize(
    ("forgetting", "cuts"),
    [
        pytest.param(0.9, [1, 2, 40, 41, 87], marks=pytest.mark.one_layout),
        pytest.param(0.995, [37], marks=pytest.mark.slow),
    ],
)
def test_forgetting_equals_its_batch_objective_however_the_rows_are_cut(p, forgetting, cuts):
    state, scores = p.feed(p.init(forgetting=forgetting), p.X[:1037], p.Y[:1037], cuts, p.weights)
    weights, ridge = faded(state, forgetting)
    p.assert_batch(state, p.X[:1037], p.Y[:1037], weights * p.weights[:1037], ridge)
    for i in (255, 256, 257, 1000):
        ridge = 0.5 * forgetting ** (i % state.restore_every)
        expected = p.batch_scores(state, p.X[:i], p.Y[:i], weights[-i:] * p.weights[:i], ridge, at=p.X[[i]])
        np.testing.assert_allclose(scores[[i]], expected, atol=2e-5)


@pytest.mark.one_layout
def test_forgetting_stays_bounded_on_equal_rows_and_recovers(p):
    X, Y = (np.vstack([np.repeat(part[:1], 1000, axis=0), part[:100]]) for part in (p.X, p.Y))
    state = elm.update(p.init(forgetting=0.9), X[:1000], Y[:1000])
    assert np.linalg.norm(state._learnt.regression.root, 2) ** 2 < 4 / state.ridge
    state = elm.update(state, X[1000:], Y[1000:])
    p.assert_batch(state, X, Y, *faded(state, 0.9))
