"""Checks of a stream learner's options and labels."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from jaxml.data.checks import as_count
from jaxml.data.labels import is_tag_lists
from jaxml.data.names import column_names, in_training_order
from jaxml.data.schema import positions
from jaxml.errors import InputError, Option
from jaxml.model.stream import StreamState

S = TypeVar("S", bound=StreamState)
# The weight that marks a row as padding. Padding comes last.
PADDING = -1.0


def as_names(names: Any, count: int, what: str) -> tuple[str, ...]:
    """`count` distinct names."""
    listed = (names,) if isinstance(names, str) else tuple(str(name) for name in names)
    if not len(listed) == len(set(listed)) == count:
        raise InputError(
            f"{what} has {len(set(listed))} distinct names in {len(listed)}. Pass {count}, each once."
        )
    return listed


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(Option(name), f" is {value!r}. Pass one of {', '.join(map(repr, choices))}.")
    return value


def with_more_labels(state: S, count: Any, names: Sequence[str] | None) -> S:
    """Return the state with further labels in its count and its names. The caller makes room for them."""
    n_labels, schema = state.n_labels + as_count(count, "count"), state._schema
    if count and (names is None) != (state.label_names is None):
        remedy = "have names, so pass names too" if names is None else "have no names, so leave names out"
        raise InputError(f"The state's labels {remedy}.")
    if names is not None and schema.label_names:
        all_names = schema.label_names + as_names(names, count, "names")
        schema = dataclasses.replace(
            schema, label_names=as_names(all_names, n_labels, "The list of all labels")
        )
    return dataclasses.replace(state, _schema=schema, _n_labels=n_labels)  # type: ignore[type-var]


def match_labels(state: S, Y: Any, add_labels: Callable[..., S]) -> tuple[S, Any]:
    """Return the state with any labels that Y names for the first time, and Y in the state's order."""
    known, given = state.label_names, column_names(Y)
    if known is None and is_tag_lists(Y):
        numbered = positions(state.n_labels)
        if not set(given or ()) <= set(numbered):
            raise InputError("Y lists tags, but the state's labels have no names. Pass label_names to init.")
        return state, in_training_order(Y, numbered, "Y")
    if known is None or given is None:
        return state, Y
    # With a known column missing, a new one is more likely a misspelling, and is refused below.
    if set(known) < set(given) or is_tag_lists(Y):
        new = sorted(set(given) - set(known), key=given.index)
        state = add_labels(state, len(new), names=new) if new else state
    return state, in_training_order(Y, state.label_names, "Y")


def check_label_shape(state: StreamState, shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows, state.n_labels):
        raise InputError(
            f"Y has shape {shape}, but must be ({n_rows} rows, {state.n_labels} labels). "
            "Pass every label's column, and announce new labels with add_labels."
        )


def packed_labels(signs: np.ndarray, weights: np.ndarray, shape: tuple[int, int], dtype: np.dtype) -> Any:
    """Return a sign for each column, 0 in the spare ones, and then the row's weight, for one transfer."""
    labels = np.zeros(shape, dtype)
    labels[: len(signs), : signs.shape[1]] = signs
    labels[: len(signs), -1] = np.minimum(weights, np.finfo(dtype).max)
    labels[len(signs) :, -1] = PADDING
    return labels
