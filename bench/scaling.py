"""Warm training time of two processes on one core each, against one process on one core.

    python -m bench.scaling [--data bibtex] [--repeats 3] [--rounds 3]

The processes talk over loopback. The arrangements take turns, so that a slow spell of the machine falls
on both. Each turn fits once to compile and times the fits that follow; medians are compared.
Exits with 1 if the speed-up misses its target or the models differ.
"""

import argparse
import json
import os
import statistics
import time

import numpy as np

from bench import data, loopback

TARGET = 1.5
TOL = 1e-3


def work(name: str, repeats: int) -> None:
    """One process's part. It takes its core before JAX starts any thread."""
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[loopback.place()[2]]})
    loopback.join()
    import jax

    from jaxml import svm

    split, seconds = data.load(name), []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        model = svm.train(split.X_train, split.Y_train, tol=TOL, devices=jax.devices(), progress=False)
        seconds.append(time.perf_counter() - start)
    scores = svm.decision_function(model, split.X_test[:100])
    print(json.dumps({"seconds": seconds[1:], "device": model.report.device, "scores": scores.tolist()}))


def measure(name: str, repeats: int, count: int) -> tuple[float, np.ndarray]:
    arguments = ["-m", "bench.scaling", "--worker", "--data", name, "--repeats", str(repeats)]
    outputs = loopback.run(arguments, count)
    # Gloo prints to the same stream.
    results = [json.loads(line) for text in outputs for line in text.splitlines() if line.startswith("{")]
    seconds = np.max([result["seconds"] for result in results], axis=0)
    median = statistics.median(seconds)
    print(f"{results[0]['device']:24} {median:6.2f} s   (from {seconds.min():.2f} to {seconds.max():.2f})")
    return median, np.array([result["scores"] for result in results])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="bibtex", help="a set's name, or the path of an .npz file")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return work(options.data, options.repeats)
    if not hasattr(os, "sched_setaffinity") or len(os.sched_getaffinity(0)) < 2:
        raise SystemExit("This benchmark needs Linux, to pin processes to cores, and two cores.")
    turns = [measure(options.data, options.repeats, count) for count in (1, 2) * options.rounds]
    alone, together = (statistics.median(seconds for seconds, _ in turns[first::2]) for first in (0, 1))
    difference = max(np.abs(scores - turns[0][1]).max() for _, scores in turns)
    print(f"speed-up {alone / together:.2f}x (target {TARGET}x), scores differ by at most {difference:.1e}")
    raise SystemExit(int(alone / together < TARGET or difference > 5 * TOL))


if __name__ == "__main__":
    main()
