"""What each launched process does: `python -m tests.ridge.several FOLDER`."""

import pickle
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from bench import loopback
from jaxml import kernels, ridge
from jaxml.ridge import plan, sources
from jaxml.ridge.sums import Accumulator
from tests.ridge.conftest import make

X, Y, X_NEW = make(400)
Y[10:20, 0] = Y[260:270, 1] = np.nan  # the same places in each process's own rows
FIXED = {"kernel": kernels.RBF(0.2), "alpha": 0.3, "dtype": "float64", "landmarks": 50}


def fits():
    me, devices = jax.process_index(), jax.devices()
    own = [slice(250), slice(250, None)][me]

    def blocks():
        return [(X[own], Y[own])]

    found = {}
    try:
        ridge.train(X, Y, **FIXED | {"alpha": 1 + me}, devices=devices)
    except ValueError as error:
        found["refusal"] = str(error)
    with mock.patch.object(Accumulator, "add", autospec=True, side_effect=Accumulator.add) as spy:
        found["train"] = ridge.train(X, Y, **FIXED, devices=devices)
    found["summed"] = [(call.args[3].id, call.args[2].weights.sum()) for call in spy.call_args_list]
    found["own blocks"] = ridge.train_blocks(blocks, **FIXED, devices=devices)
    found["same blocks"] = ridge.train_blocks(lambda: [(X, Y)], **FIXED, devices=devices)
    first = ridge.train(X[:100], Y[:100], **FIXED | {"landmarks": X[:50]}, devices=devices)
    found["update"] = ridge.update(first, X[100:], Y[100:], devices=devices)
    found["exact"] = ridge.train_blocks(
        blocks, **FIXED | {"alpha": "auto", "landmarks": None}, devices=devices
    )
    return found


if __name__ == "__main__":
    loopback.join()
    plan.HELD_ROWS, sources._SHARE_ROWS = 100, 25
    (Path(sys.argv[1]) / f"{jax.process_index()}.pickle").write_bytes(pickle.dumps(fits()))
