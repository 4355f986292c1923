import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """Without the tests' shared compilation cache, so that processes compile as a user's do."""
    own = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    return own | {"PYTHONPATH": str(ROOT), "JAXML_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture
def shell(environment, tmp_path):
    """Runs a line in which `jaxml` and `python` are this checkout's, in a process of its own."""

    def run(line, **options):
        start = f'python() {{ "{sys.executable}" "$@"; }}; jaxml() {{ python -m jaxml "$@"; }}; '
        command = ["sh", "-c", start + line]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=240, **options
        )

    return run
