"""Several JAX processes on this machine, which bind and talk to the loopback address only."""

import contextlib
import functools
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parents[1]
# Where a process finds its place: "port count index".
_PLACE = "JAXML_LOOPBACK"


@contextlib.contextmanager
def launch(
    arguments: Sequence[str], count: int, *, devices: int = 1, **options: Any
) -> Iterator[list[subprocess.Popen]]:
    """Runs `python *arguments` `count` times, each with `devices` CPU devices. None outlives the block."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    # A proxy would carry the coordinator's traffic off this machine.
    inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    shared = inherited | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "PYTHONPATH": str(ROOT),
    }
    with contextlib.ExitStack() as stack:
        processes = []
        for index in range(count):
            environment = shared | {_PLACE: f"{port} {count} {index}"}
            process = subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **options)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def run(arguments: Sequence[str], count: int, *, devices: int = 1, timeout: float = 600) -> list[str]:
    """What each process printed, once all have ended well."""
    with (
        launch(
            arguments, count, devices=devices, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as processes,
        ThreadPoolExecutor(count) as readers,  # a process that blocks on a full pipe would hold up the rest
    ):
        streams = list(readers.map(lambda process: process.communicate(timeout=timeout), processes))
        if any(process.returncode for process in processes):
            raise RuntimeError("A process failed:\n" + "\n".join(errors for _, errors in streams))
    return [output for output, _ in streams]


def place() -> tuple[int, ...]:
    """The coordinator's port, the number of processes, and which one this is."""
    return tuple(map(int, os.environ[_PLACE].split()))


def confine() -> None:
    """Keeps the CPU collectives on loopback. JAX has no setting for it, and binds the host name's address."""
    from jaxlib import _jax

    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname=HOST)


def join(**options: Any) -> None:
    """Connects a process that `launch` started to the others."""
    import jax

    port, count, index = place()
    if count > 1:
        confine()
        jax.distributed.initialize(
            coordinator_address=f"{HOST}:{port}",
            coordinator_bind_address=f"{HOST}:{port}",
            num_processes=count,
            process_id=index,
            cluster_detection_method="deactivate",
            **options,
        )
