"""What keeps the package simple, and the tests portable."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def matches(pattern):
    texts = {
        path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in ROOT.glob("jaxml/**/*.py")
    }
    return [name for name, text in sorted(texts.items()) for _ in re.findall(pattern, text)]


def test_nothing_reaches_into_jaxs_private_modules():
    assert matches(r"import jax\b")
    assert not matches(r"jax\._[a-z]|jaxlib")


def test_three_places_test_for_a_precomputed_kernel():
    assert matches(r"isinstance\([^)]*Precomputed|is(?: not)? (?:kernels\.)?Precomputed") == [
        "jaxml/estimators/machines.py",
        "jaxml/kernels/centring.py",
        "jaxml/matrices/gram.py",
    ]


def test_three_files_know_which_layout_runs():
    assert set(matches(r"\.vmapped|\b(?:VMAPPED|THREADED|VmappedSchedule)\b")) == {
        "jaxml/matrices/products.py",
        "jaxml/runtime/backend.py",
        "jaxml/solvers/schedule.py",
    }


@pytest.mark.parametrize("folder", ["jaxml", "bench", "tests"])
def test_no_module_needs_at_import_what_windows_lacks(folder):
    for path in (ROOT / folder).rglob("*.py"):
        statements = ast.parse(path.read_text("utf-8")).body
        names = {alias.name for one in statements if isinstance(one, ast.Import) for alias in one.names}
        names |= {one.module for one in statements if isinstance(one, ast.ImportFrom)}
        assert not names & {"fcntl", "grp", "pty", "pwd", "resource", "termios"}, path
