"""One logistic model for the cells of all labels, and then a small correction for each label."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, optimize
from scipy.special import expit

from jaxml.model.ensemble import weighted_sum
from jaxml.runtime import compiled

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# Penalties on the shared weights, and on a label's departure from a slope of 1 and an intercept of 0.
# Lower ones follow real differences between labels sooner, and the noise of rare labels too.
_PENALTY, _SLOPE_PENALTY, _INTERCEPT_PENALTY = 1.0, 40.0, 4.0
# Cells go to the device in blocks of one height and of few widths, since each shape compiles.
_BLOCK_CELLS, _WIDTH_MULTIPLE = 8192, 16
# Newton's method stops once a step gains less than this share of the loss.
_TOLERANCE, _MOST_STEPS = 1e-4, 30
# A label's correction takes this many steps, none of which changes its slope or intercept by more than this.
_LABEL_STEPS, _LONGEST_STEP = 5, 0.5


class Cells(NamedTuple):
    """A weighted sample of the known cells of a label matrix."""

    rows: np.ndarray
    labels: np.ndarray
    relevant: np.ndarray
    weights: np.ndarray

    def take(self, chosen: np.ndarray) -> Cells:
        return Cells(*(part[chosen] for part in self))


def fit(
    inputs: Sequence[np.ndarray], cells: Cells, n_labels: int, rising: int, prior: np.ndarray
) -> np.ndarray:
    """Weights (inputs, labels), from vectors of one value per cell, the last of which is all 1.

    They are drawn to `prior`, and the first `rising` stay at 0 or more.
    """
    shared = shared_weights(inputs, cells, rising, prior).astype(inputs[0].dtype)
    slopes, intercepts = _corrections(weighted_sum(shared, inputs), cells, n_labels)
    weights = np.outer(shared, slopes)
    weights[-1] += intercepts
    return weights.astype(shared.dtype)


@compiled.phase("stacking")
def shared_weights(inputs: Sequence[np.ndarray], cells: Cells, rising: int, prior: np.ndarray) -> np.ndarray:
    """Newton's method, with each step the minimum of the quadratic model within the bounds."""
    terms = _penalised(inputs, cells, prior)
    lowest = np.where(np.arange(len(inputs)) < rising, 0, -np.inf)
    weights = prior
    loss, gradient, curvature = terms(weights)
    for _ in range(_MOST_STEPS):
        # Rounding can make the curvature of nearly equal inputs negative, which the penalty rules out.
        values, vectors = linalg.eigh(curvature)
        roots = np.sqrt(np.maximum(values, _PENALTY))
        root = roots[:, None] * vectors.T
        aim = root @ weights - gradient @ vectors / roots
        step = optimize.lsq_linear(root, aim, (lowest, np.inf), method="bvls").x - weights
        while -gradient @ step > _TOLERANCE * loss and (found := terms(weights + step))[0] > loss:
            step /= 2
        weights = np.maximum(weights + step, lowest)
        if -gradient @ step <= _TOLERANCE * loss:
            break
        loss, gradient, curvature = found
    return weights


def _penalised(inputs: Sequence[np.ndarray], cells: Cells, prior: np.ndarray) -> Callable[[np.ndarray], Any]:
    """The loss, its gradient and its curvature, as a function of the weights."""
    width, count = len(inputs), len(cells.rows)
    table = np.zeros((width + -width % _WIDTH_MULTIPLE + 2, count + -count % _BLOCK_CELLS), np.float32)
    table[:width, :count], table[-2:, :count] = inputs, (cells.relevant, cells.weights)
    blocks = jax.device_put([table[:, at : at + _BLOCK_CELLS] for at in range(0, count, _BLOCK_CELLS)])

    def terms(weights: np.ndarray) -> tuple[Any, Any, Any]:
        padded = jax.device_put(np.pad(weights, (0, len(table) - 2 - width)).astype(np.float32))
        total = np.zeros((len(padded) + 1, len(padded) + 1))
        for part in [_terms(block, padded) for block in blocks]:
            total += np.asarray(part)
        return (
            total[-1, -1] + _PENALTY * np.sum((weights - prior) ** 2) / 2,
            total[-1, :width] + _PENALTY * (weights - prior),
            total[:width, :width] + _PENALTY * np.eye(width),
        )

    return terms


@compiled.jit
@jax.named_scope("stacking")
def _terms(block: Float[Array, "inputs+2 cells"], weights: Float[Array, " inputs"]) -> Array:
    """The curvature, bordered by the gradient, with the loss in the corner."""
    inputs, relevant, counts = block[:-2], block[-2], block[-1]
    logits = jnp.matmul(weights, inputs, precision="highest")
    chance = jax.nn.sigmoid(logits)
    loss = jnp.sum(counts * (jax.nn.softplus(logits) - relevant * logits))
    gradient = jnp.matmul(inputs, counts * (chance - relevant), precision="highest")
    curvature = jnp.matmul(inputs * (counts * chance * (1 - chance)), inputs.T, precision="highest")
    return jnp.block([[curvature, gradient[:, None]], [gradient, loss]])


def _corrections(logits: Any, cells: Cells, n_labels: int) -> np.ndarray:
    """Each label's slope and intercept, by damped Newton steps on all labels at once."""
    slopes, intercepts = np.ones(n_labels), np.zeros(n_labels)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(cells.labels, values, n_labels)

    for _ in range(_LABEL_STEPS):
        chance = expit(logits * slopes[cells.labels] + intercepts[cells.labels])
        residual, bend = cells.weights * (chance - cells.relevant), cells.weights * chance * (1 - chance)
        by_slope = total(residual * logits) + _SLOPE_PENALTY * (slopes - 1)
        by_intercept = total(residual) + _INTERCEPT_PENALTY * intercepts
        inertia, moment = total(bend * logits**2) + _SLOPE_PENALTY, total(bend * logits)
        mass = total(bend) + _INTERCEPT_PENALTY
        step = np.array([mass * by_slope - moment * by_intercept, inertia * by_intercept - moment * by_slope])
        step /= inertia * mass - moment**2
        step /= np.maximum(np.abs(step).max(axis=0) / _LONGEST_STEP, 1)
        slopes, intercepts = np.maximum(slopes - step[0], 0), intercepts - step[1]
    return np.array([slopes, intercepts])
