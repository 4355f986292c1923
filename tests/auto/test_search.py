import jax
import numpy as np
import pytest

import jaxml
from jaxml.auto.clock import Clock
from jaxml.auto.learners import KernelRidge, kernel_ridge
from jaxml.runtime import threads
from tests.oracles import documents


def test_a_limit_that_nothing_can_meet_still_gives_a_model_and_says_so(numbers):
    with pytest.warns(UserWarning, match="overran the time limit"):
        model = jaxml.fit(*numbers, time_limit=1e-6)
    assert len(model.results["member"]) == 1
    assert model.estimate > 0.7


def test_a_base_model_that_the_limit_ends_after_one_fold_is_left_out(numbers, without_trees, monkeypatch):
    folds, fit_on_fold = [], KernelRidge._relevance
    monkeypatch.setattr(KernelRidge, "_relevance", lambda *given: folds.append(1) or fit_on_fold(*given))
    monkeypatch.setattr(Clock, "elapsed", property(lambda clock: 1000.0 if len(folds) > 1 else 0.0))
    results = jaxml.fit(*numbers, time_limit=1000).results
    assert len(folds) == 2
    assert "feature relevance" in results["member"][-1]
    assert np.isnan(results["score"]).tolist() == [False] * (len(results["score"]) - 1) + [True]
    assert not results["kept"][-1]


def test_a_deadline_reaches_the_workers_and_ends_with_its_block():
    workers = jaxml.runtime.backend.Backend.of().workers[:1] * 2
    with pytest.raises(threads.OutOfTime), threads.until(lambda: True):
        threads.run(lambda device: None, workers)
    threads.run(lambda device: None, workers)


def test_landmarks_double_while_that_pays(numbers, without_trees, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "_TRIAL_LANDMARKS", (4,))
    model = jaxml.fit(*numbers)
    assert "4 landmarks" in model.results["member"][0]
    assert max(one["landmarks"] for one in model._hyperparameters) >= 16
    assert model.estimate > model.results["score"][0] + 0.1


def test_a_clock_learns_the_pace_of_its_machine():
    clock = Clock(limit=1e9)
    clock.record(estimated=99, taken=299)
    assert clock.real(10) == pytest.approx(30)


def test_ctrl_c_in_python_is_not_swallowed(numbers, without_trees, monkeypatch):
    def interrupted(*given):
        raise KeyboardInterrupt

    monkeypatch.setattr(KernelRidge, "_relevance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        jaxml.fit(*numbers)


def test_a_base_model_that_exhausts_the_device_is_skipped(monkeypatch):
    def exhausted(self, task):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 GiB")

    X, Y = documents(400, 300)
    monkeypatch.setattr(KernelRidge, "fit", exhausted)
    monkeypatch.setattr(KernelRidge, "is_exact", lambda self, task: False)  # so it is not tried first
    results = jaxml.fit(X, Y, keep_rows=True).results
    assert any("ridge" in name for name in results["member"])
    assert not any("ridge" in name for name in results["member"][results["kept"]])
