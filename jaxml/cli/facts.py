"""A model's settings, for people and for JSON."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.model.auto import AutoModel
from jaxml.model.linear import LinearModel
from jaxml.model.linear_stream import LinearState
from jaxml.model.ridge import RidgeModel
from jaxml.model.stream import State
from jaxml.model.svm import SVMModel
from jaxml.storage import kernel

# Columns of these kinds go without saying, and there may be thousands.
_PLAIN = ("number", "label", "labels")


def model_facts(trained: Any) -> dict[str, Any]:
    model = trained._model
    target = {f"cut_{name}": value for name, value in model.target._asdict().items()} if model.target else {}
    shared = {
        "holds_training_rows": model._holds_rows,
        "features": model.n_features,
        "labels": model.n_labels,
        "label_names": model._names,
        "preparation": [] if model._features is None else model._features.describe(model._schema),
    }
    return _OWN_FACTS[type(trained)](trained) | target | shared


def _kernel(model: SVMModel | RidgeModel) -> dict[str, Any]:
    settings = kernel.written(model.kernel)
    return {"kernel": settings.pop("type")} | settings


def _svm(model: SVMModel) -> dict[str, Any]:
    report, names, results = model.report, model._names, model.results
    known = {"model": "svm", **_kernel(model), "C": model.C}
    if results is not None:
        best = int(results["rank"].argmin())
        if np.isfinite(results["dec_alpha"][best]):
            known["dec_alpha"] = results["dec_alpha"][best]
        known |= {"tuned_for": model.metric, "held_out_score": results["score"][best]}
    return known | {
        "probabilities": model.calibration is not None,
        "min_labels": model.min_labels,
        "support_vectors": len(model.support),
        "most_rows_solved": report.n_rows.max(),
        "constant_labels": [names[j] for j in np.flatnonzero(report.status == "constant")],
        "unconverged_labels": [names[j] for j in np.flatnonzero(~report.converged)],
        "dtype": model._scorer.dtype.name,
        "trained_on": report.device,
    }


def _ridge(model: RidgeModel) -> dict[str, Any]:
    return {
        "model": "ridge",
        **_kernel(model),
        "alpha": model.alpha,
        "exact": model.landmarks is None,
        "vectors": len(model._scorer.support),
        "tuned_for": model.metric,
        "probabilities": True,
        "min_labels": model.min_labels,
        "updatable": model.updatable,
        "dtype": model._scorer.dtype.name,
    }


def _fit(model: AutoModel) -> dict[str, Any]:
    results = model.results
    return {
        "model": "fit",
        "tuned_for": model.metric,
        "one_class_per_row": model._rule.decoder == "one_class",
        "estimate": model.estimate,
        "members": results["member"][results["kept"]],
        "columns": [f"{name}: {kind}" for name, kind in model.columns.items() if kind not in _PLAIN],
        "scaling": "each base model has its own, after the preparation",
        "probabilities": True,
        "dtype": model._scorer.dtype.name,
    }


def _elm(state: State) -> dict[str, Any]:
    return {
        "model": "elm",
        "n_hidden": state.n_hidden,
        "activation": state._layer.activation,
        "ridge": state.ridge,
        "forgetting": state._settings.forgetting,
        "threshold": state.threshold,
        "min_labels": state._settings.min_labels,
        "rows_seen": state.rows_seen,
        "dtype": state._dtype,
    }


def _linear(model: LinearModel) -> dict[str, Any]:
    tree = {"children_at_each_depth": model.tree} if model.tree else {}
    return {
        "model": "linear",
        "C": model.C,
        **tree,
        "min_labels": model.min_labels,
        "dtype": model._scorer.dtype.name,
    }


def _linear_stream(state: LinearState) -> dict[str, Any]:
    return {
        "model": "linear stream",
        "learning_rate": state.learning_rate,
        "threshold": state.threshold,
        "min_labels": state._settings.min_labels,
        "rows_seen": state.rows_seen,
        "dtype": state._scorer.precision,
    }


_OWN_FACTS: dict[type, Any] = {
    LinearModel: _linear,
    LinearState: _linear_stream,
    SVMModel: _svm,
    RidgeModel: _ridge,
    AutoModel: _fit,
    State: _elm,
}
