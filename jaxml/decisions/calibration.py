"""Platt scaling: one increasing sigmoid per label, from scores to probabilities.

Each label minimises its weighted log loss against softened targets, plus a Gaussian prior that draws its
slope towards the labels' typical one. The prior decides for a rare label and fades for a common one.
The constants were chosen by nested cross-validation on the training splits of nine public data sets.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logit

from jaxml.inputs import as_observations
from jaxml.runtime import compiled
from jaxml.runtime.pytrees import precision_scope

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float

# Rows of the other class imagined for each class, which keeps a separable label finite. Platt's 1
# gives a label with no positive twice this probability, and did slightly worse.
_IMAGINED_ROWS = 0.5
# The prior's standard deviation as a share of the typical slope. Less is steadier but blurs real differences.
_SLOPE_SPREAD = 0.5
# A label's say in the typical slope stops growing at this many rows in its smaller class.
_FULL_SAY = 20.0
# Keeps the first, unshrunk fit well posed when the scores are constant.
_WEAK_PRECISION = 1e-2
# Scores that mislead get this share of the typical slope: nearly flat, and still in the same order.
_FLAT_SHARE = 1e-3
# Labels are fitted in blocks of about this many cells: more needs more scratch, fewer needs more calls.
_BLOCK_CELLS = 2**18
# A block's sides are multiples of these. Compiling takes far longer than fitting a small block.
_ROW_MULTIPLE, _LABEL_MULTIPLE = 512, 8
# Scores that span less than this are binned as if they spanned it.
_NARROWEST_RANGE = 1e-30
# Newton's method stops when its next step promises less than this share of the loss.
_TOLERANCE = 1e-12
_MAX_STEPS = 100


class Sigmoids(NamedTuple):
    """The probability is `sigmoid(slope * score + intercept)`. Both are finite, and slopes are positive."""

    slope: np.ndarray
    intercept: np.ndarray


class _Problem(NamedTuple):
    """The fit of one label, or of many along a first axis. Scores are standardised."""

    scores: Any
    targets: Any
    weights: Any
    prior_slope: Any
    prior_precision: Any


def fit(signs: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Sigmoids:
    """Float64 sigmoids from signs (+1, -1, 0 for not known), finite out-of-fold scores and weights.

    The weights are one for each row, or (labels, rows).
    """
    known = (signs.T != 0) * as_observations(weights)
    positives, negatives = (known * (signs.T > 0)).sum(axis=1), (known * (signs.T < 0)).sum(axis=1)
    high, low = 1 - _softening(positives), _softening(negatives)
    targets = np.where(signs.T > 0, high[:, None], low[:, None])
    base = logit(_mean(targets - 0.5, known) + 0.5)
    centre = _mean(scores.T, known)
    centred = np.where(known > 0, scores.T - centre[:, None], 0)
    spread = np.sqrt(_mean(centred**2, known))
    varies = spread > 1e-12 * np.abs(centre)  # anything less is the rounding of the mean
    spread = np.where(varies, spread, 1.0)

    zero = np.zeros_like(base)
    problem = _Problem(centred * (varies / spread)[:, None], targets, known, zero, zero + _WEAK_PRECISION)
    alone = _solve(problem, np.column_stack([zero, base]))
    typical = spread * _typical_slope(alone[:, 0] / spread, varies * np.minimum(positives, negatives))
    shrunk = problem._replace(prior_slope=typical, prior_precision=(_SLOPE_SPREAD * typical) ** -2.0)
    slope, intercept = _solve(shrunk, alone).T

    # The loss is convex, so the best increasing sigmoid is then the flattest, at the label's frequency.
    flat = _FLAT_SHARE * np.minimum(typical, 1)
    slope, intercept = np.maximum(slope, flat) / spread, np.where(slope < flat, base, intercept)
    return Sigmoids(slope, intercept - slope * centre)


def binned(signs: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arguments of `fit`, with each label's close scores of one class merged into their mean.

    The sigmoids hardly change, and their cost no longer grows with the rows.
    """
    weights, labels, half = as_observations(weights), scores.shape[1], _ROW_MULTIPLE // 2
    if len(scores) <= _ROW_MULTIPLE:
        return signs, scores.astype(np.float64), (signs.T != 0) * weights
    totals, sums = np.zeros((2, labels, _ROW_MULTIPLE))
    low = scores.min(axis=0)
    scale = (half - 1) / np.maximum(scores.max(axis=0) - low, _NARROWEST_RANGE)
    for first in range(0, labels, step := max(1, _BLOCK_CELLS // len(scores))):
        block = slice(first, first + step)
        known, values = ((signs[:, block] != 0) * weights[:, None]).ravel(), scores[:, block]
        place = ((values - low[block]) * scale[block]).astype(np.intp) + half * (signs[:, block] > 0)
        place = (place + _ROW_MULTIPLE * np.arange(values.shape[1])).ravel()
        for into, amounts in (totals[block], known), (sums[block], known * values.ravel()):
            into[:] = np.bincount(place, amounts, into.size).reshape(into.shape)
    classes = np.broadcast_to(np.repeat(np.array([-1, 1], np.int8), half)[:, None], totals.T.shape)
    return classes, (sums / np.where(totals > 0, totals, 1)).T, totals


def probabilities(scores: Any, slope: Any, intercept: Any) -> Any:
    """Probabilities in the scores' precision. NumPy scores compile nothing; JAX scores may be traced."""
    xp, sigmoid = (jnp, jax.nn.sigmoid) if isinstance(scores, jax.Array) else (np, expit)
    return sigmoid(scores * xp.asarray(slope, dtype=scores.dtype) + xp.asarray(intercept, dtype=scores.dtype))


def _softening(rows: np.ndarray) -> np.ndarray:
    return _IMAGINED_ROWS / (rows + 2 * _IMAGINED_ROWS)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=1)
    return (values * weights).sum(axis=1) / np.where(totals > 0, totals, 1)


def _typical_slope(slopes: np.ndarray, evidence: np.ndarray) -> float:
    """A weighted median of the rising slopes; with none, 1, the scale of an SVM's margin."""
    say = np.minimum(evidence, _FULL_SAY) * (slopes > 0)
    return float(np.quantile(slopes, 0.5, weights=say, method="inverted_cdf")) if say.any() else 1.0


def _solve(problem: _Problem, start: np.ndarray) -> np.ndarray:
    """Slope and intercept for each label. Padded rows and a last block that wraps make few shapes."""
    labels, rows = problem.scores.shape
    padding = ((0, 0), (0, -rows % _ROW_MULTIPLE))
    size = int(np.clip(_BLOCK_CELLS // max(rows + padding[1][1], 1), 1, labels + -labels % _LABEL_MULTIPLE))
    fitted, converged = np.empty_like(start), np.empty(labels, dtype=bool)
    with precision_scope(np.float64):
        for first in range(0, labels, size):
            block = np.arange(first, first + size) % labels
            parts = (np.pad(part[block], padding) if part.ndim == 2 else part[block] for part in problem)
            fitted[block], converged[block] = _newton(_Problem(*parts), start[block])
    if not converged.all():
        message = f"Calibration did not converge for {np.sum(~converged)} labels. Look for extreme weights."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return fitted


@compiled.jit
@jax.vmap
def _newton(problem: _Problem, start: Float[Array, "2"]) -> tuple[Float[Array, "2"], Bool[Array, ""]]:
    import optax

    def loss(line: Array) -> Array:
        cells = optax.losses.sigmoid_binary_cross_entropy(line[0] * problem.scores + line[1], problem.targets)
        return (
            jnp.sum(problem.weights * cells)
            + problem.prior_precision * (line[0] - problem.prior_slope) ** 2 / 2
        )

    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=40, decrease_factor=0.5)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        line, value, _, steps = state
        gradient, direction = _newton_direction(problem, line)
        done = -jnp.sum(gradient * direction) <= _TOLERANCE * (1 + value)
        # The last step gains less than the loss can resolve, so no search could accept it.
        trial = jnp.where(done, 0, direction)
        update, found = search.update(
            trial, search.init(line), line, value=value + done, grad=gradient, value_fn=loss
        )
        return line + jnp.where(done, direction, update), found.value, done, steps + 1

    initial: tuple[Array, ...] = (start, loss(start), jnp.array(False), jnp.array(0))
    line, _, done, _ = jax.lax.while_loop(lambda state: ~state[2] & (state[3] < _MAX_STEPS), step, initial)
    return line, done


def _newton_direction(problem: _Problem, line: Float[Array, "2"]) -> tuple[Array, Array]:
    """The gradient and Newton's step, which is uncoupled about the curvature's centre of mass."""
    scores = problem.scores
    chance = jax.nn.sigmoid(line[0] * scores + line[1])
    residual, curvature = (
        problem.weights * (chance - problem.targets),
        problem.weights * chance * (1 - chance),
    )
    by_slope = jnp.sum(residual * scores) + problem.prior_precision * (line[0] - problem.prior_slope)
    by_intercept, mass = jnp.sum(residual), jnp.sum(curvature) + 1e-12  # a label may have no known cell
    pivot = jnp.sum(curvature * scores) / mass
    inertia = jnp.sum(curvature * (scores - pivot) ** 2) + problem.prior_precision
    tilt = (pivot * by_intercept - by_slope) / inertia
    return jnp.stack([by_slope, by_intercept]), jnp.stack([tilt, -by_intercept / mass - pivot * tilt])
