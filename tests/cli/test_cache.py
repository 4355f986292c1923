import os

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


def test_old_and_broken_entries_go_and_other_files_stay(place):
    cache.switch_on()
    for age, name in enumerate(
        [f"jit_a-{KEY}-cache", f"jit_b-{KEY}-cache", f"jit_c-{KEY}-cache", "my-cache"]
    ):
        (place / name).write_text("code")
        os.utime(place / name, (age, age))
    cache.trim(place, 12)
    assert len(list(place.iterdir())) == 4
    assert cache.handles("Error reading persistent compilation cache entry for 'jit_b': error: truncated")
    assert not cache.handles("Only one class has weight")
    cache.trim(place, 7)
    assert {path.name for path in place.iterdir()} == {f"jit_c-{KEY}-cache", "my-cache"}
