"""python -m bench.stress [scaling] [mutation] [kills] [budgets]"""

import collections
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import click

from bench.stress import budgets, kills, mutation, scaling

# The usual rows, features and labels. Each in turn is made ten times as many.
_USUAL = (2000, 100, 30)
_SECONDS_PER_FILE, _MOST_ADDRESSES = 20, 8 * 2**30


def _scaling(count: int, folder: Path) -> Iterator[str]:
    tally = collections.Counter[str]()
    for seed in range(count or 3000):
        learner, gap, warned = scaling.trial(seed)
        tally[f"{learner}: {'warned or refused' if warned else 'silent'}"] += 1
        if not (warned or gap <= scaling.MOST_GAP):
            yield f"seed {seed}: {learner} is off by {gap:.2g}"
    click.echo(sorted(tally.items()))


def _mutation(count: int, folder: Path) -> Iterator[str]:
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
    click.echo(f"{read:,} of {count:,} changed files were read")


def _kills(count: int, folder: Path) -> Iterator[str]:
    return kills.trials(folder, kills.SIGNALS * ((count or 200) // len(kills.SIGNALS)), 20_000)


def _budgets(count: int, folder: Path) -> Iterator[str]:
    for learner in budgets.LEARNERS:
        for axis in range(3):
            shape = [size * (10 if i == axis else 1) for i, size in enumerate(_USUAL)]
            for work, use in zip(("training", "prediction"), budgets.grown(learner, *shape), strict=True):
                if use is not None:
                    sizes = f"{use.added / budgets.MIB:.0f} of {use.allowed / budgets.MIB:.0f} MiB"
                    line = f"{learner} {work} {shape}: {'refused, ' * use.refused}{sizes}"
                    click.echo(f"{line}, {use.seconds:.1f} s")
                    yield from [line] * (use.added > use.allowed)


PARTS = {part.__name__[1:]: part for part in (_scaling, _kills, _budgets, _mutation)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--count", default=0, help="Trials in each part, in place of its own number.")
def main(parts: tuple[str, ...], count: int) -> None:
    """Runs on Linux, lists the faults that it finds, and exits with 1 if there are any."""
    faults = 0
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for fault in PARTS[part](count, Path(folder)):
                click.echo(f"FAULT in {part}: {fault}")
                faults += 1
    click.echo(f"{faults} faults")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
