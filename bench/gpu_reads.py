"""How much of the matrix the vmapped solver reads in a real fit, counted by running that layout anywhere.

    python -m bench.gpu_reads [--data mediamill]

The update's loop has an open count, so `bench.gpu_compile` can give only its bytes for one turn. This counts
the turns, on a CPU in a few minutes. They depend on the data, and not on the device.
"""

import argparse
from collections import Counter
from typing import Any
from unittest import mock

import jax

from bench import data, hot
from jaxml import svm
from jaxml.runtime import memory
from jaxml.runtime.backend import VMAPPED, Backend
from jaxml.solvers import reads, schedule


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="mediamill", help="a set's name, or the path of an .npz file")
    X, Y = data.load(parser.parse_args().data)[:2]
    rounds, turns, sums, add = Counter(), Counter(), Counter(), reads.add_passes_together

    def counted(K: Any, totals: Any, passes: reads.Passes, count: Any) -> Any:
        (lanes, width), size = totals.shape, reads.passes_at_once(len(totals))
        line, vector = width * K.dtype.itemsize, 8 * width

        def note(count: Any) -> None:
            taken = -(-int(count) // size)
            rounds[lanes] += 1
            turns[lanes] += taken
            sums["matrix"] += taken * size * reads.ROWS_PER_WIDE_PASS * line
            sums["vectors"] += taken * (size + lanes) * vector

        jax.debug.callback(note, count)
        return add(K, totals, passes, count)

    with mock.patch.object(reads, "add_passes_together", counted):
        Backend.forced_layout = VMAPPED
        model = svm.train(X, Y, kernel=hot.KERNEL)
    print(f"{model.report!r}, with working sets of {schedule.VMAPPED.working_set} rows")
    for lanes in sorted(rounds, reverse=True):
        print(f"{lanes:4} lanes: {rounds[lanes]} rounds, {turns[lanes] / rounds[lanes]:.2f} turns in each")
    matrix, vectors = (memory.show(sums[name] / rounds.total()) for name in ("matrix", "vectors"))
    print(f"A round's update reads {matrix} of the matrix and {vectors} of float64 vectors, on average.")


if __name__ == "__main__":
    main()
