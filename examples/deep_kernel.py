"""Trains a small network through kernel ridge on bibtex, and compares it with the best fixed kernel."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.preprocessing import normalize

import jaxml
from jaxml import datasets, kernels, metrics, ridge

train, test = datasets.fetch("bibtex")
X, X_test, Y = normalize(train.X.toarray()), normalize(test.X.toarray()), train.Y.astype(bool)
rng = np.random.default_rng(0)
validation, learning = np.split(rng.permutation(len(X)), [len(X) // 4])


def network(p: dict, X: jax.Array) -> jax.Array:
    """Each word with a learnt scale, beside 16 features from a hidden layer."""
    return jnp.hstack([X * jnp.exp(p["scales"]), jax.nn.relu(X @ p["hidden"]) @ p["output"]])


def error(p: dict, X: jax.Array, Y: jax.Array) -> jax.Array:
    model = ridge.train(network(p, X), Y, kernel=kernels.RBF(1.0), alpha=0.5)
    return jnp.square(model.held_out - Y).mean()


@jax.jit
def step(p: dict, state: optax.OptState, X: jax.Array, Y: jax.Array) -> tuple[dict, optax.OptState]:
    changes, state = optimizer.update(jax.grad(error)(p, X, Y), state)
    return optax.apply_updates(p, changes), state


width = X.shape[1]
p = {
    "scales": np.zeros(width),
    "hidden": rng.normal(0, 1, (width, 64)),
    "output": rng.normal(0, 0.01, (64, 16)),
}
rates = {"scales": optax.adam(5e-2), "hidden": optax.adam(3e-4), "output": optax.adam(3e-4)}
optimizer = optax.multi_transform(rates, {name: name for name in p})
state, tried = optimizer.init(p), []
for _ in range(30):
    batch = rng.choice(learning, 1024, replace=False)
    p, state = step(p, state, X[batch], Y[batch])
    tried.append((float(jax.jit(error)(p, X[validation], Y[validation])), p))
best = min(tried, key=lambda pair: pair[0])[1]

for name, features in ("fixed kernel", lambda X: X), ("network", lambda X: np.asarray(network(best, X))):
    model = ridge.train(features(X), Y)  # chooses the kernel, gamma, alpha and the threshold
    answers = jaxml.predict(model, features(X_test)), jaxml.decision_function(model, features(X_test))
    found = metrics.evaluate(test.Y, *answers)
    print(
        f"{name}: test micro F1 {found['micro_f1']:.3f}, average precision {found['average_precision']:.3f}"
    )
