import contextlib
import dataclasses
import functools
import os
import signal

import jax
import pytest

from bench import data
from jaxml.solvers import schedule


@pytest.fixture(scope="session")
def shared():
    """The folder of real data. Tests that need it skip without it, unless it is required."""
    if not (data.SHARED / "data").is_dir():
        stop = pytest.fail if os.environ.get("JAXML_REQUIRE_SHARED") else pytest.skip
        stop(f"{data.SHARED} is missing; set JAXML_SHARED")
    return data.SHARED


@pytest.fixture(scope="session")
def real_data(shared):
    """Loads a set by name as (X_train, Y_train, X_test, Y_test). The arrays are shared between tests."""
    return functools.cache(data.load)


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
        monkeypatch.setattr(schedule, "CPU", dataclasses.replace(schedule.CPU, whole_rows=0))
