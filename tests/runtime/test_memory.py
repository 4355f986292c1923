import sys
from types import SimpleNamespace

import jax
import psutil
import pytest

from jaxml.runtime import buffers, limits, memory
from jaxml.runtime.buffers import HostBuffer


@pytest.mark.parametrize(
    ("text", "size"), [("2GiB", 2**31), ("500 MB", 5 * 10**8), ("1.5k", 1536), ("123", 123), (4e6, 4_000_000)]
)
def test_sizes_are_read_with_their_units(text, size):
    assert memory.parse(text) == size


@pytest.mark.parametrize("text", ["", "lots", "2 GiBs", "-1GB", 0, 0.5, True, float("nan"), float("inf")])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="memory_budget"):
        memory.parse(text)


@pytest.mark.parametrize("size", [1, 1023, 1025, 3 * 2**20 + 1, 10**12])
def test_a_size_in_a_message_is_enough_when_passed_back(size):
    assert size <= memory.parse(memory.show(size)) <= 1.1 * size


VERSION_2 = {
    "proc/self/cgroup": "0::/pod/job\n",
    "sys/fs/cgroup/pod/job/memory.max": "max\n",
    "sys/fs/cgroup/pod/job/memory.current": "100\n",
    "sys/fs/cgroup/pod/memory.max": "5000\n",
    "sys/fs/cgroup/pod/memory.current": "3000\n",
    "sys/fs/cgroup/pod/memory.stat": "anon 2500\ninactive_file 500\n",
}
VERSION_1 = {  # inside a container the group's own folder is the mount
    "proc/self/cgroup": "5:cpu:/docker/abc\n4:memory:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
    "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 200\n",
}


ULIMIT = {
    "proc/self/limits": "Max data size unlimited unlimited\nMax address space 9216 unlimited\n",
    "proc/self/status": "Name: python\nVmSize: 1 kB\nVmData: 1 kB\n",
}


def system(root, files):
    for name, text in {"proc/meminfo": "MemTotal: 16 kB\nMemAvailable: 8 kB\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "free"), [({}, 8192), (VERSION_2, 2500), (VERSION_1, 3200), (ULIMIT, 2048)]
)
def test_free_memory_respects_the_processes_limits(tmp_path, files, free):
    assert limits.free_memory(system(tmp_path, files)) == free


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        (VERSION_2 | {"sys/fs/cgroup/pod/job/cpu.max": "max 100000\n"}, 64),
        (VERSION_2 | {"sys/fs/cgroup/pod/cpu.max": "250000 100000\n"}, 3),
        (
            VERSION_1
            | {"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "99"},
            1,
        ),
        (
            VERSION_1
            | {"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "99"},
            64,
        ),
    ],
)
def test_threads_respect_the_containers_share_of_the_cores(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(limits.os, "sched_getaffinity", lambda pid: range(64), raising=False)
    assert limits.cores(system(tmp_path, files)) == cores


def driver(unused, broken=None):
    """Stands in for NVIDIA's library, whose calls return 0 when they work."""

    def report(free, total):
        free.contents.value = unused
        return 0

    names = ["cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2"]
    calls = dict.fromkeys([*names, "cuDevicePrimaryCtxRelease_v2"], lambda *_: 0) | {
        "cuMemGetInfo_v2": report
    }
    return SimpleNamespace(**calls | ({broken: lambda *_: 1} if broken else {}))


POOL = {"bytes_limit": 1500, "bytes_in_use": 500, "pool_bytes": 600}


@pytest.mark.parametrize(
    ("pool", "library", "free"),
    [
        (POOL, driver(5000), 1000),
        (POOL, driver(150), 250),  # another program has taken what the pool would grow into
        (POOL, driver(150, broken="cuCtxPushCurrent_v2"), 1000),
        (None, driver(700), 700),
        (None, driver(700, broken="cuDeviceGet"), 2**32),
    ],
)
def test_an_accelerator_is_budgeted_by_its_pool_and_its_driver_and_never_by_the_host(
    monkeypatch, pool, library, free
):
    monkeypatch.setattr(memory.ctypes, "CDLL", lambda name: library)
    card = SimpleNamespace(platform="gpu", local_hardware_id=0, memory_stats=lambda: pool)
    assert memory.free(card) == free
    assert [memory.budget(asked, card) for asked in (None, 100, "1TB")] == [
        int(0.8 * free),
        100,
        int(0.8 * free),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems free the pages when they are collected")
def test_a_released_buffer_leaves_the_process_while_jax_still_holds_it():
    buffer, process = HostBuffer((4096, 4096), "float32"), psutil.Process()
    buffer.values[:] = 1
    array, before = buffers.on(buffer, jax.devices("cpu")[0]), process.memory_info().rss
    buffer.release()
    assert before - process.memory_info().rss > 0.9 * array.nbytes


def test_a_buffer_beyond_the_address_space_is_a_memory_error():
    with pytest.raises(MemoryError, match="memory_budget"):
        HostBuffer((2**29, 2**29), "float32")
