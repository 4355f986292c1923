"""Runs one call in a fresh Python process, and measures that process's memory."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import psutil

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[1]
_PROFILE = "JAXML_BENCH_PROFILE"

# Variables that limit threads, pin BLAS to older instructions, or let JAX skip compiling.
_RESTRAINTS = ("OMP_", "OPENBLAS_", "GOTO_", "MKL_", "BLIS_", "VECLIB_", "JAX_COMPILATION_CACHE_DIR")
# Touching more than this share of what is available would push other work out of memory.
_MOST_TOUCHED = 0.7
_TOUCH = """
import contextlib, mmap, sys
size = int(sys.argv[1])
pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
with contextlib.suppress(AttributeError, OSError):
    pages.madvise(mmap.MADV_HUGEPAGE)
pages[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))
"""


class Failed(RuntimeError):
    """The process raised an error, was killed or ran out of time."""


def unrestrained(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment without the variables that would hold a contender back or spare it work."""
    return {name: value for name, value in environment.items() if not name.startswith(_RESTRAINTS)}


def in_fresh_process(
    function: Callable[..., T],
    *arguments: Any,
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> T:
    """`function(*arguments)` in a new interpreter. It must be defined in a module other than `__main__`."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "call.pickle"
        exchange.write_bytes(pickle.dumps((function, arguments)))
        variables = dict(os.environ if environment is None else environment)
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), variables.get("PYTHONPATH")]))
        command = [sys.executable, "-m", "bench.processes", str(exchange)]
        try:
            ended = subprocess.run(command, env=variables, timeout=timeout, capture_output=True, text=True)
        except subprocess.TimeoutExpired:
            raise Failed(f"stopped after {timeout:g} s") from None
        sys.stderr.write(ended.stderr)
        if ended.returncode:
            last = ended.stderr.strip().rpartition("\n")[2]
            raise Failed(f"exit status {ended.returncode}: {last}")
        return pickle.loads(exchange.read_bytes())


@contextlib.contextmanager
def profiled(folder: Any) -> Iterator[None]:
    """Writes a JAX trace of this process into a folder, if there is one, and so does each fresh process."""
    if folder is None:
        yield
        return
    import jax

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # an event for every Python call would swamp the trace
    with (
        mock.patch.dict(os.environ, {_PROFILE: os.path.abspath(folder)}),
        jax.profiler.trace(Path(folder, f"process-{os.getpid()}"), profiler_options=options),
    ):
        yield


def touch(size: int) -> None:
    """Writes to `size` bytes and frees them, since a virtual machine is slow to hand over idle memory.

    Another process does the writing, so that it adds nothing to this one's peak.
    """
    if size := min(size, int(_MOST_TOUCHED * psutil.virtual_memory().available)):
        subprocess.run([sys.executable, "-S", "-c", _TOUCH, str(size)], check=True)


def peak_bytes() -> int:
    """The most that this process has had resident."""
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would carry over the parent's peak
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _answer(exchange: Path) -> None:
    function, arguments = pickle.loads(exchange.read_bytes())
    # Public sets have labels with one class and other oddities, whose warnings would break up the tables.
    with profiled(os.environ.get(_PROFILE)), warnings.catch_warnings(action="ignore", category=UserWarning):
        exchange.write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
