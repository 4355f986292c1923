import os
import subprocess
import sys

import pytest

from jaxml.cli import cache

KEY = "0" * 64


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    return tmp_path / "jaxml"


def test_the_cache_is_per_user_unless_switched_off(place):
    os.environ["JAXML_CACHE_DIR"] = ""
    cache.switch_on()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
    del os.environ["JAXML_CACHE_DIR"]
    cache.switch_on()
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(place)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_folder_that_others_can_write_is_not_used(place):
    place.mkdir()
    place.chmod(0o777)
    cache.switch_on()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


def test_broken_entries_go_and_other_files_stay(place):
    cache.switch_on()
    kept = {f"jit_a-{KEY}-cache", f"jit_a-{KEY}-atime", "my-cache"}
    for name in (*kept, f"jit_b-{KEY}-cache", f"jit_b-{KEY}-atime", f"jit_no_atime-{KEY}-cache"):
        (place / name).write_text("code")
    assert not cache.repair("Only one class has weight")
    assert len(list(place.iterdir())) == 6
    assert cache.repair("Error reading persistent compilation cache entry for 'jit_b': error: truncated")
    assert {path.name for path in place.iterdir()} == kept


@pytest.mark.slow
def test_jax_evicts_old_entries_and_a_killed_write_does_not_stop_it(environment, here):
    place, limit = here / "cache", 64 * 2**20
    place.mkdir(mode=0o700)
    (place / f"jit_killed-{KEY}-cache").write_text("code")
    (place / f"jit_old-{KEY}-atime").write_bytes(bytes(8))
    with open(place / f"jit_old-{KEY}-cache", "wb") as old:
        old.truncate(limit)
    own = {name: value for name, value in environment.items() if "COMPILATION_CACHE" not in name}
    line = [sys.executable, "-m", "jaxml", "train", "train.csv", "--labels", "tags", "-o", "m", "--quiet"]
    done = subprocess.run(line, env=own | {"JAXML_CACHE_DIR": str(place)}, capture_output=True, check=True)
    assert done.stderr == b""
    assert not list(place.glob(f"*{KEY}*"))
    assert 0 < sum(path.stat().st_size for path in place.glob("*-cache")) < limit
