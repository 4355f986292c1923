"""Under grad, every real-valued argument of every public function gives the right slope or a clear error."""

import inspect
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxml
from jaxml import datasets, elm, kernels, linear, metrics, review, ridge, svm, thresholds
from tests.oracles import tagged

X, Y = tagged(40)
Y, RNG = Y.astype(float), np.random.default_rng(0)
SCORES, WEIGHTS, RBF = Y + RNG.normal(size=Y.shape), RNG.uniform(1, 2, 40), kernels.RBF(0.8)
SIGNS = 2 * Y[:, 0] - 1
ROWS = {"X": X, "Y": Y, "sample_weight": WEIGHTS}
STREAM = {
    "n_hidden": 16,
    "activation": "sigmoid",
    "ridge": 0.5,
    "input_scale": 0.7,
    "threshold": 0.1,
    "forgetting": 0.99,
}
# These take no real numbers: only paths, counts, names, Datasets and trained models.
WITHOUT_REALS = {
    jaxml.load,
    jaxml.save,
    ridge.for_serving,
    elm.add_labels,
    elm.merge,
    linear.add_labels,
    elm.running_metrics,
    datasets.prepare,
    datasets.fetch,
}


@pytest.fixture(scope="module")
def calls():
    """Each function with its arguments. Every float among them, and every array of floats, is tried."""
    model, state = (
        ridge.train(X, Y, kernel=RBF, alpha=0.3),
        elm.train(X, Y, n_hidden=16, activation="sigmoid"),
    )
    dual = {"K": np.asarray(kernels.matrix(RBF, X), float), "y": SIGNS, "tol": 1e-7}
    table = {
        svm.train: ROWS | {"kernel": RBF, "C": 2.0, "tol": 1e-5, "class_weight": np.array([1.0, 2, 3])},
        svm.tune: ROWS | {"C": 1.0, "gamma": 1.0, "tol": 1e-3},
        svm.solve_dual: dual | {"lower": np.minimum(2 * SIGNS, 0), "upper": np.maximum(2 * SIGNS, 0)},
        ridge.train: ROWS | {"kernel": RBF, "alpha": 0.3, "landmarks": X[:9]},
        ridge.train_blocks: {"blocks": lambda: [(X, Y)], "kernel": RBF, "alpha": 0.3, "landmarks": X[:9]},
        ridge.update: ROWS | {"model": model},
        ridge.learn_kernel: ROWS | {"kernel": RBF, "alpha": 0.3, "validation_fraction": 0.3, "steps": 1},
        elm.init: STREAM | {"key": jax.random.key(0), "n_features": 6, "n_labels": 3},
        elm.train: ROWS | STREAM,
        elm.update: ROWS | {"state": state},
        elm.prequential: ROWS | {"state": state},
        elm.with_ridge: {"state": state, "ridge": 1.0},
        elm.choose_ridge: {"state": state, "candidates": np.array([1.0, 2.0])},
        linear.train: ROWS | {"C": 1.0, "tol": 0.1},
        linear.init: {"n_features": 6, "n_labels": 3, "learning_rate": 1.0, "threshold": 0.1},
        linear.update: ROWS | {"state": linear.init(6, 3)},
        linear.prequential: ROWS | {"state": linear.init(6, 3)},
        review.drift: {"model": model, "X": X},
        kernels.matrix: {"kernel": RBF, "X": X, "Z": X[:5]},
        jaxml.fit: ROWS | {"time_limit": 1.0},
        jaxml.with_target: {"model": model, "precision": 0.5, "recall": 0.1},
        jaxml.predict: {"model": model, "X": X, "threshold": 0.5},
        jaxml.predict_tags: {"model": model, "X": X, "threshold": 0.5},
        elm.predict: {"state": state, "X": X, "threshold": 0.1},
        thresholds.tune: {"Y_true": Y, "scores": SCORES, "sample_weight": WEIGHTS},
        review.doubts: {"model": model, "Y": Y},
        review.explain: {"model": model, "x": X[0], "label": 0},
        datasets.read: {"source": X, "labels": Y},
        datasets.read_blocks: {"source": X, "labels": Y},
        metrics.propensities: {"Y_train": Y, "A": 0.5, "B": 1.0},
    }
    table |= {
        one: {"model": model, "X": X}
        for one in (jaxml.decision_function, jaxml.predict_proba, jaxml.top_labels)
    }
    table |= {one: {"state": state, "X": X} for one in (elm.decision_function, elm.hidden)}
    given = {"Y": Y, "Y_true": Y, "Y_pred": 1.0 * (SCORES > 0.5), "scores": SCORES, "sample_weight": WEIGHTS}
    for metric in {getattr(metrics, name) for name in metrics.__all__} - set(table):
        table[metric] = {name: given[name] for name in inspect.signature(metric).parameters if name in given}
    return table


def public_functions():
    parts = [getattr(jaxml, name) for name in jaxml.__all__]
    parts += [
        getattr(part, name) for part in parts if isinstance(part, types.ModuleType) for name in part.__all__
    ]
    return sorted({part for part in parts if inspect.isfunction(part)} - WITHOUT_REALS, key=name_of)


def name_of(function):
    return f"{function.__module__.split('.')[1]}.{function.__name__}"


def summary(result):
    """One number that depends on all of a result: on a model's scores, and on every array of floats."""
    if isinstance(result, elm.State):
        result = elm.update(result, X[:9], Y[:9]), result.threshold * (result._settings.rule is None)
        return summary((elm.decision_function(result[0], X), result[1]))
    if hasattr(result, "n_labels"):
        return summary(jaxml.decision_function(result, X))
    if isinstance(result, svm.DualSolution):
        return summary((result.coef, result.bias))
    if isinstance(result, tuple | dict | types.GeneratorType):
        return sum(map(summary, result.values() if isinstance(result, dict) else result))
    values = jnp.ravel(result)
    return jnp.sum(values * np.cos(np.arange(len(values)))) * (values.dtype.kind == "f") + 0.0


def moved(value, step):
    """A small change of every number that is not 0, by a different share for each."""
    if isinstance(value, kernels.RBF):
        return kernels.RBF(moved(value.gamma, step))
    shares = 1 + np.sin(np.indices(np.shape(value)).sum(axis=0)) / 2
    return value + step * value * shares


@pytest.mark.slow
@pytest.mark.parametrize("function", public_functions(), ids=name_of)
def test_each_real_argument_has_the_right_gradient_or_a_clear_error(function, calls):
    arguments = calls[function]
    real = [k for k, v in arguments.items() if isinstance(v, float | np.ndarray | kernels.RBF)]
    assert real
    for name in real:

        def loss(step, name=name):
            return summary(function(**arguments | {name: moved(arguments[name], step)}))

        try:
            slope = jax.grad(loss)(0.0)
        except jaxml.InputError as error:
            assert any(word in str(error) for word in ("traced", "gradient")), (name, error)  # noqa: PT017
            continue
        differences = [(loss(step) - loss(-step)) / (2 * step) for step in (1e-2, 1e-3, 1e-4)]
        assert min(abs(slope - one) - 0.02 * abs(one) for one in differences) < 1e-3, (
            name,
            slope,
            differences,
        )
