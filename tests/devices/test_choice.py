"""Which devices a call gets, and how work and memory are shared among them."""

from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest

from bench import capacity, hot, manual
from jaxml import elm, svm
from jaxml.runtime import devices
from jaxml.runtime.processes import Processes

X, Y = np.eye(4), np.eye(4)[:, :2]


def card(process=0):
    return mock.Mock(platform="gpu", device_kind="NVIDIA H100", process_index=process)


def test_the_default_is_jaxs_and_the_report_names_it():
    assert devices.resolve() == (jax.devices()[0],)
    assert svm.train(X, Y).report.device == jax.devices()[0].device_kind


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
@pytest.mark.parametrize("train", [svm.train, svm.tune, elm.train])
def test_asking_for_a_missing_gpu_says_what_to_do(train):
    with pytest.raises(ValueError, match=r'JAX finds none.*pip install "\.\[cuda13\]"') as caught:
        train(X, Y, devices="gpu")
    assert caught.value.__suppress_context__


@pytest.mark.parametrize("wrong", ["cuda:0", [], [0], 2])
def test_anything_but_a_kind_or_devices_is_refused(wrong):
    with pytest.raises(ValueError, match="list of JAX devices"):
        devices.resolve(wrong)


def test_a_description_counts_cards_and_processes():
    assert devices.describe([card()]) == "NVIDIA H100"
    assert devices.describe([card(0), card(0), card(1)]) == "3 x NVIDIA H100 in 2 processes"


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_dealing_gives_each_item_to_one_process_and_evens_out_falling_work(size):
    work, hands = np.arange(37, 0, -1), []
    for rank in range(size):
        leaders = tuple(SimpleNamespace(process_index=other - rank) for other in range(size))
        hands.append(Processes(leaders).deal(len(work)))
    assert sorted(item for hand in hands for item in hand) == list(range(len(work)))
    assert np.ptp([work[hand].sum() for hand in hands]) <= size


def test_the_matrix_is_sharded_only_when_it_fits_the_cards_together_but_not_one():
    shape, cards = hot.Shape(100_000, 120, 101), [card() for _ in range(4)]
    plans = {gib: hot.planned(shape, gib * 2**30, cards) for gib in (48, 16, 8)}
    assert [(one.sharded, bool(one.block)) for one in plans.values()] == [(0, 0), (1, 0), (0, 1)]
    assert all(one.bytes <= gib * 2**30 for gib, one in plans.items())


def test_the_documented_capacity_is_what_the_planner_computes():
    assert capacity.rows() == manual.published("devices-capacity")["rows"]
