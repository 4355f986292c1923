import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import jaxml
from bench import loopback
from jaxml import ridge
from jaxml.ridge.plan import Size
from jaxml.runtime.backend import VMAPPED, Backend
from tests.ridge import several
from tests.ridge.several import FIXED, X_NEW, X, Y


@pytest.mark.slow
def test_two_processes_of_two_devices_give_the_model_of_one(tmp_path, small_samples):
    loopback.run(["-m", several.__name__, str(tmp_path)], 2, devices=2)
    found = [pickle.loads((tmp_path / f"{index}.pickle").read_bytes()) for index in range(2)]
    expected = dict.fromkeys(["train", "own blocks", "same blocks"], ridge.train(X, Y, **FIXED))
    expected["update"] = ridge.train(X, Y, **FIXED | {"landmarks": X[:50]})
    expected["exact"] = ridge.train(X, Y, **FIXED | {"alpha": "auto", "landmarks": None})
    for theirs in found:
        assert "differ in the options" in theirs["refusal"]
        for name, single in expected.items():
            scores = (jaxml.decision_function(model, X_NEW) for model in (theirs[name], single))
            assert_allclose(*scores, atol=1e-9, err_msg=name)
            assert_allclose(theirs[name].held_out, single.held_out, atol=1e-9, err_msg=name)
    shares = [sum(weight for _, weight in theirs["summed"]) for theirs in found]
    assert shares == [250, 150]  # the first also has the 100 held-out rows
    assert len({device for theirs in found for device, _ in theirs["summed"]}) == 4


def test_the_plan_for_a_card_counts_the_dense_tile_of_wide_sparse_rows():
    rows = sparse.random_array((4096, 200_000), density=5e-4, format="csr", dtype=np.float32, rng=0)
    card = replace(Backend.of(), budget=2**30, layout=VMAPPED)
    side = Size(4096, 10, 1, 4096, rows, np.dtype(np.float32), card).plan(None).side
    assert 4 * side * len(np.unique(rows[:side].indices)) < card.budget / 2
