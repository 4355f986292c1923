"""What the launched processes do: `python -m tests.devices.scenarios NAME FOLDER`."""

import contextlib
import dataclasses
import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import psutil

from bench import loopback
from bench.gpu_stages import generated
from jaxml import elm, kernels, svm
from jaxml.matrices import scoring
from jaxml.reduction.reducer import Reducer
from jaxml.runtime import backend
from jaxml.runtime.processes import Processes
from jaxml.solvers import lanes, runs, schedule, solver

# Seven labels divide evenly among neither two processes nor four devices, and nor do 1001 rows.
X, Y, X_TEST, _ = generated(1001, 12, 7)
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
        "shares": {
            d.id: K.sharding.shard_shape(K.shape) for K in matrices for d in K.sharding.addressable_devices
        },
    }


def refusal(work):
    try:
        work()
    except ValueError as error:
        return str(error)


def failure(**options):
    """Process 1 breaks down in the middle of its labels."""
    broken = mock.patch.object(runs.Run, "outcome", side_effect=ZeroDivisionError("a bug"))
    with broken if jax.process_index() else contextlib.nullcontext():
        try:
            svm.train(X, Y, kernel=KERNEL, devices=jax.devices(), **options)
        except Exception as error:
            return repr(error)


def interrupted():
    """Process 0 gets Ctrl-C while it waits for the other."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Processes(jax.devices()).meet()
    if jax.process_index():
        time.sleep(1.5)
    else:
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        svm.train(X, Y, kernel=KERNEL, devices=jax.devices())
    except BaseException as error:
        return repr(error)


def everything():
    """The refusals come first, to show that the processes can go on together after one."""
    everywhere, me = jax.devices(), jax.process_index()
    found = {}
    if jax.process_count() > 1:
        found["refusals"] = {
            "rows": refusal(lambda: svm.train(X[me:], Y[me:], devices=everywhere)),
            "C": refusal(lambda: svm.train(X, Y, C=1 + me, devices=everywhere)),
            "reduced C": refusal(lambda: svm.train(X, Y, C=1 + me, reduction=REDUCTION, devices=everywhere)),
            "input": refusal(lambda: svm.train(X + (np.nan if me else 0), Y, devices=everywhere)),
            "budget": refusal(lambda: svm.train(X, Y, memory_budget=[None, 10][me], devices=everywhere)),
            "seed": refusal(lambda: elm.train(X, Y, seed=me, **STREAM, devices=everywhere)),
            "foreign": refusal(lambda: svm.train(X, Y, devices=jax.local_devices(1 - me))),
        }
        found["failures"] = [failure(), failure(memory_budget=QUARTER)]
        found["interrupted"] = interrupted()
        found["refusals"]["call"] = refusal(lambda: [svm.train, elm.train][me](X, Y, devices=everywhere))
        found["blocks"] = fit(memory_budget=[None, LESS][me])
        with spying(Reducer, "select") as selections:
            found["reduced"] = fit(reduction=REDUCTION) | {"reduced": len(selections[0].args[0].signs)}
        found["one label"] = svm.train(X, Y[:, :1], kernel=KERNEL, devices=everywhere)
        found["bulk"] = Processes(everywhere).gather([np.arange(1_200_000 * me + 3.0), np.array("text")])[1]
    found["copies"], found["sharded"] = fit(), fit(memory_budget=QUARTER)
    found["tuned"] = svm.tune(X, Y, **SEARCH, devices=everywhere)
    with spying(scoring, "_in_tiles") as expansions:
        found["scores"] = svm.decision_function(found["copies"]["model"], X_TEST, devices=everywhere)
    found["rows scored"] = len(expansions[0].args[1])
    found["own top k"] = svm.predict(found["copies"]["model"], X_TEST, top_k=1 + me, devices=everywhere)
    found["one score"] = svm.decision_function(found["copies"]["model"], X_TEST[:1], devices=everywhere)
    with spying(elm.training, "learn_checked") as shards:
        found["state"] = elm.train(X, Y, **STREAM, devices=everywhere)
    found["rows learnt"] = sorted(len(call.args[1]) for call in shards)
    if jax.process_count() == 1:
        narrow = dataclasses.replace(schedule.VMAPPED, working_set=32)
        with (
            mock.patch.object(backend.Backend, "forced_layout", backend.VMAPPED),
            mock.patch.object(schedule, "VMAPPED", narrow),
        ):
            found["gpu sharded"] = fit(memory_budget="4.5MiB")
    sockets = psutil.Process().net_connections()
    found["addresses"] = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    return found


def killed(victim, **options):
    """The victim dies once it has solved its first label."""
    if jax.process_index() == victim:
        runs.Run.outcome = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    return svm.train(X, Y, kernel=KERNEL, devices=jax.devices(), **options)


SCENARIOS = {
    "everything": everything,
    "worker dies": lambda: killed(1),
    "coordinator dies": lambda: killed(0),
}

if __name__ == "__main__":
    name, folder = sys.argv[1:]
    loopback.join(**({} if name == "everything" else {"heartbeat_timeout_seconds": 6}))
    result = SCENARIOS[name]()
    (Path(folder) / f"{jax.process_index()}.pickle").write_bytes(pickle.dumps(result))
