import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import pairwise_kernels

from bench import data, entry
from bench.svm import sampling
from bench.svm.problem import KernelWith, Problem


def skewed_labels():
    positives = np.array([0, 1000, *np.geomspace(2, 900, 30).astype(int)])
    return (np.arange(1000)[:, None] < positives).astype(np.uint8)


def test_a_sample_estimates_any_total_without_bias():
    Y = skewed_labels()
    totals = np.zeros(Y.shape[1])
    for seed in range(1500):
        sample = sampling.draw(Y, 8, seed)
        assert len(set(sample.labels)) == 8
        totals[sample.labels] += sample.weights / 1500
    assert not totals[:2].any()
    np.testing.assert_allclose(totals[2:], 1, atol=0.25)


def test_a_sample_of_every_label_is_not_an_estimate():
    sample = sampling.draw(skewed_labels(), 30)
    assert sorted(sample.labels) == list(range(2, 32))
    assert not sample.is_partial


def test_the_clock_scales_sampled_work_and_counts_shared_work_once(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(sampling, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    clock = sampling.Clock(sampling.Sample(np.arange(2), np.array([1.0, 10.0])))

    def spend(seconds):
        now[0] += seconds

    assert clock.time(lambda: (spend(100), clock.each(spend, [3, 2], 1)))[1] == 100 + 3 + 10 * 2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("kernel", "options"), [("rbf", {}), ("poly", {"degree": 3, "coef0": 0})])
def test_the_peers_matrix_is_scikit_learns(form, kernel, options):
    X = np.random.default_rng(0).random((300, 5))
    K = KernelWith(Problem("", gamma=0.5, kernel=kernel), form(X[:40]))(form(X))
    np.testing.assert_allclose(K, pairwise_kernels(X, X[:40], metric=kernel, gamma=0.5, **options))


def test_libsvm_files_load_with_the_same_columns_in_both_splits(tmp_path):
    X, Y = np.eye(4, dtype=np.float32), np.array([[1, 0, 1], [1, 1, 0], [0, 1, 0], [0, 0, 1]])
    paths = [str(tmp_path / name) for name in ("train.svm", "test.svm")]
    for path, rows in zip(paths, (slice(4), slice(1, 2)), strict=True):
        dump_svmlight_file(X[rows], Y[rows], path, multilabel=True)
    split = data.load(",".join(paths))
    np.testing.assert_array_equal(sparse.vstack([split.X_train, split.X_test]).toarray(), X[[0, 1, 2, 3, 1]])
    np.testing.assert_array_equal(np.vstack([split.Y_train, split.Y_test]), Y[[0, 1, 2, 3, 1]])
    assert split.X_train.indices.dtype == np.int32


def run(generated, tmp_path, *arguments):
    path = tmp_path / "out.json"
    fixed = ["--contenders", "jaxml", "libsvm", "precomputed", "--no-touch"]
    entry.main(["svm", "--sets", generated, "--json", str(path), *fixed, *arguments])
    return {
        key.removeprefix("svm-"): table["rows"]
        for key, table in json.loads(path.read_text())["tables"].items()
    }


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("labels", ["all", 3])
def test_contenders_reach_the_same_model_and_ratios_follow_their_times(generated, tmp_path, labels):
    saved = run(generated, tmp_path, *([] if labels == "all" else ["--peer-labels", "3", "--repeats", "2"]))
    ours, *peers = (row for row in saved["quality"] if row["labels"] == labels)
    assert len(peers) == 2
    for peer in peers:
        assert peer["objective"] == pytest.approx(ours["objective"], rel=1e-4)
        assert peer["score_difference"] < 1e-2
        assert peer["average_precision"] == pytest.approx(ours["average_precision"], abs=0.01)
    ours, libsvm, _ = saved["times"]
    assert (
        saved["large"][0]["libsvm_train_ratio"] == min(libsvm["train"], libsvm["train_warm"]) / ours["train"]
    )
