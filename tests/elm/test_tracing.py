import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxml import elm
from jaxml.elm import step
from jaxml.runtime.backend import VMAPPED

update = jax.jit(elm.update)


def test_update_under_jit_equals_batch_ridge(p):
    state = update(p.init(), p.X[:70], p.Y[:70], sample_weight=p.weights[:70])
    p.assert_batch(state, p.X[:70], p.Y[:70], p.weights[:70])
    eager = elm.update(p.init(), p.X[:70], p.Y[:70], sample_weight=p.weights[:70])
    assert elm.running_metrics(state) == pytest.approx(elm.running_metrics(eager), rel=1e-5)


@pytest.mark.parametrize(
    ("part", "value"), [(0, np.nan), (0, np.inf), (0, 1e9), (1, np.nan), (2, -1), (2, np.nan)]
)
def test_under_jit_a_bad_block_changes_nothing_and_is_counted(p, part, value):
    block = [array[:70].astype(np.float32) for array in (p.X, p.Y, p.weights + 1)]
    before = update(p.init(), *block[:2], sample_weight=block[2])
    jax.block_until_ready(before)  # the call reads its arguments in place
    block[part][66] = value
    after = update(before, *block[:2], sample_weight=block[2])
    same = jax.tree.leaves_with_path(jax.tree.map(np.array_equal, before, after))
    assert [path[-1].name for path, equal in same if not equal] == ["skipped_blocks"]
    assert after.skipped_blocks == 1
    assert elm.update(after, p.X[:1], p.Y[:1]).rows_seen == 71


def test_an_ensemble_is_drawn_and_scanned_under_vmap(p):
    def member(key):
        state = elm.init(key, 6, 4, n_hidden=24)
        rows = p.X[:20, None], p.Y[:20, None]
        return jax.lax.scan(lambda state, row: (elm.update(state, *row), None), state, rows)[0]

    states = jax.jit(jax.vmap(member))(jax.random.split(jax.random.key(0), 2))
    for i in range(2):
        p.assert_batch(jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], states), p.X[:20], p.Y[:20])


def test_scores_and_labels_under_jit_and_grad_match_the_host(p):
    state = elm.update(p.init(), p.X[:100], p.Y[:100])
    np.testing.assert_array_equal(
        jax.jit(lambda s, X: elm.predict(s, X, min_labels=1))(state, p.probe),
        elm.predict(state, p.probe, min_labels=1),
    )
    slope = jax.jit(jax.grad(lambda X: elm.decision_function(state, X).sum()))(p.probe[:1])
    moved = p.probe[:1] + np.vstack([np.eye(6), -np.eye(6)]) * 1e-3
    ahead, behind = elm.decision_function(state, moved).sum(axis=1).reshape(2, 6)
    np.testing.assert_allclose(slope[0], (ahead - behind) / 2e-3, atol=2e-3)


def test_concrete_calls_work_inside_a_traced_function(p):
    state = p.init()

    def scores():
        return elm.decision_function(elm.update(state, p.X[:1], p.Y[:1]), p.probe)

    np.testing.assert_array_equal(jax.jit(scores)(), scores())


def test_tracing_refuses_wrong_shapes_and_a_silent_loss_of_precision(p):
    with pytest.raises(ValueError, match="6 features"):
        update(p.init(), p.X[:, :5], p.Y)
    with pytest.raises(ValueError, match="4 labels"):
        update(p.init(), p.X, p.Y[:, :3])
    with pytest.raises(ValueError, match="enable_x64"):
        update(p.init(dtype="float64"), p.X, p.Y)


def test_a_float32_state_stays_float32_when_the_caller_enables_x64(p):
    state = p.init(forgetting=0.9, sample=p.X)
    with jax.enable_x64(True):
        after = jax.eval_shape(elm.update, state, p.X.astype(np.float64), p.Y)
    assert [leaf.dtype for leaf in jax.tree.leaves(after)] == [leaf.dtype for leaf in jax.tree.leaves(state)]


@pytest.mark.parametrize("forgetting", [1, 0.999])
@pytest.mark.one_layout
def test_the_step_lowers_for_cuda_from_shapes_with_full_precision_and_no_callback(p, forgetting):
    state = jax.eval_shape(lambda state: state, p.init(forgetting=forgetting))
    rows, labels = (
        jax.ShapeDtypeStruct((4096, 24), jnp.float32),
        jax.ShapeDtypeStruct((4096, 17), jnp.float32),
    )
    traced = step.learn.trace(state._ridge, state._learnt, rows, labels, state._settings, VMAPPED)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert "callback" not in text


def test_training_on_concrete_rows_inside_jit_runs_as_usual(p):
    def scores(rows):
        return elm.decision_function(elm.train(p.X, p.Y, n_hidden=20), rows)

    np.testing.assert_allclose(jax.jit(scores)(p.X[:5]), scores(p.X[:5]), atol=1e-4)


def test_a_state_that_is_made_inside_jit_learns_traced_rows(p):
    def scores(X, Y):
        state = elm.update(elm.train(p.X[:50], p.Y[:50], n_hidden=20), X, Y)
        return elm.decision_function(state, p.X[:5])

    np.testing.assert_allclose(
        jax.jit(scores)(p.X[50:70], p.Y[50:70]), scores(p.X[50:70], p.Y[50:70]), atol=1e-3
    )


@pytest.mark.parametrize(
    "revise", [lambda s: elm.with_ridge(s, 2.0), elm.choose_ridge, lambda s: elm.merge(s, s)]
)
def test_a_concrete_state_is_revised_inside_jit(p, revise):
    state = elm.train(p.X, p.Y, n_hidden=20)

    def scores(rows):
        return elm.decision_function(revise(state), rows)

    np.testing.assert_allclose(jax.jit(scores)(p.X[:5]), scores(p.X[:5]), atol=1e-4)
