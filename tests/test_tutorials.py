"""Each tutorial is followed block by block, as a reader would, and prints what its page shows."""

import contextlib
import io
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(sh|python|text)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"-?\d+(?:\.\d*)?")


def followed(page):
    """Yield each block of output that the page shows, with what the block before it printed."""
    names, printed = {}, ""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    variables = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}
    for kind, code in BLOCK.findall(page.read_text("utf-8")):
        if kind == "text":
            yield code, printed
        elif kind == "python":
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(code, names)
            printed = output.getvalue()
        else:
            script = re.sub(r"\b8000\b", port, code)
            printed = subprocess.check_output(
                ["bash", "-c", f"set -o pipefail\n{script}"], env=os.environ | variables, text=True
            )
            for folder in re.findall(r"^cd (.*)", code, re.MULTILINE):
                os.chdir(folder)


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("bash") and shutil.which("curl")), reason="needs bash and curl")
@pytest.mark.filterwarnings("ignore:.*training", "ignore:unknown class", "ignore:Nothing is learnt from")
@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda page: page.stem)
def test_a_tutorial_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXML_DATA", str(tmp_path))
    shutil.copytree(ROOT / "examples", "examples")
    outputs = list(followed(page))
    assert len(outputs) > 3
    for shown, printed in outputs:
        assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
        found, expected = ([float(number) for number in NUMBER.findall(text)] for text in (printed, shown))
        assert found == pytest.approx(expected, rel=0.1, abs=0.02)
