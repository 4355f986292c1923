import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import sparse

import jaxml
from jaxml import kernels, ridge

RNG = np.random.default_rng(0)
X = RNG.normal(size=(700, 8))  # only the first two features matter
Y = np.column_stack([X[:, 0] * X[:, 1] > 0, X[:, 0] ** 2 + X[:, 1] ** 2 > 1.4])
TRAIN, TEST = slice(300), slice(300, None)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Scaled:
    log_scales: jax.Array

    def __call__(self, x, z):
        return jnp.exp(-jnp.sum((jnp.exp(self.log_scales) * (x - z)) ** 2))


def error_with(kernel):
    model = ridge.train(X[TRAIN], Y[TRAIN], kernel=kernel)
    return np.mean((jaxml.decision_function(model, X[TEST]) - Y[TEST]) ** 2)


def test_a_users_pytree_learns_which_features_matter():
    start = Scaled(jnp.full(8, -1.2))
    learnt = ridge.learn_kernel(start, X[TRAIN], Y[TRAIN], optimizer=optax.adam(0.1), steps=40)
    assert isinstance(learnt, Scaled)
    assert learnt.log_scales[:2].min() > learnt.log_scales[2:].max() + 1
    assert error_with(learnt) < 0.6 * error_with("auto")


@pytest.mark.slow
def test_a_built_in_kernel_learns_its_gamma_from_batches_of_sparse_rows_with_unknown_labels():
    labels = np.where(RNG.random(Y.shape) < 0.1, np.nan, Y)
    options = {"optimizer": optax.adam(0.2), "batch_size": 128, "groups": np.arange(700) // 2}
    learnt = ridge.learn_kernel(kernels.RBF(2.0), sparse.csr_array(X), labels, **options)
    assert type(learnt.gamma) is float
    assert error_with(learnt) < 1.1 * error_with("auto") < error_with(kernels.RBF(2.0))


def test_steps_that_only_do_harm_stop_early_and_leave_the_start():
    taken = []

    def uphill(gradient, _):
        jax.debug.callback(lambda: taken.append(1))
        return jax.tree.map(jnp.sign, gradient)

    learnt = ridge.learn_kernel(
        kernels.RBF(0.3), X, Y, optimizer=optax.stateless(uphill), patience=2, alpha=1.0
    )
    assert (learnt.gamma, len(taken)) == (pytest.approx(0.3), 2)


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (kernels.Linear(), {}, "no parameters"),
        (lambda x, z: x @ z, {}, "no parameters"),
        (kernels.RBF(), {"optimizer": optax.adam}, "optimizer is"),
        (kernels.RBF(), {"validation_fraction": 1}, "below 1"),
        (kernels.RBF(), {"groups": np.arange(700) % 2}, "at least 3"),
    ],
)
def test_mistaken_calls_are_refused(kernel, options, message):
    with pytest.raises(ValueError, match=message):
        ridge.learn_kernel(kernel, X, Y, **options)
