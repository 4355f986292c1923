"""What the launched processes do: `python -m tests.devices.scenarios NAME FOLDER`."""

import contextlib
import dataclasses
import os
import pickle
import signal
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import psutil
from jaxml.cluster import board, team
from jaxml.matrices.engine import Engine

from bench import loopback
from bench.gpu_stages import generated
from jaxml import elm, kernels, svm
from jaxml.runtime import devices
from jaxml.solvers import lanes, runs, schedule, solver

# Seven labels divide evenly among neither two processes nor four devices, and nor do 1001 rows.
X, Y, X_TEST, _ = generated(1001, 12, 7)
# Rows this wide make a matrix worth sending, here in 6 tiles.
WIDE, Y_WIDE = generated(2100, 1000, 1)[:2]
KERNEL = kernels.RBF(gamma=0.5)
# The matrix takes 4 MiB. A quarter of it fits in the first budget, and not even that in the second.
QUARTER, LESS = "3.5MiB", "1.4MiB"
SEARCH = {"kernel": KERNEL, "C": [0.01, 1.0], "class_weight": None, "cv": 2, "search_tol": 1e-3}
REDUCTION = svm.ExtremePoints(keep=0.25)
STREAM = {"n_hidden": 24, "dtype": "float64"}


@contextlib.contextmanager
def spying(owner, name):
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as spy:
        yield spy.call_args_list


def fit(**options):
    """A model, and what this process did for it."""
    with (
        spying(runs.Run, "outcome") as solved,
        spying(lanes, "drive") as drives,
        spying(solver.Solver, "solve") as solves,
    ):
        model = svm.train(X, Y, kernel=KERNEL, devices=jax.devices(), **options)
    matrices = [call.args[0] for call in drives]
    return {
        "model": model,
        "solved": len(solved),
        "in blocks": bool(solves[0].args[0].plan.block),
        "shares": {part.device.id: part.data.shape for K in matrices for part in K.addressable_shards},
    }


def refusal(work):
    try:
        work()
    except ValueError as error:
        return str(error)


def everything():
    """The refusals come first, to show that the processes can go on together after one."""
    everywhere, me = jax.devices(), jax.process_index()
    found = {}
    if jax.process_count() > 1:
        found["refusals"] = {
            "rows": refusal(lambda: svm.train(X[me:], Y[me:], devices=everywhere)),
            "C": refusal(lambda: svm.train(X, Y, C=1 + me, devices=everywhere)),
            "input": refusal(lambda: svm.train(X + (np.nan if me else 0), Y, devices=everywhere)),
            "budget": refusal(lambda: svm.train(X, Y, memory_budget=[None, 10][me], devices=everywhere)),
            "seed": refusal(lambda: elm.train(X, Y, seed=me, **STREAM, devices=everywhere)),
            "foreign": refusal(lambda: svm.train(X, Y, devices=jax.local_devices(1 - me))),
        }
        found["blocks"] = fit(memory_budget=[None, LESS][me])
        with spying(svm.reducer.Reducer, "select") as selections:
            found["reduced"] = fit(reduction=REDUCTION) | {"reduced": len(selections[0].args[0].signs)}
        with spying(Engine, "values") as tiles, mock.patch.object(devices, "cores", return_value=2):
            found["wide"] = svm.train(WIDE, Y_WIDE, devices=everywhere), len(tiles)
        with team.team_of(everywhere) as pair:
            found["bulk"] = pair.gather([np.arange(1_200_000 * me + 3.0), np.array("text")])[1]
    found["copies"], found["sharded"] = fit(), fit(memory_budget=QUARTER)
    found["tuned"] = svm.tune(X, Y, **SEARCH, devices=everywhere)
    with spying(svm.expansion, "add") as expansions:
        found["scores"] = svm.decision_function(found["copies"]["model"], X_TEST, devices=everywhere)
    found["rows scored"] = len(expansions[0].args[0])
    found["one score"] = svm.decision_function(found["copies"]["model"], X_TEST[:1], devices=everywhere)
    with spying(elm.training, "learn_checked") as shards:
        found["state"] = elm.train(X, Y, **STREAM, devices=everywhere)
    found["rows learnt"] = sorted(len(call.args[1]) for call in shards)
    if jax.process_count() == 1:
        narrow = dataclasses.replace(schedule.GPU, working_set=32)
        with (
            mock.patch.object(devices, "on_host", return_value=False),
            mock.patch.object(schedule, "GPU", narrow),
        ):
            found["gpu sharded"] = fit(memory_budget=QUARTER)
    sockets = psutil.Process().net_connections()
    found["addresses"] = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    return found


def killed(victim, **options):
    """The victim dies once it has solved its first label."""
    board.SILENCE_SECONDS = 3.0
    if jax.process_index() == victim:
        runs.Run.outcome = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    return svm.train(X, Y, kernel=KERNEL, devices=jax.devices(), **options)


SCENARIOS = {
    "everything": everything,
    "worker dies": lambda: killed(1),
    "coordinator dies": lambda: killed(0),
    "shard dies": lambda: killed(1, memory_budget=QUARTER),
}

if __name__ == "__main__":
    name, folder = sys.argv[1:]
    loopback.join(**({} if name == "everything" else {"heartbeat_timeout_seconds": 10}))
    result = SCENARIOS[name]()
    (Path(folder) / f"{jax.process_index()}.pickle").write_bytes(pickle.dumps(result))
