import pickle

import pytest
from numpy.testing import assert_allclose

import jaxml
from bench import loopback
from jaxml import ridge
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
