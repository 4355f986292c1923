import jax
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from jaxml import svm
from tests.oracles import KERNELS, libsvm_scores, tagged, violation

X, Y = tagged(rows=150)
K, SIGNS = KERNELS["rbf"][1](X, X), 2.0 * Y - 1
EXPECTED = libsvm_scores(K, Y, K, kernel="precomputed", C=5)


def solve(K, y, C=5, **options):
    return svm.solve_dual(K, y, (C * y).clip(max=0), (C * y).clip(min=0), **options)


@pytest.mark.parametrize("run", [solve, jax.jit(solve)])
@pytest.mark.parametrize("labels", [0, slice(None)])
def test_one_label_or_many_match_libsvm(run, labels):
    solution = run(K, SIGNS[:, labels])
    assert np.all(solution.converged)
    assert np.all(solution.status == "converged")
    assert np.all(solution.gap <= 1e-3)
    np.testing.assert_allclose(K @ solution.coef + solution.bias, EXPECTED[:, labels], atol=5e-3)


@pytest.mark.usefixtures("either_round")
def test_vmap_spans_labels_and_values_of_c():
    costs = np.array([0.1, 5, 40])
    solution = jax.jit(jax.vmap(lambda *each: solve(*each), in_axes=(None, 1, 0)))(K, SIGNS, costs)
    for label, C in enumerate(costs):
        coef, bias = np.asarray(solution.coef[label], np.float64), float(solution.bias[label])
        assert violation(K, SIGNS[:, label], coef, bias, C) <= 1e-3
        assert abs(coef.sum()) < 1e-4 * C


def test_tracing_in_float64_reaches_a_tight_tol():
    with jax.enable_x64(True):
        solution = jax.device_get(jax.jit(lambda K, tol: solve(K, SIGNS[:, 0], tol=tol))(K, 1e-10))
    assert solution.converged
    assert violation(K, SIGNS[:, 0], solution.coef, solution.bias, 5) <= 1e-10


@pytest.mark.usefixtures("either_round")
def test_a_traced_solve_ends_with_a_status_where_it_cannot_converge():
    run = jax.jit(lambda K, tol, limit: solve(K, SIGNS[:, 0], tol=tol, max_steps=limit))
    spoilt = np.where(np.eye(150), K, np.nan)
    for arguments, status in (
        ((K, 1e-12, 10**7), "precision_limit"),
        ((K, 1e-3, 5), "max_steps"),
        ((spoilt, 1e-3, 10**7), "not_finite"),
    ):
        solution = run(*arguments)
        assert (solution.status, solution.converged) == (status, False)
        assert solution.steps < 10**5


def test_any_linear_term_is_solved_for():
    rng = np.random.default_rng(0)
    y, ridged = rng.normal(size=150), K + np.eye(150)
    bordered = np.block([[ridged, np.ones((150, 1))], [np.ones((1, 150)), 0]])
    *coef, bias = np.linalg.solve(bordered, np.append(y, 0))
    solution = svm.solve_dual(ridged, y, -100, 100, tol=1e-10)
    np.testing.assert_allclose(solution.coef, coef, atol=1e-9)
    assert solution.bias == pytest.approx(bias, abs=1e-8)


def test_a_concrete_solve_warns_at_max_steps():
    with pytest.warns(ConvergenceWarning, match="max_steps=3"):
        assert solve(K, SIGNS[:, 0], max_steps=3).steps == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((K[:9], SIGNS, -1, 1), "K has shape"),
        ((K, SIGNS, np.zeros(150), 1), "lower has shape"),
        ((K, SIGNS, 1, 2), "must hold 0"),
        ((K, SIGNS, -1, np.inf), "must be finite"),
        ((np.triu(K), SIGNS, -1, 1), "not symmetric"),
        ((K * np.nan, SIGNS, -1, 1), r"K\[0, 0\] is NaN"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        svm.solve_dual(*arguments)
