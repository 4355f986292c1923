"""Warm training time of two processes on one core each, against one process on one core."""

import functools
import json
import os
import statistics
import sys
import time

import numpy as np

from bench import data, loopback
from bench.runs import Figure, Row, Run, skip

TOL, _FITS = 1e-3, 3


def work(name: str) -> None:
    """One process's part. It takes its core before JAX starts any thread."""
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[loopback.place()[2]]})
    loopback.join()
    import jax

    from jaxml import svm

    split, seconds = data.load(name), []
    for _ in range(_FITS + 1):
        start = time.perf_counter()
        model = svm.train(split.X_train, split.Y_train, tol=TOL, devices=jax.devices(), progress=False)
        seconds.append(time.perf_counter() - start)
    scores = svm.decision_function(model, split.X_test[:100])
    print(json.dumps({"seconds": seconds[1:], "device": model.report.device, "scores": scores.tolist()}))


def _measure(name: str, count: int) -> Row:
    outputs = loopback.run(["-m", "bench.scaling", name], count)
    # Gloo prints to the same stream.
    results = [json.loads(line) for text in outputs for line in text.splitlines() if line.startswith("{")]
    seconds = np.max([result["seconds"] for result in results], axis=0)
    return {"seconds": statistics.median(seconds), "scores": np.array([one["scores"] for one in results])}


def processes(run: Run) -> None:
    """Two processes on one core each, which talk over loopback, against one process on one core."""
    if not hasattr(os, "sched_setaffinity") or len(os.sched_getaffinity(0)) < 2:
        skip("processes", "it needs Linux, to pin processes to cores, and two cores.")
        return
    for name in run.sets("bibtex"):
        one, two = run.in_turns({str(n): functools.partial(_measure, name, n) for n in (1, 2)}).values()
        figures = [
            Figure(f"{name}: warm seconds in one process on one core", one["seconds"]),
            Figure("in two processes", two["seconds"], f"at most {one['seconds'] / 1.5:.2f}"),
            Figure("the largest difference of their scores", np.abs(one["scores"] - two["scores"]).max()),
        ]
        run.figures("processes", "Several processes", figures)


if __name__ == "__main__":
    work(sys.argv[1])
