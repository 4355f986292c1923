import contextlib
import ctypes
import dataclasses
import functools
import os
import shutil
import signal
import tempfile
from pathlib import Path
from unittest import mock

import jax
import pytest

from bench import data
from jaxml.runtime import backend, compiled
from jaxml.runtime.buffers import HostBuffer
from jaxml.solvers import schedule

SHARED = Path(os.environ.get("JAXML_SHARED", Path(__file__).resolve().parents[2] / "shared"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data. Tests that need it skip without it, unless it is required."""
    if not (SHARED / "data").is_dir():
        stop = pytest.fail if os.environ.get("JAXML_REQUIRE_SHARED") else pytest.skip
        stop(f"{SHARED} is missing; set JAXML_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def real_data(shared):
    """Loads a set by name as (X_train, Y_train, X_test, Y_test). The arrays are shared between tests."""
    return functools.cache(lambda name: data.load(str(shared / "data" / f"{name}.npz")))


@pytest.fixture
def compilations():
    """A context manager that yields a list with one entry per compilation inside it, on any thread."""

    @contextlib.contextmanager
    def record():
        seen = []

        def listen(event, seconds, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details.get("fun_name"))

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return record


@pytest.fixture
def ctrl_c():
    """Lets SIGINT raise KeyboardInterrupt, which it does not in a shell's background job."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(params=["all rows", "working sets"])
def either_round(request, monkeypatch):
    """Runs a test with each kind of round, since small problems would only ever meet the first."""
    if request.param == "working sets":
        monkeypatch.setattr(schedule, "THREADED", dataclasses.replace(schedule.THREADED, whole_rows=0))


# The tests in these folders run in both layouts, unless they read real data or are marked `one_layout`.
BOTH_LAYOUTS = {"elm", "kernels", "linear", "matrices", "reduction", "solvers", "svm"}
# In these, the vmapped run is marked `slow`, since it compiles every solver again. `make test` meets them
# in that layout through `devices/test_gpu_layout.py`.
SLOW_WHEN_VMAPPED = {"elm", "reduction", "svm"}
# A CPU would spend its time on a card's padding, so the vmapped layout runs at smaller sizes here.
# `devices/test_gpu_layout.py` has the real ones.
SMALL_LAYOUT = dataclasses.replace(
    backend.VMAPPED,
    tile=512,
    flat_tile=512,
    hull_batch=(16, 32),
    stream_pieces=(1, 16, 128, 1024),
    stream_block=128,
)
SMALL_SCHEDULE = dataclasses.replace(schedule.VMAPPED, working_set=64)


def pytest_configure(config):
    """Shares compiled code between workers and the processes that tests start, as compiling takes most time.

    A program that is loaded from this cache still counts in `compilations`.
    """
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if not (folder := os.environ.get("JAX_COMPILATION_CACHE_DIR")):
        folder = tempfile.mkdtemp(prefix="jaxml-compiled-")
        config.add_cleanup(functools.partial(shutil.rmtree, folder, ignore_errors=True))
    patch.setenv("JAX_COMPILATION_CACHE_DIR", os.path.abspath(folder))  # tests change the working folder
    patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_generate_tests(metafunc):
    folders = metafunc.definition.path.relative_to(Path(__file__).parent).parts
    once = metafunc.definition.get_closest_marker("one_layout") or "real_data" in metafunc.fixturenames
    if folders[0] in BOTH_LAYOUTS and not once:
        marks = [pytest.mark.slow] if folders[0] in SLOW_WHEN_VMAPPED else []
        metafunc.parametrize("layout", ["threaded", pytest.param("vmapped", marks=marks)], indirect=True)


def pytest_collection_modifyitems(items):
    """Drops the vmapped run of a single case that is marked, and of a kind of round that the layout lacks."""

    def repeats(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        once = item.get_closest_marker("one_layout") or given.get("either_round") == "all rows"
        return once and given.get("layout") == "vmapped"

    items[:] = [item for item in items if not repeats(item)]


@pytest.fixture(autouse=True)
def layout(request, monkeypatch):
    """The name of the layout that the test runs in, or None for the device's own."""
    name = getattr(request, "param", None)
    if name:
        monkeypatch.setattr(
            backend.Backend, "forced_layout", SMALL_LAYOUT if name == "vmapped" else backend.THREADED
        )
        monkeypatch.setattr(schedule, "VMAPPED", SMALL_SCHEDULE)
    return name


@pytest.fixture(autouse=True, scope="session")
def traced_buffers():
    """Shows tracemalloc the pages of a host buffer from when they are mapped until they are given back."""
    track, untrack = ctypes.pythonapi.PyTraceMalloc_Track, ctypes.pythonapi.PyTraceMalloc_Untrack
    make, release, domain = HostBuffer.__init__, HostBuffer.release, 7

    def tracked(self, *arguments):
        make(self, *arguments)
        track(domain, ctypes.c_size_t(self.values.ctypes.data), ctypes.c_size_t(self.values.nbytes))

    def untracked(self):
        untrack(domain, ctypes.c_size_t(self.values.ctypes.data))
        release(self)

    with mock.patch.multiple(HostBuffer, __init__=tracked, release=untracked):
        yield


@pytest.fixture(autouse=True)
def shared_programs():
    """Tests share their compiled code, which so many shapes of problem would otherwise have dropped."""
    compiled._shapes.clear()
