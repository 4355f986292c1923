"""Each kind of model, as the commands use it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxml import elm, prediction, ridge, svm
from jaxml.auto import model as auto
from jaxml.cli.files import noted
from jaxml.cli.flags import given
from jaxml.cli.messages import flag, say
from jaxml.data.dataset import indicators
from jaxml.data.labels import as_signs
from jaxml.datasets import Dataset, reader
from jaxml.errors import InputError, counting_rows_from
from jaxml.io.options import Options
from jaxml.prediction import label_names
from jaxml.runtime.devices import resolve
from jaxml.selection.rule import decide
from jaxml.storage import files, kernel
from jaxml.targeting import with_target

# A block has at most this many rows, and this many scores or dense features. More would gain no speed.
_BLOCK_ROWS, _BLOCK_CELLS = 8192, 2**22


def check_device(flags: dict[str, Any]) -> None:
    resolve(flags.get("device"))


def loaded(flags: dict[str, Any]) -> Any:
    check_device(flags)
    if given(flags, "top_k") and given(flags, "threshold", "min_labels"):
        raise InputError("--top-k replaces --threshold and --min-labels. Pass either it or those.")
    if given(flags, "precision", "recall") and (other := given(flags, "top_k", "threshold", "min_labels")):
        raise InputError(f"{flag(next(iter(other)))} would undo --precision or --recall. Pass one of them.")
    model = files.load(flags["model"], devices=flags.get("device"))
    if given(flags, "memory_budget") and isinstance(model, elm.State):
        raise InputError("--memory-budget does nothing for an ELM, whose size is fixed. Leave it out.")
    return targeted(model, flags)


def targeted(model: Any, flags: dict[str, Any]) -> Any:
    if wanted := given(flags, "precision", "recall"):
        model = with_target(model, **wanted)
        say(
            "On held-out rows, a cut at a probability of {:.3f} gave tags of which {:.1%} were right, "
            "and caught {:.1%} of the true ones.".format(*model.target)
        )
    return model


def unlabelled(options: Options, layout: Any) -> Options:
    """For a command that only answers: whatever the label columns hold must not be able to fail."""
    unasked = layout.header and options.labels is None and options.tags is None
    return replace(options, labels=False) if unasked else options


def scored(model: Any, flags: dict[str, Any], options: Options) -> Iterator[tuple[Dataset, Any, Any]]:
    """Each block of the file with its scores and its 0/1 labels."""
    layout: Any = reader.schema_of(model)
    width = max(model.n_labels, layout.n_features if layout.index_base is None else 0)
    rows = min(_BLOCK_ROWS, max(1, _BLOCK_CELLS // width))
    done = 0
    blocks = reader.blocks(flags["file"], options, layout, rows=rows, implied=added_parents(model))
    for block in map(noted, blocks):
        with counting_rows_from(done):
            scores = _scores(model, block if model._schema.preparation else block.X, flags)
            labels = labelled(model, scores, **given(flags, "top_k", "threshold", "min_labels"))
        yield block, scores, labels
        done += len(block)


def _scores(model: Any, X: Any, flags: dict[str, Any]) -> np.ndarray:
    if isinstance(model, elm.State):
        return elm.decision_function(model, X)
    return prediction.decision_function(
        model, X, memory_budget=flags["memory_budget"], devices=flags["device"]
    )


def labelled(model: Any, scores: np.ndarray, **overrides: Any) -> np.ndarray:
    """What the library's `predict` gives for these scores."""
    if isinstance(model, elm.State):
        return decide(scores, model._learnt.threshold, model._settings.min_labels, **overrides)
    if isinstance(model, auto.Model):
        return model._decided(scores, **overrides)
    return decide(scores, model.thresholds, model.min_labels, **overrides)


def facts(model: Any) -> dict[str, Any]:
    """A model's settings, for people and for JSON."""
    preparation = model._schema.preparation
    own: Any = {
        elm.State: _elm_facts,
        svm.Model: _svm_facts,
        ridge.Model: _ridge_facts,
        auto.Model: _fit_facts,
    }[type(model)]
    target = getattr(model, "target", None)
    cut = {f"cut_{name}": value for name, value in target._asdict().items()} if target else {}
    shared = {
        "features": model.n_features,
        "labels": model.n_labels,
        "label_names": label_names(model),
        "preparation": [] if preparation is None else preparation.describe(),
    }
    return own(model) | cut | shared


def _svm_facts(model: svm.Model) -> dict[str, Any]:
    report, names, results = model.report, label_names(model), model.results
    known = {"model": "svm", **kernel.written(model.kernel), "C": model.C}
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
        "dtype": model._expansion.frame.dtype,
        "trained_on": report.device,
    }


def _ridge_facts(model: ridge.Model) -> dict[str, Any]:
    return {
        "model": "ridge",
        **kernel.written(model.kernel),
        "alpha": model.alpha,
        "exact": model.landmarks is None,
        "vectors": len(model._expansion.support),
        "tuned_for": model.metric,
        "probabilities": True,
        "min_labels": model.min_labels,
        "updatable": model.updatable,
        "dtype": model._expansion.frame.dtype,
    }


def _fit_facts(model: auto.Model) -> dict[str, Any]:
    results = model.results
    return {
        "model": "fit",
        "tuned_for": model.metric,
        "estimate": model.estimate,
        "members": results["member"][results["kept"]],
        "scaling": "each member has its own, after the preparation",
        "probabilities": True,
        "dtype": model._rule.thresholds.dtype.name,
    }


def _elm_facts(state: elm.State) -> dict[str, Any]:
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


def added_parents(model: Any) -> list[str]:
    """The labels that came from the model's hierarchy, and from no column of its training file."""
    if not isinstance(model, auto.Model):
        return []
    names, columns = label_names(model), set(model._preparation._layout.label_columns)
    return [names[j] for j in model._hierarchy.parents if names[j] not in columns]


def with_parents(model: Any, Y: np.ndarray) -> np.ndarray:
    """A file's labels, and those that the model's hierarchy implies."""
    hierarchy = getattr(model, "_hierarchy", None)
    return indicators(hierarchy.signs(as_signs(Y))) if hierarchy else Y
