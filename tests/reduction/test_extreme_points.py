import pickle

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.metrics import pairwise

from jaxml import kernels, svm

ROWS, SMALL = 240, {"group_size": 120, "block_size": 60}
RBF = kernels.RBF(0.3)
KERNELS = {
    "rbf": (RBF, lambda X: pairwise.rbf_kernel(X, gamma=0.3)),
    "linear": (kernels.Linear(), pairwise.linear_kernel),
    "polynomial": (
        kernels.Polynomial(gamma=0.2, degree=2, coef0=1.0),
        lambda X: pairwise.polynomial_kernel(X, gamma=0.2, degree=2, coef0=1),
    ),
    "laplacian": (kernels.Laplacian(0.05), lambda X: pairwise.laplacian_kernel(X, gamma=0.05)),
    "chi-squared": (kernels.ChiSquared(0.5), lambda X: pairwise.chi2_kernel(X, gamma=0.5)),
    "function": (lambda x, z: (x @ z) ** 2 / 20, lambda X: (X @ X.T) ** 2 / 20),
}


@pytest.fixture(scope="module")
def data():
    """A balanced label, a rare one, one with unknown cells and a constant one; some rows weigh 0."""
    rng = np.random.default_rng(0)
    X = 3 * rng.random((ROWS, 3))
    Y = (rng.random((ROWS, 4)) < [0.5, 0.04, 0.3, 0]).astype(float)
    Y[rng.random(ROWS) < 0.2, 2] = np.nan
    return X, Y, rng.uniform(0.2, 3, ROWS) * (np.arange(ROWS) % 40 != 7)


def squared_distance_to_hull(K, row, vertices):
    """By non-negative least squares on explicit coordinates, with the simplex as one more equation."""
    shifted = K[np.ix_(vertices, vertices)] - K[vertices, row] - K[vertices, row, None] + K[row, row]
    values, vectors = np.linalg.eigh(shifted)
    points = np.sqrt(values.clip(0))[:, None] * vectors.T
    mix = optimize.nnls(np.vstack([points, np.ones(len(vertices))]), np.append(0 * values, 1))[0]
    return np.square(points @ mix / mix.sum()).sum()


def worst_distances(K, Y, found, block):
    """For each label, the largest from a dropped row to the hull of its class's kept rows in its block."""
    kept, worst = found.beta.toarray() > 0, np.zeros(Y.shape[1])
    for row, label in np.argwhere(~kept & ~np.isnan(Y) & (block >= 0)[:, None]):
        vertices = np.flatnonzero(kept[:, label] & (Y[:, label] == Y[row, label]) & (block == block[row]))
        worst[label] = max(worst[label], squared_distance_to_hull(K, row, vertices))
    return worst


@pytest.mark.parametrize(("name", "epsilon"), [*((name, 0.05) for name in KERNELS), ("rbf", 2e-3)])
def test_every_dropped_row_is_within_epsilon_of_its_blocks_hull(data, name, epsilon):
    (X, Y, w), (kernel, oracle) = data, KERNELS[name]
    reduce = svm.ExtremePoints(epsilon=epsilon, **SMALL)
    found = reduce(X, Y, kernel=kernel, sample_weight=w, dtype="float64")
    worst = worst_distances(oracle(X), Y, found, found.block)
    assert (worst <= found.residual + 1e-12).all()
    assert (found.residual <= epsilon).all()
    assert worst.max() > epsilon / 4  # rows were dropped, and not only the easy ones


@pytest.mark.parametrize("keep", [0.2, 0.7])
def test_the_residual_bounds_the_distances_under_a_quota(data, keep):
    X, Y, w = data
    found = svm.ExtremePoints(keep=keep, **SMALL)(X, Y, kernel=RBF, sample_weight=w, dtype="float64")
    worst = worst_distances(KERNELS["rbf"][1](X), Y, found, found.block)
    assert (worst > 0).all()
    assert (worst <= found.residual + 1e-12).all()


def test_with_fewer_places_than_blocks_the_residual_bounds_the_distance_to_the_class(data):
    X, Y, w = data
    found = svm.ExtremePoints(max_rows=5, **SMALL)(X, Y, kernel=RBF, sample_weight=w, dtype="float64")
    assert found.n_rows.tolist() == [5, 5, 5, 5]
    worst = worst_distances(KERNELS["rbf"][1](X), Y, found, np.minimum(found.block, 0))
    assert (worst <= found.residual).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [{"epsilon": 0.05}, {"keep": 0.2}, {"keep": 0.7}, {"max_rows": 2}], ids=str)
def test_a_classs_betas_add_up_to_its_weight(data, size, dtype):
    X, Y, w = data
    found = svm.ExtremePoints(**size, **SMALL)(X, Y, kernel=RBF, sample_weight=w, dtype=dtype)
    beta = found.beta.toarray()
    for value in (0, 1):
        np.testing.assert_allclose((beta * (value == Y)).sum(axis=0), w @ (value == Y), rtol=1e-12)
    assert not beta[np.isnan(Y) | (w == 0)[:, None]].any()
    assert ((beta == 0) | (beta >= w[:, None])).all()
    assert (found.n_rows == (beta > 0).sum(axis=0)).all()
    assert ((found.block < 0) == (w == 0)).all()


@pytest.mark.parametrize("seed", range(4))
def test_planted_vertices_come_back_alone_and_keep_the_centre_of_mass(seed):
    rng = np.random.default_rng(seed)
    corners = rng.standard_normal((2, 10, 3))
    corners /= np.linalg.norm(corners, axis=2, keepdims=True)  # on a sphere, every point is extreme
    X = np.concatenate([np.vstack([part, rng.dirichlet(np.full(10, 0.3), 20) @ part]) for part in corners])
    order = rng.permutation(60)
    X, y, planted, w = X[order], order < 30, order % 30 < 10, rng.uniform(1, 2, 60)
    found = svm.ExtremePoints(epsilon=1e-10)(
        X, y[:, None], kernel=kernels.Linear(), sample_weight=w, dtype="float64"
    )
    beta = found.beta.toarray()[:, 0]
    assert ((beta > 0) == planted).all()
    np.testing.assert_allclose(beta[y] @ X[y], w[y] @ X[y], atol=w[y].sum() * 1e-5)


@pytest.mark.parametrize("size", [{"keep": 0.25}, {"max_rows": 48}], ids=str)
def test_the_allowance_is_used_and_a_small_class_is_kept_whole(data, size):
    X, Y, w = data
    found = svm.ExtremePoints(**size, **SMALL)(X, Y, kernel=RBF, sample_weight=w)
    known = (~np.isnan(Y[w > 0])).sum(axis=0)
    assert (found.n_rows == size.get("max_rows", known // 4)).all()
    rare = Y[:, 1] == 1
    assert (found.beta.toarray()[rare, 1] == w[rare]).all()


@pytest.mark.parametrize("size", [{"epsilon": 0.05}, {"keep": 0.2}], ids=str)
def test_a_label_is_reduced_as_it_would_be_alone(data, size):
    X, Y, _ = data
    reduce = svm.ExtremePoints(**size, **SMALL)
    together = reduce(X, Y, kernel=RBF, dtype="float64").beta.toarray()
    alone = [reduce(X, y[:, None], kernel=RBF, dtype="float64").beta.toarray() for y in Y.T]
    np.testing.assert_allclose(together, np.hstack(alone), rtol=1e-9)


def test_sparse_and_precomputed_input_give_what_dense_input_gives(data):
    X, Y, w = data
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((ROWS, 5000))], format="csr")
    K = KERNELS["rbf"][1](X)
    forms = [(X, RBF), (sparse.csr_array(X), RBF), (wide, RBF), (K, kernels.Precomputed())]
    forms.append((sparse.csr_array(K), kernels.Precomputed()))
    reduce = svm.ExtremePoints(keep=0.2, **SMALL)
    dense, *others = (reduce(Z, Y, kernel=k, sample_weight=w, dtype="float64") for Z, k in forms)
    for other in others:
        np.testing.assert_allclose(other.beta.toarray(), dense.beta.toarray(), rtol=1e-6)


@pytest.mark.parametrize("size", [{"epsilon": 0}, {"keep": 0.5}], ids=str)
def test_equal_rows_merge(size):
    X, Y = np.tile([[0.0, 0, 1], [1, 2, 0], [3, 1, 1]], (20, 1)), np.tile([[0], [0], [1]], (20, 1))
    found = svm.ExtremePoints(**size)(X, Y, kernel=RBF)
    np.testing.assert_allclose(found.beta.data, [20, 20, 20], rtol=1e-5)


def test_labels_and_rows_with_nothing_to_reduce_pass_through():
    found = svm.ExtremePoints(keep=0.1)([[1.0, 2, 3]], [[1, np.nan]], kernel=RBF)
    assert found.beta.toarray().tolist() == [[1, 0]]
    assert not svm.ExtremePoints(keep=0.1)([[1.0, 2, 3]], [[np.nan]], kernel=RBF).n_rows.any()


def test_settings_compare_and_pickle():
    reduce = svm.ExtremePoints(keep=np.float32(0.5), polish=True)
    assert pickle.loads(pickle.dumps(reduce)) == reduce == svm.ExtremePoints(keep=0.5, polish=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "exactly one of"),
        ({"keep": 0.1, "epsilon": 1}, "got epsilon and keep"),
        ({"keep": 0}, "keep is 0"),
        ({"keep": 500}, "max_rows"),
        ({"epsilon": np.nan}, "epsilon is nan"),
        ({"max_rows": 1}, "at least 2"),
        ({"max_rows": 0.5}, "whole number"),
        ({"keep": 0.1, "block_size": 0}, "block_size is 0"),
        ({"keep": 0.1, "polish": "no"}, "True or False"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        svm.ExtremePoints(**settings)


def test_a_kernel_with_no_distances_or_one_that_overflows_is_refused(data):
    X, Y, _ = data
    reduce = svm.ExtremePoints(keep=0.2, **SMALL)
    with pytest.raises(ValueError, match="not positive definite"):
        reduce(X, Y, kernel=kernels.Sigmoid())
    with pytest.raises(ValueError, match="overflows float32"):
        reduce(X, Y, kernel=kernels.Polynomial(gamma=1e20))
