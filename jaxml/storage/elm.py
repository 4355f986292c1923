"""A stream state in a file. The names and sizes here are the format's, and stay when a state's change."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from jaxml.elm.counters import as_counter
from jaxml.elm.layer import ACTIVATIONS, Layer
from jaxml.elm.state import Learnt, Settings, State, columns_for
from jaxml.elm.threshold import RULES
from jaxml.solvers.rls import Fit, fit_of, two_sum
from jaxml.storage import columns
from jaxml.storage.contents import FLOAT, Arrays, Contents, cast, count, number, one_of, or_none, require

_HISTOGRAM_BINS, _TOTALS, _RECENT_FIELDS = 322, 11, 5


def written(state: State) -> tuple[dict[str, Any], Arrays]:
    settings, prepared = columns.written(state._schema)
    layer, learnt, fit, choices = state._layer, state._learnt, state._learnt.fit, state._settings
    settings |= {
        "dtype": state._dtype,
        "n_labels": state._n_labels,
        "min_labels": choices.min_labels,
        "activation": layer.activation,
        "output_scale": layer.output_scale,
        "intercept": layer.intercept,
        "forgetting": choices.forgetting,
        "restore_every": choices.restore_every,
        "threshold_rule": choices.rule,
        "unknown": "skip" if state._skips_unknown else "refuse",
        "rows_seen": state.rows_seen,
        "skipped_blocks": state.skipped_blocks,
    }
    waiting = int(fit.waiting)
    arrays = {
        "layer.weights": layer.weights,
        "layer.bias": layer.bias,
        "layer.centre": layer.centre,
        "layer.norm_weights": layer.norm_weights,
        "ridge": state._ridge,
        "ridge_floor": learnt.ridge_floor,
        "root": fit.root,
        "coef": fit.coef,
        "carry": fit.carry,
        "gains": np.asarray(fit.gains)[:waiting],
        "shrinks": np.asarray(fit.shrinks)[:waiting],
        "errors": np.asarray(fit.errors)[:waiting],
        "threshold": learnt.threshold,
        "histogram": learnt.histogram,
        "totals": learnt.totals,
        "recent": learnt.recent,
    }
    return settings, prepared | cast(arrays, state._dtype)


def restored(contents: Contents) -> State:
    """The state, with its arrays still on the host."""
    dtype, n_labels = contents.setting("dtype", one_of(*FLOAT)), contents.setting("n_labels", count(1))
    schema = columns.restored(contents, n_labels)
    layer, ridge = _layer(contents, dtype, schema.n_features), contents.array("ridge", dtype)
    require(ridge > 0, "ridge is not positive")
    recent = contents.array("recent", dtype, None, _RECENT_FIELDS)
    require(len(recent), "recent is empty")
    counters: dict[str, Any] = {
        name: as_counter(contents.setting(name, count())) for name in ("rows_seen", "skipped_blocks")
    }
    learnt = Learnt(
        fit=_fit(contents, dtype, len(layer.bias), n_labels),
        threshold=contents.array("threshold", dtype),
        histogram=contents.array("histogram", dtype, 2, 2, _HISTOGRAM_BINS),
        totals=contents.array("totals", dtype, 2, _TOTALS),
        recent=recent,
        ridge_floor=contents.array("ridge_floor", dtype),
        **counters,
    )
    return State(
        _layer=layer,
        _ridge=ridge,
        _learnt=learnt,
        _settings=_settings(contents),
        _schema=schema,
        _n_labels=n_labels,
        _dtype=dtype,
        _skips_unknown=contents.setting("unknown", one_of("refuse", "skip")) == "skip",
    )


def _layer(contents: Contents, dtype: str, n_features: int) -> Layer:
    bias = contents.array("layer.bias", dtype, None)
    require(len(bias), "the layer has no units")
    return Layer(
        weights=contents.array("layer.weights", dtype, n_features, len(bias)),
        bias=bias,
        centre=contents.optional("layer.centre", dtype, 2, n_features),
        norm_weights=contents.optional("layer.norm_weights", dtype, n_features),
        activation=contents.setting("activation", one_of(*ACTIVATIONS)),
        output_scale=contents.setting("output_scale", number(above=0)),
        intercept=contents.setting("intercept", or_none(number())),
    )


def _fit(contents: Contents, dtype: str, units: int, n_labels: int) -> Fit:
    coef = contents.array("coef", dtype, units, None)
    require(coef.shape[1] > n_labels, "coef lacks a column")
    carry, gains = contents.array("carry", dtype, *coef.shape), contents.array("gains", dtype, None, units)
    if (errors := contents.optional("errors", dtype, len(gains), coef.shape[1])) is None:
        # Format 1 has the waiting rows' steps in the carry.
        errors, (coef, carry) = np.zeros((len(gains), coef.shape[1])), two_sum(coef, carry)
    # Spare columns are alike, so a file may have more or fewer of them than a state.
    wanted = np.minimum(np.arange(columns_for(n_labels)), coef.shape[1] - 1)
    fit: Any = fit_of(contents.array("root", dtype, units, units), coef.take(wanted, axis=1))
    require(len(gains) < len(fit.gains), "gains has too many rows")
    fit.gains[: len(gains)], fit.shrinks[: len(gains)] = gains, contents.array("shrinks", dtype, *gains.shape)
    fit.errors[: len(gains)] = errors.take(wanted, axis=1)
    return replace(fit, carry=carry.take(wanted, axis=1), waiting=np.array(len(gains), np.int32))


def _settings(contents: Contents) -> Settings:
    forgetting = contents.setting("forgetting", number(above=0, at_most=1))
    period = contents.setting("restore_every", one_of(None) if forgetting == 1 else count(1))
    require(period is None or (period.bit_count() == 1 and period < 2**31), "restore_every is not valid")
    return Settings(
        forgetting=forgetting,
        restore_every=period,
        rule=contents.setting("threshold_rule", one_of(None, *RULES)),
        min_labels=contents.setting("min_labels", count()),
    )
