"""Training under jit, vmap and grad, against ordinary calls and float64 differences of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxml
from jaxml import elm, kernels, ridge, svm
from tests.oracles import documents, tagged

ROWS, LABELS = tagged(70)
X, Y, NEW = ROWS[:60], LABELS[:60].astype(float), ROWS[60:]
X[1] = X[0]
RNG = np.random.default_rng(0)
WEIGHTS, MIX = RNG.uniform(0.5, 2, 60), RNG.normal(size=(10, 3))
PARTIAL = np.where(RNG.random(Y.shape) < [0.2, 0, 0.1], np.nan, Y)


def with_svm(p, Y=Y, **options):
    weight = svm.DEC(p["costs"][0]) if options.pop("dec", False) else p["costs"]
    options |= {"C": p["strength"], "class_weight": weight, "kernel": kernels.RBF(p["gamma"])}
    return svm.train(p["X"], Y, sample_weight=p["weights"], **options)


def with_ridge(p, Y=Y, **options):
    options |= {"alpha": p["strength"] / 10, "kernel": kernels.RBF(p["gamma"])}
    return ridge.train(p["X"], Y, sample_weight=p["weights"], **options)


def with_elm(p, Y=Y, **options):
    return elm.train(p["X"], Y, sample_weight=p["weights"], ridge=p["strength"], n_hidden=24, **options)


POINT = {"X": X, "weights": WEIGHTS, "strength": 2.0, "gamma": 0.8, "costs": np.array([1.2, 2.0, 0.7])}
LEARNERS = {
    "svm": with_svm,
    "svm with DEC and unknown cells": lambda p, **o: with_svm(p, PARTIAL, dec=True, **o),
    "ridge": with_ridge,
    "ridge with unknown cells": lambda p, **o: with_ridge(p, PARTIAL, **o),
    "ridge with landmarks": lambda p, **o: with_ridge(p, landmarks=p["X"][2:22], **o),
    "elm": lambda p, **o: with_elm(p, activation="sigmoid", **o),
    "elm that forgets": lambda p, **o: with_elm(p, activation="sine", forgetting=0.95, **o),
}
EVERY = [pytest.param(name, marks=[pytest.mark.slow] * (" " in name)) for name in LEARNERS]


def scores_of(name, point, **options):
    return jaxml.decision_function(LEARNERS[name](point, **options), NEW.copy())


@pytest.mark.parametrize("name", EVERY)
def test_jit_and_vmap_give_the_ordinary_scores(name):
    points = [POINT, jax.tree.map(lambda value: 1.3 * value, POINT)]
    found = jax.jit(jax.vmap(lambda point: scores_of(name, point)))(
        jax.tree.map(lambda *a: np.stack(a), *points)
    )
    expected = [scores_of(name, point) for point in points]
    np.testing.assert_allclose(found, expected, atol=4e-3 if "svm" in name else 2e-4)


@pytest.mark.parametrize("name", EVERY)
def test_gradients_are_within_2_percent_of_float64_differences(name):
    dtype = "float64" if "elm" in name else "float32"  # a seed draws another hidden layer in each precision
    with jax.enable_x64(dtype == "float64"):
        slopes = jax.jit(jax.grad(lambda point: (MIX.copy() * scores_of(name, point, dtype=dtype)).sum()))
        gradient = jax.device_get(slopes(POINT))
    exact = {"dtype": "float64"} | ({"tol": 1e-10} if "svm" in name else {})
    for key, value in POINT.items():
        direction = np.random.default_rng(1).uniform(0, 1, np.shape(value))
        if np.ndim(value) and len(value) == 60:
            direction[1] = direction[0] * (
                value[1] / value[0] if key == "weights" else 1
            )  # equal rows stay so
        ahead, behind = (
            (MIX * scores_of(name, POINT | {key: value + step * direction}, **exact)).sum()
            for step in (1e-5, -1e-5)
        )
        assert np.sum(gradient[key] * direction) == pytest.approx(
            (ahead - behind) / 2e-5, rel=0.02, abs=1e-6
        ), key


@pytest.mark.parametrize("train", [with_svm, with_ridge])
def test_traced_labels_may_be_unknown_or_constant(train):
    labels = np.column_stack([PARTIAL, np.zeros(60), np.ones(60)])
    found = jax.jit(lambda Y: jaxml.decision_function(train(POINT | {"costs": None}, Y), NEW))(labels)
    with pytest.warns(UserWarning, match="one class"):
        expected = jaxml.decision_function(train(POINT | {"costs": None}, labels), NEW)
    np.testing.assert_allclose(found, expected, atol=4e-3)


@pytest.mark.parametrize("train", [with_svm, with_ridge, with_elm])
def test_a_model_that_leaves_jit_predicts_and_saves_as_an_ordinary_one(train, tmp_path):
    model, expected = jax.jit(train)(POINT), train(POINT)
    jaxml.save(model, tmp_path / "model.jaxml")
    for one in model, jaxml.load(tmp_path / "model.jaxml"):
        np.testing.assert_array_equal(jaxml.predict(one, ROWS), jaxml.predict(expected, ROWS))
    if train is with_ridge:
        np.testing.assert_allclose(model.held_out, expected.held_out, atol=1e-4)
        np.testing.assert_allclose(
            jaxml.predict_proba(model, NEW), jaxml.predict_proba(expected, NEW), atol=1e-3
        )


@pytest.mark.parametrize(
    ("train", "succeeded"),
    [
        (with_svm, lambda model: model.report.converged.all()),
        (with_ridge, lambda model: model.solved),
        (with_elm, lambda state: state.skipped_blocks == 0),
    ],
)
def test_bad_traced_values_give_a_status_and_nan_scores(train, succeeded):
    @jax.jit
    def run(point, Y):
        model = train(point, Y)
        return succeeded(model), jaxml.decision_function(model, NEW)

    assert run(POINT, Y)[0]
    for change, labels in [
        ({"strength": -1.0}, Y),
        ({"weights": np.r_[-1, WEIGHTS[1:]]}, Y),
        ({"weights": 0 * WEIGHTS}, Y),
        ({"X": np.where(X[5, 1] == X, np.nan, X)}, Y),
        ({}, 2 * Y),
    ]:
        status, scores = run(POINT | change, labels)
        assert not status, change
        assert np.isnan(scores).all(), change


def test_the_report_says_why_a_traced_label_stopped():
    run = jax.jit(lambda C, steps: svm.train(X, Y, C=C, max_steps=steps).report)
    assert [run(*given).status[0] for given in [(1.0, 999), (1.0, 2), (-1.0, 999)]] == [
        "converged",
        "max_steps",
        "invalid_input",
    ]


def test_a_weight_of_zero_has_a_gradient():
    def loss(weight, **options):
        weights = (
            jnp.where(np.arange(60) == 7, weight, WEIGHTS)
            if not options
            else np.where(np.arange(60) == 7, weight, WEIGHTS)
        )
        return (MIX * scores_of("ridge", POINT | {"weights": weights}, **options)).sum()

    expected = (loss(1e-6, dtype="float64") - loss(0.0, dtype="float64")) / 1e-6
    assert jax.jit(jax.grad(loss))(0.0) == pytest.approx(expected, rel=0.02)


def test_sparse_rows_and_a_precomputed_kernel_can_stand_beside_a_traced_value():
    rows, labels = documents(50, 300)
    K = np.asarray(kernels.matrix(kernels.RBF(0.5), rows))

    def run(C):
        models = (
            svm.train(rows, labels, C=C, kernel=kernels.RBF(0.5)),
            svm.train(K, labels, C=C, kernel=kernels.Precomputed()),
        )
        text = elm.train(rows, sparse.csr_array(labels), ridge=C, n_hidden=24)
        return [jaxml.decision_function(*pair) for pair in zip([*models, text], [rows, K, rows], strict=True)]

    np.testing.assert_allclose(jax.jit(run)(2.0), run(2.0), atol=4e-3)


def test_traced_text_rows_get_the_ordinary_input_scale():
    rows, labels = documents(50, 300)

    def run(X):
        return elm.decision_function(elm.train(X, labels, n_hidden=24), X)

    np.testing.assert_allclose(jax.jit(run)(rows.toarray()), run(rows), atol=2e-4)


@pytest.mark.parametrize(
    "train", [svm.train, lambda X, Y, kernel: ridge.train(X, Y, kernel=kernel, alpha=0.3)]
)
def test_a_kernel_may_close_over_a_traced_value(train):
    def loss(gamma, kernel):
        return (MIX * jaxml.decision_function(train(X, Y, kernel=kernel(gamma)), NEW)).sum()

    def closure(gamma):
        return lambda x, z: jnp.exp(-gamma * jnp.sum((x - z) ** 2))

    found = jax.value_and_grad(loss)(0.8, closure)
    np.testing.assert_allclose(found, jax.value_and_grad(loss)(0.8, kernels.RBF), rtol=0.01)
    model = jax.jit(lambda gamma: train(X, Y, kernel=closure(gamma)))(0.8)
    np.testing.assert_allclose((MIX * jaxml.decision_function(model, NEW)).sum(), found[0], rtol=0.01)


RBF = kernels.RBF(1.0)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda v: svm.train(X, Y, C=v, reduction=svm.ExtremePoints(keep=0.5)), "reduction"),
        (lambda v: svm.train(X, Y, C=v, memory_budget="1GiB"), "memory_budget"),
        (lambda v: svm.train(X, Y, C=v, devices="cpu"), "devices"),
        (lambda v: svm.train(X, Y, C=v, progress=True), "progress"),
        (lambda v: svm.train(X, Y, min_labels=v.astype(int)), "min_labels"),
        (lambda v: ridge.train(X, Y, alpha=v), "kernel"),
        (lambda v: ridge.train(X * v, Y, kernel=RBF), "alpha"),
        (lambda v: ridge.train(X, Y, kernel=RBF, alpha=v, landmarks=9), "landmarks"),
        (lambda v: ridge.train(X, Y, kernel=RBF, alpha=v, groups=np.arange(60)), "groups"),
        (lambda v: jaxml.predict(ridge.train(X, Y, kernel=RBF, alpha=v), X), "threshold"),
        (lambda v: elm.train(X, Y, forgetting=v), "forgetting"),
        (lambda v: elm.train(X, Y, ridge=v, devices="cpu"), "devices"),
    ],
)
def test_an_option_that_cannot_be_traced_is_refused_by_its_name(call, named):
    with pytest.raises(jaxml.InputError) as refused:
        jax.eval_shape(call, 1.0)
    assert refused.value.option == named


def test_float64_is_not_cut_in_silence():
    with pytest.raises(ValueError, match="enable_x64"):
        jax.eval_shape(lambda C: svm.train(X, Y, C=C, dtype="float64"), 1.0)


@pytest.mark.slow
def test_an_svm_gradient_on_bibtex_plans_a_few_kernel_matrices(real_data):
    rows, labels, new, _ = real_data("bibtex")

    def loss(C, gamma):
        return jaxml.decision_function(svm.train(rows, labels, C=C, kernel=kernels.RBF(gamma)), new).mean()

    planned = jax.jit(jax.grad(loss, (0, 1))).lower(4.0, 0.01).compile().memory_analysis()
    assert planned.temp_size_in_bytes < 6 * 4 * rows.shape[0] ** 2
