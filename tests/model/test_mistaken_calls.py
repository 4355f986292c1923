import re

import jax
import numpy as np
import pytest

import jaxml
from jaxml import ridge


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_tags", "decision_function", "save"])
def test_a_method_of_an_estimator_names_the_function_to_call(case, method):
    assert not hasattr(case.model, method)
    with pytest.raises(AttributeError, match=re.escape(f"jaxml.{method}(model, ")):
        getattr(case.model, method)(case.X)


def test_any_other_attribute_is_missing_in_the_usual_way(case):
    with pytest.raises(AttributeError, match="object has no attribute 'n_label'"):
        case.model.n_label  # noqa: B018


def test_updating_a_model_of_fit_names_like(cases):
    model, X, scores = cases["fit-matrix"]
    with pytest.raises(ValueError, match=re.escape("jaxml.fit(X, Y, like=model)")):
        ridge.update(model, X, scores > 0)


@pytest.mark.parametrize(
    ("keyword", "remedy"),
    [
        ("timelimit", "mean time_limit"),
        ("timeout", "mean time_limit"),
        ("random_state", "mean seed"),
        ("sample_weights", "mean sample_weight"),
        ("categoricals", "mean categorical"),
        ("n_jobs", "options are X, Y, metric, time_limit, .* ignore"),
    ],
)
def test_an_unknown_option_of_fit_names_the_one_that_was_meant(keyword, remedy):
    with pytest.raises(TypeError, match=f"fit has no option '{keyword}'.*{remedy}"):
        jaxml.fit("absent.csv", "tags", **{keyword: 1})


def test_a_batch_of_models_is_not_scored_outside_vmap():
    X = np.random.default_rng(0).normal(size=(12, 3))
    models = jax.vmap(lambda alpha: ridge.train(X, X > 0, kernel=jaxml.kernels.RBF(0.5), alpha=alpha))(
        np.ones(2)
    )
    with pytest.raises(ValueError, match="batch of models"):
        jaxml.decision_function(models, X)
