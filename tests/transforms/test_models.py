"""Trained models and metrics among JAX's other tools: export, sharding, device_put and sparse arrays."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import sparse as jsparse

import jaxml
from jaxml import elm, kernels, metrics, ridge, svm
from tests.oracles import cauchy, documents, tagged

X, Y = tagged(80)
TRAINERS = {
    "svm": svm.train,
    "custom": lambda X, Y: svm.train(X, Y, kernel=cauchy),
    "ridge": lambda X, Y: ridge.train(X, Y, kernel=kernels.Exponential(1.0), alpha=0.3),
    "landmarks": lambda X, Y: ridge.train(X, Y, kernel=kernels.RBF(1.0), alpha=0.3, landmarks=20),
    "elm": lambda X, Y: elm.train(X, Y, n_hidden=24),
}


@pytest.fixture(scope="module", params=TRAINERS)
def model(request):
    return TRAINERS[request.param](X, Y)


def answers(model, X):
    return (
        jaxml.decision_function(model, X),
        jaxml.predict(model, X, min_labels=2),
        *jaxml.top_labels(model, X, k=2),
    )


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


def test_an_export_takes_any_number_of_rows(model):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 6"), jnp.float32)
    exported = jax.export.export(jax.jit(lambda X: answers(model, X)))(rows)
    for count in 1, 33:
        assert_same(exported.call(X[:count].astype(np.float32)), answers(model, X[:count]))


def test_a_model_of_wide_sparse_rows_is_exported_too():
    rows, labels = documents()
    model, shape = svm.train(rows, labels), jax.export.symbolic_shape("rows, 5000")
    exported = jax.export.export(jax.jit(lambda X: answers(model, X)))(
        jax.ShapeDtypeStruct(shape, jnp.float32)
    )
    assert_same(exported.call(rows[:9].toarray().astype(np.float32)), answers(model, rows[:9]))


def test_after_device_put_a_model_scores_saves_and_updates(model, tmp_path):
    moved = jax.device_put(model)
    jaxml.save(moved, tmp_path / "model.jaxml")
    options = {"kernel": cauchy} if isinstance(getattr(model, "kernel", None), kernels.Custom) else {}
    loaded = jaxml.load(tmp_path / "model.jaxml", **options)
    for one in moved, loaded:
        assert_same(answers(one, X), answers(model, X))
        assert_same(answers(one, X[:2]), answers(model, X[:2]))
        if not isinstance(model, svm.Model):
            update = elm.update if isinstance(model, elm.State) else ridge.update
            assert_same(
                answers(update(one, X[:9] + 0.1, Y[:9]), X), answers(update(model, X[:9] + 0.1, Y[:9]), X)
            )


@pytest.mark.parametrize("form", [jsparse.BCOO, jsparse.BCSR])
def test_jax_sparse_arrays_are_rows(model, form):
    rows = form.fromdense(jnp.asarray(X), nse=X.size)
    assert_same(answers(model, rows), answers(model, X))
    assert_same(jax.jit(answers)(model, rows), answers(model, X))


@pytest.mark.parametrize("train", [*TRAINERS.values(), jaxml.fit])
def test_jax_sparse_arrays_are_training_data(train):
    rows, labels = jsparse.BCOO.fromdense(jnp.asarray(X)), jsparse.BCOO.fromdense(jnp.asarray(Y))
    expected = train(jaxml.data.checks.as_scipy(rows), Y)
    assert_same(answers(train(rows, labels), rows), answers(expected, X))
    assert metrics.micro_f1(labels, labels) == 1


SHARDED = """
import jax, numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxml import elm, kernels, metrics, ridge, svm
from tests.transforms.test_models import TRAINERS, X, Y, answers, assert_same

mesh = jax.make_mesh((4,), ("rows",))
rows, labels = jax.device_put((X.astype(np.float32), Y), NamedSharding(mesh, PartitionSpec("rows")))
for name, train in TRAINERS.items():
    model = train(rows, labels)
    assert_same(answers(model, rows), answers(model, X))
    assert_same(found := jax.jit(answers)(model, rows), answers(model, X))
    assert len(found[0].addressable_shards[0].data) == 20
    with jax.set_mesh(mesh):
        assert_same(jax.jit(lambda X: answers(model, X))(rows), answers(model, X))
    if name in ("svm", "ridge", "elm"):
        scores = jax.jit(lambda X, Y: svm.decision_function(train(X, Y), X))(rows, labels)
        np.testing.assert_allclose(scores, found[0], atol=4e-3)
assert_same(answers(jax.jit(elm.update)(model, rows, labels), X), answers(elm.update(model, X, Y), X))
assert_same([jax.jit(kernels.matrix)(kernels.RBF(), rows)], [kernels.matrix(kernels.RBF(), X)])
figures = jax.jit(metrics.evaluate)(labels, found[1], found[0])
assert_same([figures["coverage"]], [metrics.coverage(Y, found[0])])
print("agree")
"""


@pytest.mark.slow
def test_rows_sharded_over_a_mesh_give_the_same_answers():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", SHARDED], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == "agree", done.stderr[-3000:]


def test_a_users_kernel_asks_a_gpu_for_full_precision():
    matrix = jax.jit(lambda X: kernels.matrix(lambda x, z: (1 + jnp.dot(x, z)) ** 2, X))
    text = jax.export.export(matrix, platforms=["cuda"])(X.astype(np.float32)).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


def every_metric(Y, predicted, scores, weights, convention):
    options, pair = {"sample_weight": weights}, jaxml.model.scores.Scores(scores).top(2)[::-1]
    table = metrics.per_label(Y, predicted, scores, convention=convention, **options)
    found = metrics.evaluate(Y, predicted, scores, convention=convention, **options)
    found |= {f"each {key}": column for key, column in table.items()}
    found |= {
        "density": metrics.label_density(Y, **options),
        "cardinality": metrics.label_cardinality(Y, **options),
    }
    for form, given in ("all", scores), ("top", pair):
        for metric in metrics.precision_at_k, metrics.recall_at_k, metrics.ndcg_at_k:
            found[f"{metric.__name__} {form}"] = metric(Y, given, k=2, **options)
            found[f"scored {metric.__name__} {form}"] = metric(
                Y, given, k=2, propensities=metrics.propensities(Y)
            )
        for average in "macro", "micro", "samples":
            found[f"{average} {form}"] = metrics.roc_auc(Y, given, average=average, **options)
    return found


@pytest.mark.parametrize("convention", ["sklearn", pytest.param("mulan", marks=pytest.mark.slow)])
def test_traced_metrics_equal_the_ordinary_ones(convention):
    rng = np.random.default_rng(0)
    truth = np.where(rng.random((2, 30, 5)) < 0.1, np.nan, rng.random((2, 30, 5)) < [0.5, 0.3, 0.2, 0.2, 0])
    scores = rng.normal(size=truth.shape).round(1).astype(np.float32)
    batch = truth, scores > 0.3, scores, rng.integers(0, 3, (2, 30))
    found = jax.jit(jax.vmap(lambda *given: every_metric(*given, convention)))(*batch)
    for lane, given in enumerate(zip(*batch, strict=True)):
        for name, value in every_metric(*given, convention).items():
            np.testing.assert_allclose(found[name][lane], value, atol=1e-5, err_msg=name)


def test_a_traced_metric_of_bad_values_is_nan():
    run = jax.jit(lambda Y, scores: metrics.evaluate(Y, Y, scores)["ranking_loss"])
    assert run(1.0 * Y, 1.0 * Y) == 0
    assert np.isnan([run(2.0 * Y, 1.0 * Y), run(1.0 * Y, np.nan * Y), run(np.nan * Y, 1.0 * Y)]).all()


def test_a_metric_is_an_auxiliary_output_but_no_loss():
    def loss(scores):
        return (scores**2).sum(), metrics.average_precision(Y, scores)

    for function in loss, jax.jit(loss):
        assert jax.grad(function, has_aux=True)(X[:, :3])[1] == pytest.approx(
            metrics.average_precision(Y, X[:, :3])
        )
        with pytest.raises(ValueError, match="smooth loss"):
            jax.grad(lambda scores, function=function: function(scores)[1])(X[:, :3])
