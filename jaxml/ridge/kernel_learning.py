"""Learning a kernel's parameters by gradient descent on the leave-one-out error."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data.checks import as_count, as_number, require_concrete
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Option
from jaxml.kernels.base import Kernel
from jaxml.kernels.functions import Custom, as_kernel
from jaxml.matrices.traced import TracedData, kernel_products
from jaxml.matrices.training import TrainingRows
from jaxml.ridge import reading, sampling, search, traced
from jaxml.ridge.examples import Examples, unknown_keys
from jaxml.ridge.settings import is_auto
from jaxml.runtime.arrays import dense
from jaxml.runtime.backend import Backend
from jaxml.runtime.progress import bar
from jaxml.runtime.threads import precision_scope
from jaxml.runtime.warning import warn
from jaxml.selection.groups import merged

_LEARNING_RATE = 1e-2


class _Batch(NamedTuple):
    X: Any
    signs: Any
    weights: Any


def learn_kernel(
    kernel: Any,
    X: Any,
    Y: Any,
    *,
    optimizer: Any = None,
    steps: int = 200,
    alpha: float | str = "auto",
    patience: int = 20,
    validation_fraction: float = 0.25,
    batch_size: int = 1024,
    sample_weight: Any = None,
    groups: Any = None,
    seed: int = 0,
    dtype: Any = "float32",
    progress: bool | None = None,
) -> Any:
    """Return the kernel with parameters that lower the leave-one-out squared error of kernel ridge.

    Parameters
    ----------
    kernel : a kernel from `jaxml.kernels`, or a callable pytree
        The starting point. All its floating-point leaves are learnt, such as the parameters in
        `jax.tree_util.Partial(function, parameters)`. A built-in kernel's gamma is learnt on a log scale.
    X, Y, sample_weight, dtype, progress
        As in `train`.
    optimizer : an optax gradient transformation
        By default `optax.adam(1e-2)`.
    steps : int
        The most steps to take.
    alpha : "auto" or float
        The regularisation strength. "auto" learns it beside the kernel.
    patience : int
        Learning stops after this many steps without a lower error on the validation rows.
    validation_fraction : float
        The share of the rows that is set aside for early stopping.
    batch_size : int
        The most rows in one step, whose time grows with the cube of this.
    groups : (rows,) array, optional
        The rows of one group are all set aside or all learnt from, as equal rows are.
    seed : int
        Decides the validation rows and the batches.

    Returns
    -------
    A kernel of the same type, with the parameters that had the lowest validation error.

    Examples
    --------
    >>> def scaled_rbf(log_scales, x, z):
    ...     return jnp.exp(-jnp.sum((jnp.exp(log_scales) * (x - z)) ** 2))
    >>> start = jax.tree_util.Partial(scaled_rbf, jnp.full(X.shape[1], -2.0))
    >>> model = ridge.train(X, Y, kernel=ridge.learn_kernel(start, X, Y))
    """
    import optax

    require_concrete(kernel=kernel)
    steps, patience = as_count(steps, "steps", at_least=1), as_count(patience, "patience", at_least=1)
    size, rng = as_count(batch_size, "batch_size", at_least=2), np.random.default_rng(as_count(seed, "seed"))
    if not (optimizer is None or isinstance(optimizer, optax.GradientTransformation)):
        raise InputError(Option("optimizer"), f" is {optimizer!r}. Pass one such as optax.adam(1e-2).")
    rows = TrainingRows.check(X, Y, sample_weight, dtype, Backend.of())
    start = as_kernel(kernel)._fitted(rows.X)
    rows.check_kernel(start)
    start._check(rows.X)
    examples = _examples(rows, Y, sample_weight, groups)
    learning, validation = _split(examples, validation_fraction, rng)

    def draw(among: np.ndarray) -> _Batch:
        chosen = examples.take(among if len(among) <= size else rng.choice(among, size, replace=False))
        parts = dense(chosen.X).astype(rows.dtype), chosen.targets.signs, chosen.targets.weights
        return _Batch(*parts)

    with precision_scope(rows.dtype), bar(progress, steps, "Learning the kernel", "step") as tick:
        fixed = draw(learning), draw(validation)
        descent = _Descent(start, rows, fixed[0], alpha, optimizer or optax.adam(_LEARNING_RATE), examples)
        parameters = best = descent.start
        state, least, waited = descent.optimizer.init(parameters), descent.error(best, *fixed), 0
        if not math.isfinite(least):
            raise InputError(
                "Kernel ridge has no reliable solution with the starting kernel. Check that it is finite on "
                "these rows, scale the features, or raise ",
                Option("alpha"),
                ".",
            )
        for step in range(steps):
            parameters, state = descent.step(parameters, state, draw(learning))
            if not math.isfinite(error := descent.error(parameters, *fixed)):
                warn(
                    f"The error is not finite after step {step + 1}, so the best kernel until then is "
                    "returned. Lower the learning rate, and check that the kernel has a gradient at x = z."
                )
                break
            best, least, waited = (parameters, error, 0) if error < least else (best, least, waited + 1)
            tick(1)
            if waited == patience:
                break
        learnt = jax.device_get(descent.kernel(best))
    if isinstance(learnt, Custom):
        return learnt if isinstance(kernel, Custom) else learnt.function
    return replace(learnt)  # which makes plain numbers of its parameters


class _Descent:
    """The compiled steps. Parameters are a list of the kernel's floating-point leaves, and log alpha."""

    def __init__(
        self,
        kernel: Kernel,
        rows: TrainingRows,
        batch: _Batch,
        alpha: Any,
        optimizer: Any,
        examples: Examples,
    ) -> None:
        self._leaves, self._structure = jax.tree.flatten(kernel)
        self._free = [i for i, leaf in enumerate(self._leaves) if jnp.result_type(leaf).kind == "f"]
        if not self._free:
            raise InputError(
                "The kernel has no parameters to learn. Pass one with a gamma, or a callable pytree such as "
                "jax.tree_util.Partial(function, parameters)."
            )
        self._logged = [getattr(kernel, "gamma", None) is self._leaves[i] for i in self._free]
        self._alpha = None if is_auto(alpha) else as_number(alpha, "alpha", above=0)
        self._dtype, self._is_complete = rows.dtype, not examples.targets.unknown.nnz
        self.optimizer = optimizer
        own = (jnp.asarray(self._leaves[i], rows.dtype) for i in self._free)
        values = [
            jnp.log(value) if logged else value for value, logged in zip(own, self._logged, strict=True)
        ]
        diagonal = jax.vmap(lambda x: kernel(x, x))(batch.X)
        self.start = values, jnp.asarray(math.log(search.first_alpha(examples.targets, diagonal)), rows.dtype)
        self.step, self.error = jax.jit(self._step), jax.jit(self._validation_error)

    def kernel(self, parameters: Any) -> Kernel:
        leaves = list(self._leaves)
        for i, value, logged in zip(self._free, parameters[0], self._logged, strict=True):
            leaves[i] = jnp.exp(value) if logged else value
        return self._structure.unflatten(leaves)  # type: ignore[attr-defined]

    def _fit(self, parameters: Any, batch: _Batch) -> traced.TracedModel:
        data = TracedData(*batch, True, self._is_complete, Schema(batch.X.shape[1]), self._dtype)
        return traced.train(data, self.kernel(parameters), self._alpha or jnp.exp(parameters[1]), None)

    def _step(self, parameters: Any, state: Any, batch: _Batch) -> tuple[Any, Any]:
        import optax

        def loss(parameters: Any) -> Any:
            return _squared_error(self._fit(parameters, batch).held_out, batch)

        value, gradient = jax.value_and_grad(loss)(parameters)
        update = functools.partial(optax.with_extra_args_support(self.optimizer).update, value_fn=loss)
        changes, state = update(gradient, state, parameters, value=value, grad=gradient)
        return optax.apply_updates(parameters, changes), state

    def _validation_error(self, parameters: Any, batch: _Batch, validation: _Batch) -> Any:
        scorer = self._fit(parameters, batch)._scorer
        # A label that is constant in the batch has an extreme bias, in the place of its mean of 0 or 1.
        return _squared_error(kernel_products(scorer, validation.X) + scorer.bias.clip(0, 1), validation)


def _squared_error(scores: Any, batch: _Batch) -> Any:
    errors = jnp.where(batch.signs != 0, scores - (batch.signs > 0), 0)
    return jnp.average(jnp.square(errors).sum(axis=1), weights=batch.weights.astype(errors.dtype))


def _examples(rows: TrainingRows, Y: Any, sample_weight: Any, groups: Any) -> Examples:
    """Return the rows that have weight, with the labels that make up most of the error."""
    weights = reading.row_weights(sample_weight, rows.X.shape[0], rows.dtype)
    examples = Examples.of(rows.X, reading.as_targets(Y, weights), groups)
    pattern = sampling.patterns(unknown_keys(examples.targets, examples.position))
    targets = examples.targets.select(search.most_variable_labels(examples.targets, pattern))
    return replace(examples, targets=targets).take(np.flatnonzero(targets.weights))


def _split(examples: Examples, fraction: Any, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to learn from, and those for early stopping."""
    if as_number(fraction, "validation_fraction", above=0) >= 1:
        raise InputError(Option("validation_fraction"), f" is {fraction:g}. Pass a share below 1.")
    together = merged(examples.key, examples.group)
    if (count := together.max(initial=0) + 1) < 3:
        raise InputError("Learning a kernel needs at least 3 different rows or groups. Pass more rows.")
    aside = rng.permutation(count)[together] < min(max(round(fraction * count), 1), count - 2)
    return np.flatnonzero(~aside), np.flatnonzero(aside)
