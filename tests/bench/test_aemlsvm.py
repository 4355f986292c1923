import json

import numpy as np
import pytest
from scipy import linalg, optimize
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from bench import data, entry
from bench.aemlsvm import balls, command, figures, paper
from bench.aemlsvm.baselines import BallMachine, RandomControl, weighted_sample
from bench.svm.problem import Problem
from bench.svm.sampling import Clock

C = 2.0


def exact_ball(split, kernel):
    """K, y, Q and the minimum of a'Qa on the simplex, by non-negative least squares."""
    options = {"degree": 3, "coef0": 0} if kernel == "poly" else {}
    K = pairwise_kernels(split.X_train.astype(float), metric=kernel, gamma=1 / 16, **options)
    y = 2.0 * split.Y_train[:, 1] - 1
    Q = np.outer(y, y) * (K + 1) + np.eye(len(y)) / C
    L = linalg.cholesky(Q, lower=True)
    b = optimize.nnls(L.T, linalg.solve_triangular(L, np.ones(len(y)), lower=True))[0]
    return K, y, Q, b / b.sum()


def fitted(split, kernel, method, tol):
    """The first label's a, and the scores of the training rows."""
    learner = BallMachine(Problem("", C=C, tol=tol, kernel=kernel), Clock(), method=method)
    (solution,) = model = learner.fit(split.X_train, split.Y_train[:, [1]])
    assert solution.converged
    return np.abs(solution.coef) / np.abs(solution.coef).sum(), learner.scores(model, split.X_train)[:, 0]


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_cvm_reaches_the_exact_ball(generated, kernel):
    split = data.load(generated)
    K, y, Q, best = exact_ball(split, kernel)
    a, scores = fitted(split, kernel, "cvm", 1e-9)
    np.testing.assert_allclose(a, best, atol=1e-5)
    np.testing.assert_allclose(scores, (K + 1) @ (best * y) / (best @ Q @ best), atol=1e-3)


def test_cvm_stops_early_once_a_wider_ball_holds_every_row(generated):
    split = data.load(generated)
    _, _, Q, best = exact_ball(split, "rbf")
    a, _ = fitted(split, "rbf", "cvm", 1e-2)
    assert (a @ Q @ a - 2 * Q @ a + Q[0, 0]).max() <= 1.01**2 * (Q[0, 0] - a @ Q @ a)
    assert np.count_nonzero(a) < np.count_nonzero(best)


def test_bvm_has_half_the_exact_margin_and_nearly_its_labels(generated):
    split, tol = data.load(generated), 2e-5
    K, y, Q, best = exact_ball(split, "rbf")
    a, scores = fitted(split, "rbf", "bvm", tol)
    # The stopping rule gives (Qa)_i >= a'Qa / 2, up to the tolerance, and no margin exceeds the exact one.
    length, exact = np.sqrt(a @ Q @ a), np.sqrt(best @ Q @ best)
    assert exact / 2 - 1.1 * tol * Q[0, 0] / length <= (Q @ a).min() / length <= exact <= length
    assert np.mean(np.sign(scores) == np.sign((K + 1) @ (best * y))) >= 0.95


def test_a_label_out_of_time_is_reported(generated):
    K, y, _, _ = exact_ball(data.load(generated), "rbf")
    assert not balls.solve(balls.bvm_step, K.astype(np.float32), y, C, 1e-9, seconds=0).converged


@pytest.mark.parametrize(("positives", "kept"), [(0, 0), (3, 3), (30, 10), (96, 16)])
def test_the_control_keeps_a_rare_class_whole_and_each_class_weight(positives, kept):
    signs = np.where(np.arange(100) < positives, 1, -1)
    rows, weights = weighted_sample(signs, 20, np.random.default_rng(0).permutation(100))
    assert (len(set(rows)), (signs[rows] > 0).sum()) == (20, kept)
    assert (weights[signs[rows] > 0].sum(), weights.sum()) == pytest.approx((positives, 100))


@pytest.mark.filterwarnings("ignore:Only one class")
def test_the_control_is_libsvm_on_its_weighted_rows(generated):
    X, Y, X_test, _ = data.load(generated)
    control = RandomControl(Problem(""), Clock(), sizes=[20] * 6)
    scores = control.scores(control.fit(X, Y), X_test)
    rows, weights = weighted_sample(
        2 * Y[:, 2].astype(int) - 1, 20, np.random.default_rng(0).permutation(200)
    )
    oracle = SVC(gamma=1 / 16).fit(X[rows], Y[rows, 2], sample_weight=weights)
    np.testing.assert_allclose(scores[:, 2], oracle.decision_function(X_test), atol=1e-2)


def test_synthetic_rows_keep_the_label_frequencies_and_are_all_new(generated):
    split = data.load(generated)
    larger = figures.enlarged(split, 2000)
    np.testing.assert_array_equal(larger.Y_train.sum(axis=0), 10 * split.Y_train.sum(axis=0))
    assert len(np.unique(np.vstack([larger.X_train, split.X_train]), axis=0)) == 2200


@pytest.mark.slow
@pytest.mark.usefixtures("in_this_process")
@pytest.mark.filterwarnings("ignore:Only one class")
def test_every_part_runs_and_sampled_methods_are_compared_on_the_same_labels(
    generated, tmp_path, monkeypatch
):
    monkeypatch.setattr(paper, "_MEDIAMILL", paper.Setting(0.3, 500, 300, 1e-3))  # fewer rows, to be quick
    path = tmp_path / "out.json"
    small = (
        "--kernels rbf --C 1 2 --peer-labels 2 --alphas 1 --fractions 0.1 --max-rows 20 --synthetic-rows 400"
    )
    line = f"aemlsvm {' '.join(command.PARTS)} {small} --seconds-per-method inf --no-touch"
    entry.main([*line.split(), "--sets", generated, "--json", str(path)])
    tables = json.loads(path.read_text())["tables"]
    saved = {key.removeprefix("aemlsvm-").replace("-", "_"): table["rows"] for key, table in tables.items()}
    first = {row["method"]: row for row in saved["paper"] if row["C"] == 1}
    assert first["random control"]["rows"] == first["AEMLSVM"]["rows"] < first["exact"]["rows"]
    assert "hamming_loss" not in first["ML-LIBSVM"]
    sampled = {row["method"]: row for row in saved["paper_on_sample"]}
    assert len(sampled) == 7
    assert sampled["ML-LIBSVM"]["hamming_loss"] == sampled["exact"]["hamming_loss"]
    speed_up = saved["keep"][0]["train"] / saved["keep"][1]["train"]
    assert saved["keep_against_exact"][1]["exact"] == speed_up
    assert [len(saved[part]) for part in ("dec", "scale", "curve")] == [4, 2, 3]
    assert (
        saved["paper_speed"][0]["aemlsvm_speed_up"] == first["ML-LIBSVM"]["train"] / first["AEMLSVM"]["train"]
    )
