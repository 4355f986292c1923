import csv
import io
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from jaxml.cli.commands import jaxml


@pytest.fixture(scope="session")
def command():
    """Runs a command line in this process, and insists on its exit status."""

    def run(line, status=0, input=None):
        result = CliRunner().invoke(jaxml, shlex.split(line), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def write_table():
    """Writes synthetic rows with an id, two numbers, a category and three tags."""

    def write(path, rows, seed=0, tags=("big", "fast", "warm")):
        rng, lines = np.random.default_rng(seed), [("id", "size", "speed", "colour", "tags")]
        for i in range(rows):
            (size, speed, noise), colour = rng.normal(size=3), ("red", "blue")[i % 2]
            given = np.array(tags)[[size + noise / 2 > 0.3, speed - noise / 2 > 0.6, colour == "red"]]
            lines.append((f"{i:04}", f"{500 + 100 * size:.1f}", f"{speed:.3f}", colour, "|".join(given)))
        with open(path, "w", newline="", encoding="utf-8") as stream:
            csv.writer(stream, lineterminator="\n").writerows(lines)
        return Path(path)

    return write


@pytest.fixture(scope="session")
def trained(command, write_table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train = write_table(folder / "train.csv", 48).as_posix()
    write_table(folder / "test.csv", 40, seed=1)
    for name, flags in {
        "plain": "",
        "tuned": "--tune --gamma 0.3 -C 1,10",
        "elm": "--elm --n-hidden 12",
    }.items():
        command(f"train {train} --labels tags {flags} -o {folder.as_posix()}/{name}.jaxml")
    return folder


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    """A working folder with train.csv, test.csv, and the models plain.jaxml, tuned.jaxml and elm.jaxml."""
    for path in trained.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def cells():
    return lambda text: list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """For a real process: this checkout, and a compilation cache that is not the user's."""
    root, cache = Path(__file__).parents[2], tmp_path_factory.mktemp("cache")
    return os.environ | {"PYTHONPATH": str(root), "JAXML_CACHE_DIR": str(cache)}
