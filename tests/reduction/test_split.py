import numpy as np
import pytest
from scipy import sparse

from jaxml import kernels
from jaxml.matrices.matrix import KernelMatrix
from jaxml.reduction import split
from jaxml.runtime.backend import Backend


def blocks_of(X, kernel, group_size, block_size):
    return split.blocks(KernelMatrix.of(kernel, X, X.dtype, Backend.of()), group_size, block_size)


@pytest.mark.parametrize("count", [1, 2, 17, 100, 101, 403])
@pytest.mark.parametrize(("group_size", "block_size"), [(50, 30), (20, 20), (100, 7), (10, 300), (2, 2)])
def test_blocks_hold_each_row_once_within_the_size_that_was_foreseen(count, group_size, block_size):
    X = np.random.default_rng(count).integers(3, size=(count, 2)).astype(float)  # many ties
    blocks = blocks_of(X, kernels.RBF(0.5), group_size, block_size)
    assert sorted(np.concatenate(blocks)) == list(range(count))
    assert max(map(len, blocks)) == split.largest_block(count, group_size, block_size)
    assert 1 <= min(map(len, blocks)) <= max(map(len, blocks)) <= min(group_size, block_size)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed", "laplacian"])
def test_distant_clusters_get_blocks_of_their_own(form):
    rng = np.random.default_rng(0)
    cluster = rng.permutation(np.repeat(np.arange(4), 16))
    X = np.array([0.0, 10, 30, 70])[cluster, None] + 0.1 * rng.random((64, 3))
    X, kernel = {
        "dense": (X, kernels.Linear()),
        "sparse": (sparse.csr_array(X), kernels.RBF(1e-4)),
        "precomputed": (X @ X.T, kernels.Precomputed()),
        "laplacian": (X, kernels.Laplacian(0.01)),
    }[form]
    assert [len(set(cluster[block])) for block in blocks_of(X, kernel, 32, 16)] == [1] * 4
