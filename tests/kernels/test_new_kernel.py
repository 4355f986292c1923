"""The example of docs/architecture.md: a kernel is one dataclass, and the rest follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import jaxml
from jaxml import kernels, svm
from jaxml.kernels.base import NAMED, ProductKernel
from tests.oracles import tagged

X, Y = tagged()


@dataclass(frozen=True)
class RationalQuadratic(ProductKernel, name="rational_quadratic"):
    gamma: Any = "scale"
    power: Any = 1.0
    shift_invariant, norm = True, (2, 2)

    def from_products(self, xz, xx, zz):
        return (1 + self.gamma * abs(xx + zz - 2 * xz)) ** -self.power


del NAMED["rational_quadratic"]  # other tests list the package's own kernels


@pytest.mark.one_layout
def test_a_new_kernel_trains_tunes_predicts_and_saves(monkeypatch, tmp_path):
    monkeypatch.setitem(NAMED, "rational_quadratic", RationalQuadratic)
    model = svm.tune(X, Y, kernel=RationalQuadratic(power=0.7), C=2.0, class_weight=None)
    assert len(set(model.results["gamma"])) == 3
    jaxml.save(model, tmp_path / "model")
    loaded = jaxml.load(tmp_path / "model")
    assert loaded.kernel == model.kernel
    K = (1 + model.kernel.gamma * cdist(X, X, "sqeuclidean")) ** -0.7
    expected = [SVC(kernel="precomputed", C=2.0, tol=1e-6).fit(K, y).decision_function(K) for y in Y.T]
    np.testing.assert_allclose(svm.decision_function(loaded, X), np.transpose(expected), atol=5e-3)
    with pytest.raises(ValueError, match="power is nan"):
        RationalQuadratic(power=np.nan)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_exponential_kernel_is_exactly_1_between_equal_rows_of_different_calls(form):
    K = np.asarray(kernels.matrix(kernels.Exponential(0.3), form(X), form(X.copy())))
    np.testing.assert_array_equal(K.diagonal(), 1)
    np.testing.assert_allclose(K, np.exp(-0.3 * cdist(X, X)), atol=2e-6)


@pytest.mark.one_layout
def test_a_users_subclass_keeps_fields_of_any_type():
    @dataclass(frozen=True)
    class Leading(kernels.Laplacian):
        first: int = 2
        note: str = "a"

        def __call__(self, x, z):
            return super().__call__(x[: self.first], z[: self.first])

    expected = np.exp(-0.5 * cdist(X[:16, :2], X[:16, :2], "cityblock"))
    np.testing.assert_allclose(kernels.matrix(Leading(0.5), X[:16]), expected, atol=1e-6)
