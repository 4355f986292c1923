"""Four CPU devices, in one process and in two, against one device."""

import ipaddress
import pickle
import re
import subprocess

import jax
import numpy as np
import pytest

from bench import loopback
from jaxml import elm, svm
from jaxml.runtime.backend import THREADED
from tests.devices import scenarios
from tests.devices.scenarios import KERNEL, X_TEST, X, Y

pytestmark = pytest.mark.slow
MODULE = ["-m", scenarios.__name__]


def launched(folder, count):
    loopback.run([*MODULE, "everything", str(folder)], count, devices=4 // count)
    return [pickle.loads((folder / f"{index}.pickle").read_bytes()) for index in range(count)]


@pytest.fixture(scope="module")
def one_process(tmp_path_factory):
    return launched(tmp_path_factory.mktemp("one"), 1)


@pytest.fixture(scope="module")
def two_processes(tmp_path_factory):
    return launched(tmp_path_factory.mktemp("two"), 2)


@pytest.fixture(params=["one_process", "two_processes"])
def processes(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def single():
    return svm.train(X, Y, kernel=KERNEL)


def assert_same_model(models, expected):
    assert models[0].report.converged.all()
    np.testing.assert_allclose(models[0].report.objective, expected.report.objective, rtol=1e-4)
    np.testing.assert_allclose(*(svm.decision_function(m, X_TEST) for m in (models[0], expected)), atol=3e-3)
    jax.tree.map(np.testing.assert_array_equal, models[0], models[-1])


def test_labels_are_shared_out_and_every_process_gets_the_whole_model(processes, single):
    fits = [found["copies"] for found in processes]
    assert_same_model([fit["model"] for fit in fits], single)
    assert sum(fit["solved"] for fit in fits) == 7
    assert all(fit["solved"] and set(fit["shares"].values()) == {(THREADED.small_rows,) * 2} for fit in fits)
    assert sum(len(fit["shares"]) for fit in fits) == 4
    assert fits[0]["model"].report.device == ["4 x cpu", "4 x cpu in 2 processes"][len(fits) - 1]


def test_a_matrix_too_large_for_one_device_leaves_each_only_its_columns(processes, single):
    fits = [found["sharded"] for found in processes]
    assert_same_model([fit["model"] for fit in fits], single)
    assert [shape for fit in fits for shape in fit["shares"].values()] == [(1024, 256)] * 4


def test_the_gpu_layout_gives_the_same_model_on_a_sharded_matrix(one_process, single):
    fit = one_process[0]["gpu sharded"]
    assert_same_model([fit["model"]], single)
    assert list(fit["shares"].values()) == [(1024, 256)] * 4


def test_all_processes_work_in_blocks_when_one_has_little_memory(two_processes, single):
    fits = [found["blocks"] for found in two_processes]
    assert_same_model([fit["model"] for fit in fits], single)
    assert [(fit["in blocks"], fit["solved"]) for fit in fits] == [(True, 3), (True, 4)]


def test_a_process_with_no_label_of_its_own_still_gets_the_model(two_processes):
    assert_same_model([found["one label"] for found in two_processes], svm.train(X, Y[:, :1], kernel=KERNEL))


def test_reduced_labels_are_shared_out(two_processes):
    fits, expected = (
        [found["reduced"] for found in two_processes],
        svm.train(X, Y, kernel=KERNEL, reduction=scenarios.REDUCTION),
    )
    assert_same_model([fit["model"] for fit in fits], expected)
    assert [fit["reduced"] for fit in fits] == [3, 4]
    np.testing.assert_array_equal(fits[0]["model"].report.n_rows, expected.report.n_rows)


def test_tuning_makes_the_same_choice(processes):
    assert_same_model([found["tuned"] for found in processes], svm.tune(X, Y, **scenarios.SEARCH))


def test_prediction_shares_out_the_rows(processes):
    expected = svm.decision_function(processes[0]["copies"]["model"], X_TEST)
    for found in processes:
        np.testing.assert_allclose(found["scores"], expected, atol=1e-4)
        np.testing.assert_allclose(found["one score"], expected[:1], atol=1e-4)
        assert found["rows scored"] == len(X_TEST) / len(processes)


def test_stream_shards_merge_exactly(processes):
    expected = elm.train(X, Y, **scenarios.STREAM)
    assert [rows for found in processes for rows in found["rows learnt"]] == [250, 250, 250, 251]
    for found in processes:
        np.testing.assert_allclose(found["state"].coef, expected.coef, atol=1e-9)
        np.testing.assert_array_equal(found["state"].coef, processes[0]["state"].coef)
        assert found["state"].rows_seen == len(X)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("rows", "differ in X and Y"),
        ("C", "differ in the kernel, C or class_weight"),
        ("reduced C", "differ in the kernel, C or class_weight"),
        ("input", "NaN"),
        ("budget", "Raise memory_budget"),
        ("seed", "differ in the settings"),
        ("call", "differ in"),
        ("foreign", "no device of this process"),
    ],
)
def test_a_call_that_is_wrong_in_one_process_is_refused_in_both(two_processes, case, message):
    for found in two_processes:
        assert message in found["refusals"][case]


def test_an_exception_in_one_process_is_raised_in_the_other_with_copies_and_with_shards(two_processes):
    assert two_processes[1]["failures"] == ["ZeroDivisionError('a bug')"] * 2
    for error in two_processes[0]["failures"]:
        assert error.startswith("RuntimeError(\"Process 1 failed with ZeroDivisionError('a bug')")


def test_ctrl_c_in_a_process_that_waits_ends_the_call_in_both(two_processes):
    assert two_processes[0]["interrupted"] == "KeyboardInterrupt()"
    assert "Process 0 failed with KeyboardInterrupt()" in two_processes[1]["interrupted"]


def test_each_process_turns_the_shared_scores_into_labels_by_its_own_rule(two_processes):
    assert [set(found["own top k"].sum(axis=1)) for found in two_processes] == [{1}, {2}]


def test_a_message_of_several_pieces_arrives_whole(two_processes):
    numbers, text = two_processes[0]["bulk"]
    np.testing.assert_array_equal(numbers, np.arange(1_200_003.0))
    assert text == "text"


def test_every_socket_is_on_loopback(two_processes):
    addresses = two_processes[0]["addresses"] | two_processes[1]["addresses"]
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)


@pytest.mark.parametrize(("scenario", "survivor"), [("worker dies", 0), ("coordinator dies", 1)])
def test_a_killed_process_ends_the_other_with_an_error_and_no_model(tmp_path, scenario, survivor):
    with loopback.launch([*MODULE, scenario, str(tmp_path)], 2, devices=2, stderr=subprocess.PIPE) as pair:
        assert pair[1 - survivor].wait(timeout=300) == -9
        _, errors = pair[survivor].communicate(timeout=60)
    assert pair[survivor].returncode != 0
    assert re.search("died|heartbeat|fatal error", errors), errors
    assert not list(tmp_path.iterdir())
