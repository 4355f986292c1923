"""Independent answers for the SVM tests: LIBSVM through scikit-learn, and plain float64 algebra."""

import jax.numpy as jnp
import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise
from sklearn.svm import SVC

from jaxml import kernels


def cauchy(x, z):
    return 1 / (1 + jnp.sum((x - z) ** 2))


# Each kernel beside its matrix in float64.
KERNELS = {
    "rbf": (kernels.RBF(0.3), lambda X, Z: pairwise.rbf_kernel(X, Z, gamma=0.3)),
    "linear": (kernels.Linear(), pairwise.linear_kernel),
    "polynomial": (
        kernels.Polynomial(gamma=0.2, degree=3, coef0=1),
        lambda X, Z: pairwise.polynomial_kernel(X, Z, gamma=0.2, degree=3, coef0=1),
    ),
    "sigmoid": (
        kernels.Sigmoid(gamma=0.5, coef0=-0.5),
        lambda X, Z: pairwise.sigmoid_kernel(X, Z, gamma=0.5, coef0=-0.5),
    ),
    "laplacian": (kernels.Laplacian(0.3), lambda X, Z: pairwise.laplacian_kernel(X, Z, gamma=0.3)),
    "chi_squared": (kernels.ChiSquared(0.5), lambda X, Z: pairwise.chi2_kernel(X, Z, gamma=0.5)),
    "custom": (cauchy, lambda X, Z: 1 / (1 + pairwise.euclidean_distances(X, Z, squared=True))),
}


def tagged(rows=120, features=6, labels=3, seed=0):
    """Features in [0, 1], a fifth of them zero, and noisy labels of falling frequency."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, features)) * (rng.random((rows, features)) > 0.2)
    scores = np.sin(2 * X @ rng.normal(size=(features, labels))) + 0.3 * rng.normal(size=(rows, labels))
    cuts = [np.quantile(column, 0.5 + 0.35 * i / labels) for i, column in enumerate(scores.T)]
    return X, (scores > cuts).astype(int)


def documents(rows=120, features=5000, labels=3, seed=0):
    """Wide sparse rows, the first of them empty, with labels that follow a few common columns."""
    X, Y = tagged(rows, 6, labels, seed)
    rare = sparse.random_array((rows, features - 6), density=4 / features, rng=seed)
    wide = sparse.hstack([sparse.csr_array(X), rare]).tolil()
    wide[0] = 0
    return sparse.csr_array(wide), Y


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def libsvm_scores(X, Y, X_new, sample_weight=None, costs=None, **options):
    """(rows, labels) from one tightly converged SVC per label."""
    columns = []
    for label, y in enumerate(Y.T):
        weight = {} if costs is None else {"class_weight": {0: 1, 1: costs[label]}}
        machine = SVC(**{"tol": 1e-5, **weight, **options}).fit(X, y, sample_weight=sample_weight)
        columns.append(machine.decision_function(X_new))
    return np.column_stack(columns)


def all_coefficients(model, rows):
    coef = np.zeros((rows, model.n_labels))
    coef[model.support] = model.dual_coef
    return coef


def violation(K, y, coef, bias, C):
    """The most by which any row breaks the optimality conditions, from its margin alone."""
    margin, alpha = y * (K @ coef + bias) - 1, y * coef
    assert alpha.min() >= 0
    assert np.all(alpha <= C * (1 + 1e-6))
    return max(np.where(alpha > 0, margin, 0).max(), np.where(alpha < C * (1 - 1e-6), -margin, 0).max())


def topics(rows, labels, seed=0):
    """Texts that have two words of each of their tags among noise. A tag's number is Zipf's."""
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(10, labels + 10)
    tags = [sorted(set(row)) for row in rng.choice(labels, (rows, 2), p=chances / chances.sum()).tolist()]
    noise = rng.integers(0, 300, (rows, 14)).tolist()
    texts = [
        " ".join(
            [*(f"{word}{tag}" for tag in own for word in ("alpha", "beta")), *(f"noise{n}" for n in extra)]
        )
        for own, extra in zip(tags, noise, strict=True)
    ]
    return texts, [[f"tag{tag}" for tag in own] for own in tags]
