"""Learns a scale for each feature of an RBF kernel with optax, by differentiating through the SVM."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxml import kernels, svm

rng = np.random.default_rng(0)
X = rng.normal(size=(900, 10)).astype(np.float32)  # only the first two features matter
Y = np.where(np.column_stack([X[:, 0] * X[:, 1] > 0, X[:, 0] ** 2 + X[:, 1] ** 2 > 1.4]), 1.0, -1.0)
train, held, test = slice(200), slice(200, 400), slice(400, None)


def margins(log_scales: jax.Array, rows: slice) -> jax.Array:
    scaled, kernel, box = X * jnp.exp(log_scales), kernels.RBF(0.1), 3 * Y[train]
    fit = svm.solve_dual(kernels.matrix(kernel, scaled[train]), Y[train], box.clip(max=0), box.clip(min=0))
    return Y[rows] * (kernels.matrix(kernel, scaled[rows], scaled[train]) @ fit.coef + fit.bias)


@jax.jit
def step(log_scales: jax.Array, state: optax.OptState) -> tuple[jax.Array, optax.OptState]:
    gradient = jax.grad(lambda scales: jax.nn.softplus(-2 * margins(scales, held)).mean())(log_scales)
    change, state = optimiser.update(gradient, state)
    return log_scales + change, state


optimiser, start = optax.adam(0.1), jnp.zeros(X.shape[1])
log_scales, state = start, optimiser.init(start)
for _ in range(30):
    log_scales, state = step(log_scales, state)

accuracy = jax.jit(lambda scales: (margins(scales, test) > 0).mean())
print("scales", np.exp(log_scales).round(2))
print(f"test accuracy {accuracy(start):.2f} before, {accuracy(log_scales):.2f} after")
