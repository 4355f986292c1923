"""Online logistic regression with Adagrad. A row changes only the weights of its own non-zeros."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.data.checks import as_count, as_dtype, as_number, as_weights, check_same_rows, require_concrete
from jaxml.data.labels import as_signs
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Option
from jaxml.matrices.products import CSR
from jaxml.model.linear_stream import LinearState, Lines, OnlineScorer, Run, Tracked
from jaxml.model.stream import RULES, Settings, columns_for
from jaxml.runtime import compiled, threads
from jaxml.runtime.backend import jit
from jaxml.runtime.devices import resolve
from jaxml.runtime.indexing import at, put
from jaxml.streams import inputs, tracking

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# The rows and the non-zeros in one compiled call. Larger rows get a call of their own.
_PIECES = ((1, 256), (32, 4096), (512, 32768))
# Added to a sum of squared gradients, so that a tiny first gradient does not take a whole step.
_FLOOR = 0.02


def init(
    n_features: int,
    n_labels: int,
    *,
    learning_rate: float = 1.5,
    normalize: bool = True,
    threshold: str | float = "micro_f1",
    min_labels: int = 0,
    window: int = 1000,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
    dtype: Any = "float32",
) -> LinearState:
    """Return a stream learner that has seen no rows. Its scores are logits.

    Parameters
    ----------
    n_features, n_labels : int
        A feature takes memory only once a row has it, so a wide space of hashed words is cheap.
    learning_rate : float
        Adagrad's step size.
    normalize : bool
        Whether each row is scaled to unit length, which suits counts of words. Standardise other features.
    threshold, min_labels, window, feature_names, label_names, dtype
        As in `elm.init`.

    Examples
    --------
    >>> state = linear.init(X.shape[1], Y.shape[1])
    >>> state, scores = linear.prequential(state, X, Y)
    >>> linear.running_metrics(state)["micro_f1"]
    """
    dtype, window = as_dtype(dtype), as_count(window, "window", at_least=1)
    n_features, n_labels = (
        as_count(n_features, "n_features", at_least=1),
        as_count(n_labels, "n_labels", at_least=1),
    )
    if not isinstance(normalize, bool | np.bool_):
        raise InputError(Option("normalize"), f" is {normalize!r}. Pass True or False.")
    rule = inputs.as_choice(threshold, "threshold", RULES) if isinstance(threshold, str) else None
    names = (
        None if given is None else inputs.as_names(given, count, what)
        for given, count, what in (
            (feature_names, n_features, "feature_names"),
            (label_names, n_labels, "label_names"),
        )
    )
    return LinearState(
        _scorer=OnlineScorer(
            Lines((), columns_for(n_labels)), n_features, n_labels, bool(normalize), dtype.name
        ),
        _rate=as_number(learning_rate, "learning_rate", above=0),
        _learnt=Tracked(
            **tracking.untracked(0.0 if rule else as_number(threshold, "threshold"), window, dtype)
        ),
        _settings=Settings(forgetting=1.0, rule=rule, min_labels=as_count(min_labels, "min_labels")),
        _schema=Schema.of_matrix(n_features, *names),
        _n_labels=n_labels,
    )


def update(state: LinearState, X: Any, Y: Any, *, sample_weight: Any = None) -> LinearState:
    """Return the state after these rows, which are learnt one by one. `state` stays usable.

    Parameters
    ----------
    state : State
    X : array, sparse matrix or DataFrame of shape (rows, features)
    Y : array, sparse matrix or DataFrame of shape (rows, labels), or a list of tags for each row
        0/1, -1/+1 or boolean. A label does not learn from a row where it is NaN. If the labels have names,
        a new column or tag becomes a new label.
    sample_weight : array of shape (rows,), optional
        Multiplies a row's gradient, and its share of the threshold and the running metrics.

    Examples
    --------
    >>> state = linear.update(linear.init(X.shape[1], Y.shape[1]), X, Y)
    """
    return _advance(state, X, Y, sample_weight, keep_scores=False)[0]


def prequential(
    state: LinearState, X: Any, Y: Any, *, sample_weight: Any = None
) -> tuple[LinearState, np.ndarray]:
    """Return what `update` does, and each row's scores from exactly the rows before it."""
    return _advance(state, X, Y, sample_weight, keep_scores=True)


def add_labels(state: LinearState, count: int, *, names: Sequence[str] | None = None) -> LinearState:
    """Append labels, as if they had been irrelevant to every row so far. See `elm.add_labels`."""
    state = inputs.with_more_labels(_checked(state), count, names)
    lines, columns = state._scorer.lines, columns_for(state.n_labels)
    if missing := columns - lines.columns:
        padding = (0, 0), (0, 0), (0, missing)
        lines = Lines(
            tuple(Run(run.features, np.pad(run.lines, padding, "edge")) for run in lines.runs), columns
        )
    return replace(state, _scorer=replace(state._scorer, lines=lines, width=state.n_labels))


def _checked(state: Any) -> LinearState:
    if not isinstance(state, LinearState):
        raise InputError(
            f"state is a {type(state).__name__}. Pass the result of linear.init or linear.update."
        )
    return state


@compiled.phase("linear_update")
def _advance(
    state: LinearState, X: Any, Y: Any, sample_weight: Any, *, keep_scores: bool
) -> tuple[LinearState, Any]:
    require_concrete(state=_checked(state), X=X)
    check_same_rows(X, Y)
    X = state._matrix(X, dtype := state._scorer.dtype)
    state, Y = inputs.match_labels(state, Y, add_labels)
    signs, weights = as_signs(Y, X.shape[0]), as_weights(sample_weight, X.shape[0])
    inputs.check_label_shape(state, signs.shape, len(signs))
    scorer, tracked, weights = state._scorer, state._learnt, weights * signs.any(axis=1)
    features, rows = scorer.on_own_features(X)
    table, scores = (
        scorer.lines.read(features, dtype),
        np.empty((len(signs) * keep_scores, state.n_labels), dtype),
    )
    with threads.scope(device := resolve("cpu")[0]):
        learn, follow = jit(_learn, device), jit(_follow, device, quick=True)
        for run, height, room in _pieces(rows.indptr):
            first, end = rows.indptr[run.start], rows.indptr[run.stop]
            own, places = np.unique(rows.indices[first:end], return_inverse=True)
            own, lines = np.append(own, len(table) - 1), np.empty((room + 1, *table.shape[1:]), dtype)
            lines[: len(own)] = table[own]
            piece = CSR(np.zeros(room, dtype), np.zeros(room, np.int32), np.zeros(height + 1, np.int32))
            piece.value[: end - first], piece.column[: end - first] = rows.data[first:end], places
            piece.starts[: run.stop - run.start + 1] = rows.indptr[run.start : run.stop + 1] - first
            labels = inputs.packed_labels(signs[run], weights[run], (height, scorer.lines.columns + 1), dtype)
            counts = np.array([run.stop - run.start, len(own) - 1, state.n_labels], np.int32)
            lines, made = learn(lines, piece, labels, counts, dtype.type(state._rate))
            tracked = jax.device_get(follow(tracked, made, labels, state._settings))
            table[own] = np.asarray(lines)[: len(own)]
            if keep_scores:
                scores[run] = np.asarray(made)[: counts[0], : state.n_labels]
    if not np.isfinite(table).all():
        raise InputError(
            f"The gradients overflow {dtype}, so nothing was learnt. Scale X and the weights down."
        )
    return replace(
        state, _scorer=replace(scorer, lines=scorer.lines.written(features, table)), _learnt=tracked
    ), scores


def _pieces(starts: np.ndarray) -> Iterator[tuple[slice, int, int]]:
    """Yield runs of rows, each with the rows and the non-zeros that it is padded to."""
    row, count = 0, len(starts) - 1
    height, room = next((size for size in _PIECES if size[0] >= count), _PIECES[-1])
    while row < count:
        own = room << 2 * -(-(max(int(starts[row + 1] - starts[row]) - 1, 0) // room).bit_length() // 2)
        end = min(row + height, int(starts.searchsorted(starts[row] + np.int64(own), "right")) - 1)
        yield slice(row, end), height, own
        row = end


@jax.named_scope("linear_online_steps")
@compiled.fused
def _learn(
    lines: Float[Array, "features 2 columns"], rows: CSR, labels: Array, counts: Array, rate: Array
) -> tuple[Array, Float[Array, "rows columns"]]:
    """`counts` are the rows, the line of the bias and the labels. Spare columns are negative."""
    spare = jnp.arange(lines.shape[2], dtype=jnp.int32) >= counts[2]

    def step(row: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (lines, scores), line = carry, at(labels, row)
        first, end, signs = at(rows.starts, row), at(rows.starts, row + 1), jnp.where(spare, -1, line[:-1])

        def entry(index: Array) -> tuple[Array, Array]:
            """The entry past a row's end is that of the bias."""
            return jnp.where(index < end, at(rows.column, index), counts[1]), jnp.where(
                index < end, at(rows.value, index), 1
            )

        def read(index: Array, score: Array) -> Array:
            column, value = entry(index)
            return score + value * at(lines, column)[0]

        score = lax.fori_loop(first, end + 1, read, jnp.zeros_like(signs))
        error = line[-1] * signs * jax.nn.sigmoid(-signs * score)

        def write(index: Array, lines: Array) -> Array:
            column, value = entry(index)
            (weights, squares), push = at(lines, column), value * error
            squares += push * push
            return put(
                lines, column, jnp.stack([weights + rate * push * lax.rsqrt(squares + _FLOOR), squares])
            )

        return lax.fori_loop(first, end + 1, write, lines), put(scores, row, score)

    return lax.fori_loop(jnp.int32(0), counts[0], step, (lines, jnp.zeros_like(labels[:, :-1])))


def _follow(tracked: Tracked, logits: Array, labels: Array, settings: Settings) -> Tracked:
    live, scores = labels[:, -1] != inputs.PADDING, logits if settings.rule is None else jnp.tanh(logits / 2)
    weights, count = jnp.where(live, labels[:, -1], 0), live.sum(dtype=jnp.int32)
    return Tracked(**tracking.track(tracked, scores, labels[:, :-1], weights, count, settings))
