import threading
import weakref
from types import SimpleNamespace

import pytest

from jaxml.runtime import memory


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


@pytest.mark.parametrize(("files", "free"), [({}, 8192), (VERSION_2, 2500), (VERSION_1, 3200)])
def test_free_memory_respects_the_containers_limit(tmp_path, files, free):
    for name, text in {"proc/meminfo": "MemTotal: 16 kB\nMemAvailable: 8 kB\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.free_on_host(tmp_path) == free


def test_an_accelerator_is_budgeted_against_its_pool():
    card = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 1500, "bytes_in_use": 500})
    assert (memory.budget(None, card), memory.budget(300, card), memory.budget("1GB", card)) == (
        800,
        300,
        800,
    )


def test_a_call_waits_for_another_thread_to_let_go_of_its_matrix(monkeypatch):
    monkeypatch.setattr(memory, "_PATIENCE", 60)

    @memory.released
    def fit():
        held = [memory.aligned_zeros((8, 8), "float32")]
        threading.Timer(0.2, held.clear).start()
        return weakref.ref(held[0].base)

    assert fit()() is None
