import numpy as np
import pytest

from jaxml import elm


def test_late_labels_equal_batch_ridge_with_earlier_rows_negative(p):
    early = elm.update(p.init(2), p.X[:100], p.Y[:100, :2])
    state = elm.add_labels(early, 2)
    np.testing.assert_array_equal(
        elm.decision_function(state, p.probe)[:, :2], elm.decision_function(early, p.probe)
    )
    Y = p.Y[:200].copy()
    Y[:100, 2:] = 0
    state = elm.update(state, p.X[100:200], Y[100:])
    p.assert_batch(state, p.X[:200], Y)
    for count in (12, 30):  # to the edge of the spare columns, and past it
        state, Y = elm.add_labels(state, count), np.pad(Y, ((0, 0), (0, count)))
        p.assert_batch(state, p.X[:200], Y)


def test_new_labels_need_names_exactly_when_the_old_have_them(p):
    named = p.init(2, label_names=["a", "b"])
    assert elm.add_labels(named, 1, names=["c"]).label_names == ("a", "b", "c")
    for state, names, message in (
        (named, None, "have names"),
        (named, ["a"], "each once"),
        (p.init(), ["c"], "no names"),
    ):
        with pytest.raises(ValueError, match=message):
            elm.add_labels(state, 1, names=names)


@pytest.mark.parametrize("cut", [0, 1, 100, 190])
def test_merging_equals_the_joint_batch_solution(p, cut):
    a, b = (
        elm.update(p.init(), p.X[rows], p.Y[rows], sample_weight=p.weights[rows])
        for rows in (slice(cut), slice(cut, 200))
    )
    state = elm.merge(a, b)
    p.assert_batch(state, p.X[:200], p.Y[:200], p.weights[:200])
    assert state.rows_seen == 200
    assert elm.running_metrics(state, recent=True)["rows"] == np.count_nonzero(p.weights[160:200])
    counts = [elm.running_metrics(part)["true_positives"] for part in (a, b, state)]
    assert counts[0] + counts[1] == pytest.approx(counts[2])
    p.assert_batch(
        elm.update(state, p.X[200:250], p.Y[200:250]), p.X[:250], p.Y[:250], [*p.weights[:200], *[1] * 50]
    )


def test_rows_learnt_one_by_one_survive_every_revision(p):
    a, b = (p.feed(p.init(), p.X[rows], p.Y[rows], range(1, 9))[0] for rows in (slice(9), slice(9, 18)))
    p.assert_batch(elm.with_ridge(elm.merge(a, b), 2), p.X[:18], p.Y[:18])
    p.assert_batch(elm.with_ridge(a, 2), p.X[:9], p.Y[:9])
    p.assert_batch(elm.add_labels(a, 12), p.X[:9], np.pad(p.Y[:9], ((0, 0), (0, 12))))


def test_merging_pools_the_evidence_for_the_threshold(p):
    learnt = elm.update(p.init(), p.X[:96], p.Y[:96])
    assert elm.merge(p.init(), learnt).threshold == learnt.threshold != 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seed": 1}, "hidden layers"),
        ({"input_scale": 2}, "hidden layers"),
        ({"threshold": 0.0}, "settings"),
        ({"window": 5}, "settings"),
        ({"ridge": 2}, "with_ridge"),
        ({"n_labels": 3}, "add_labels"),
        ({"forgetting": 0.9}, "forgetting=1"),
    ],
)
def test_states_that_cannot_be_joined_exactly_are_refused(p, settings, message):
    with pytest.raises(ValueError, match=message):
        elm.merge(p.init(), p.init(**settings))


@pytest.mark.parametrize("ridge", [0.004, 0.1, 300.0])
def test_another_ridge_equals_having_had_it_from_the_start(p, ridge):
    state = elm.with_ridge(elm.update(p.init(), p.X[:16], p.Y[:16]), ridge)
    assert state.ridge == ridge
    p.assert_batch(state, p.X[:16], p.Y[:16], atol=5e-4)
    p.assert_batch(elm.update(state, p.X[16:116], p.Y[16:116]), p.X[:116], p.Y[:116], atol=5e-4)


def test_the_ridge_cannot_be_lowered_past_the_precision_even_in_steps(p):
    state = elm.with_ridge(elm.update(p.init(), p.X[:50], p.Y[:50]), 0.01)
    with pytest.raises(ValueError, match="not precise enough"):
        elm.with_ridge(state, 0.001)
    with pytest.raises(ValueError, match="not precise enough"):
        elm.choose_ridge(state, candidates=[0.001, 1])


@pytest.mark.parametrize(("rows", "noise"), [(20, 0.0), (300, 0.0), (300, 0.35)])
def test_the_chosen_ridge_minimises_batch_generalised_cross_validation(p, rows, noise):
    X, weights = p.X[:rows], p.weights[:rows]
    Y = p.Y[:rows] ^ (np.random.default_rng(0).random((rows, 4)) < noise)
    state = elm.update(p.init(), X, Y, sample_weight=weights)
    scale, n = np.sqrt(weights)[:, None], np.count_nonzero(weights)
    H, T = scale * elm.hidden(state, X), scale * (2.0 * Y - 1)

    def error(ridge):
        hat = H @ np.linalg.solve(H.T @ H + ridge * np.eye(24), H.T)
        return np.sum((T - hat @ T) ** 2) / (n - np.trace(hat)) ** 2

    chosen = elm.choose_ridge(state)
    assert chosen.ridge == pytest.approx(min(0.5 * 2 ** (np.arange(-12, 21) / 2), key=error))
    assert elm.choose_ridge(state, candidates=[0.01, 0.3, 9]).ridge == min([0.01, 0.3, 9], key=error)
    p.assert_batch(chosen, X, Y, weights, atol=2e-4)


def test_choosing_a_ridge_needs_rows_that_have_not_faded(p):
    with pytest.raises(ValueError, match="fewer than 2 rows"):
        elm.choose_ridge(p.init())
    with pytest.raises(ValueError, match="forgetting=1"):
        elm.choose_ridge(p.init(forgetting=0.9))
