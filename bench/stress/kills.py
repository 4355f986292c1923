"""A stream that signals keep ending, and that is resumed each time."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxml.storage import files

SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGKILL")
# One interpreter imports JAX, and forks a child for each run. SIGINT is ignored in a shell's background job.
_SERVER = """
import os, signal, sys
from jaxml.cli import cache
cache.switch_on()
import jaxml.cli.stream
from jaxml.cli.main import main
for line in sys.stdin:
    if not (child := os.fork()):
        for name in ("SIGHUP", "SIGQUIT"):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.dup2(os.open("answers.csv", os.O_WRONLY | os.O_TRUNC), 1)
        sys.argv[1:] = line.split()
        main()
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
_COMMAND = (
    "stream rows.csv --labels tags --n-hidden 16 --warm-up 32 --checkpoint-every 700 -q --resume -o {}\n"
)
_BLOCK_ROWS = 1024


def trials(folder: Path, names: Sequence[str], rows: int, seed: int = 0) -> Iterator[str]:
    """Sends each signal in turn, at a random moment after the first answer, and yields what went wrong."""
    rng, answers, state = np.random.default_rng(seed), folder / "answers.csv", folder / "state"
    lines = (
        f"{a:.3f},{b:.3f},{'up' if a > 0 else 'down'}{'|far' * (b > 1)}\n"
        for a, b in rng.normal(size=(rows, 2)).tolist()
    )
    (folder / "rows.csv").write_text("a,b,tags\n" + "".join(lines))
    own = {"PYTHONPATH": str(Path(__file__).parents[2]), "JAXML_CACHE_DIR": str(folder / "cache")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        [sys.executable, "-c", _SERVER], cwd=folder, env=os.environ | own, **pipes
    ) as server:

        def run(output: str, name: str | None = None) -> int:
            answers.write_text("")
            server.stdin.write(_COMMAND.format(output))
            child, deadline = int(server.stdout.readline()), time.monotonic() + 60
            while name and not answers.stat().st_size and time.monotonic() < deadline:
                time.sleep(0.002)
            if name:
                time.sleep(rng.uniform(0, 0.06))
                if _last_answered(answers) < rows:  # or the child may be gone, and its number another's
                    os.kill(child, getattr(signal, name))
            return int(server.stdout.readline())

        run("whole")
        for name in names:
            status, mark = run("state", name), files.read(state)[1] if state.exists() else None
            learnt = mark.rows if mark else 0
            # Only a stream that has saved its last row may leave a signal to the system.
            uncaught = [-getattr(signal, name)] * (name == "SIGKILL" or learnt == rows)
            if status not in (0, 128 + getattr(signal, name), *uncaught):
                yield f"{name} gave the status {status}"
            # A block is answered first and learnt after, so a signal may fall between the two.
            if name != "SIGKILL" and learnt < _last_answered(answers) - _BLOCK_ROWS:
                yield f"{name} kept {learnt} of {_last_answered(answers)} rows"
            if learnt > rows - 3 * _BLOCK_ROWS:
                yield from _compared(run("state"), folder)
        if state.exists():
            yield from _compared(run("state"), folder)


def _last_answered(answers: Path) -> int:
    first = answers.read_text().rpartition("\n")[0].rpartition("\n")[2].partition(",")[0]
    return int(first) if first.isdecimal() else 0


def _compared(status: int, folder: Path) -> Iterator[str]:
    if status or (folder / "state").read_bytes() != (folder / "whole").read_bytes():
        yield f"the resumed state is not the uninterrupted one (status {status})"
    (folder / "state").unlink()
