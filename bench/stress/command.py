"""Long runs of what tests/faults samples, on Linux. Any fault is listed, and the exit status is then 1."""

import argparse
import collections
import functools
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.runs import Run
from bench.stress import budgets, kills, mutation, scaling

# The usual rows, features and labels. Each in turn is made ten times as many.
_USUAL = (2000, 100, 30)
_SECONDS_PER_FILE, _MOST_ADDRESSES = 20, 8 * 2**30


def _scaling(count: int, folder: Path) -> Iterator[str]:
    """Badly scaled tables, against float64."""
    tally = collections.Counter[str]()
    for seed in range(count or 3000):
        learner, gap, warned = scaling.trial(seed)
        tally[f"{learner}: {'warned or refused' if warned else 'silent'}"] += 1
        if not (warned or gap <= scaling.MOST_GAP):
            yield f"seed {seed}: {learner} is off by {gap:.2g}"
    print(sorted(tally.items()))


def _mutation(count: int, folder: Path) -> Iterator[str]:
    """Files with changed bytes."""
    import resource

    def give_up(*_: object) -> None:
        raise SystemExit("out of time")

    resource.setrlimit(resource.RLIMIT_AS, (_MOST_ADDRESSES, resource.RLIM_INFINITY))
    signal.signal(signal.SIGALRM, give_up)
    files, read = mutation.samples(folder), 0
    for seed in range(count := count or 15_000):
        signal.alarm(_SECONDS_PER_FILE)
        try:
            read += mutation.trial(seed, files, folder)
        except (Exception, SystemExit) as error:
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if "jaxml" in frame.filename]
            yield f"seed {seed}: {error!r:.120} from {Path(own[-1].filename).name}:{own[-1].lineno}"
    signal.alarm(0)
    print(f"{read:,} of {count:,} changed files were read")


def _kills(count: int, folder: Path) -> Iterator[str]:
    """A stream under signals."""
    return kills.trials(folder, kills.SIGNALS * ((count or 200) // len(kills.SIGNALS)), 20_000)


def _budgets(count: int, folder: Path) -> Iterator[str]:
    """Resident memory, against memory_budget."""
    for learner in budgets.LEARNERS:
        for axis in range(3):
            shape = [size * (10 if i == axis else 1) for i, size in enumerate(_USUAL)]
            for work, use in zip(("training", "prediction"), budgets.grown(learner, *shape), strict=True):
                if use is not None:
                    sizes = f"{use.added / budgets.MIB:.0f} of {use.allowed / budgets.MIB:.0f} MiB"
                    line = f"{learner} {work} {shape}: {'refused, ' * use.refused}{sizes}"
                    print(f"{line}, {use.seconds:.1f} s")
                    yield from [line] * (use.added > use.allowed)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--count", type=int, default=0, help="trials in each part, in place of its own number"
    )


def _as_part(trials: Callable[[int, Path], Iterator[str]]) -> Callable[[Run], None]:
    @functools.wraps(trials)
    def part(run: Run) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if faults := list(trials(run.options.count, Path(folder))):
                raise SystemExit("\n".join(f"FAULT: {fault}" for fault in faults))
        print("No faults.")

    return part


PARTS = {part.__name__[1:]: _as_part(part) for part in (_scaling, _kills, _budgets, _mutation)}
