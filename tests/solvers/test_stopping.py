import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from jaxml import svm
from jaxml.solvers import lanes
from tests.oracles import KERNELS, tagged, violation

X, Y = tagged()
K, y = KERNELS["rbf"][1](X, X), 2.0 * Y[:, 0] - 1


@pytest.mark.usefixtures("either_round")
def test_a_drifted_gradient_cannot_fake_convergence(monkeypatch):
    visit, drifted = lanes._turn, []

    def drifting(K, runs, schedule):
        if not drifted:
            drifted.append(np.random.default_rng(0).normal(0, 0.2, len(K)))
            runs[0].state = runs[0].state._replace(gradient=runs[0].state.gradient + drifted[0])
        return visit(K, runs, schedule)

    monkeypatch.setattr(lanes, "_turn", drifting)
    solution = svm.solve_dual(K, y, y.clip(max=0), y.clip(min=0))
    assert drifted
    assert solution.converged
    assert violation(K, y, solution.coef, solution.bias, 1) <= 1e-3


def test_a_gap_that_stops_falling_ends_at_the_precision_limit(monkeypatch):
    monkeypatch.setattr(lanes, "_turn", lambda K, runs, schedule: [run.state for run in runs])
    with pytest.warns(ConvergenceWarning, match='dtype="float64"'):
        solution = svm.solve_dual(K.astype(np.float32), y, y.clip(max=0), y.clip(min=0))
    assert (solution.status, solution.gap) == ("precision_limit", 2)
