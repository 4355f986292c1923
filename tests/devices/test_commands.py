"""The GPU check's rehearsal, and the example of a launch."""

import json
import os
import subprocess
import sys

import jax
import pytest

from bench import gpu_check, loopback
from bench.gpu_learners import LEARNERS
from bench.gpu_stages import generated

# What a machine with a card may lack.
OPTIONAL = [
    "click",
    "jaxtyping",
    "jinja2",
    "matplotlib",
    "pandas",
    "platformdirs",
    "psutil",
    "river",
    "safetensors",
    "tabulate",
    "tqdm",
]


def check(folder, *arguments):
    (folder / "sitecustomize.py").write_text(
        "import sys\n"
        "class Missing:\n"
        "    def find_spec(name, path=None, target=None):\n"
        f"        if name in {OPTIONAL}:\n"
        "            raise ModuleNotFoundError(name, name=name)\n"
        "sys.meta_path.insert(0, Missing)\n"
    )
    command = [sys.executable, "-m", "bench.gpu_check", "--output", folder / "check.json", *arguments]
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=loopback.ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_gpu_check_rehearses_with_the_numerical_packages_alone(tmp_path):
    stages = ["tests", "svm", "libsvm"]
    done = check(tmp_path, "--rehearse", "--stages", *stages)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "check.json").read_text())
    assert (report["rehearsal"], report["machine"]["data"]) == (True, "synthetic")
    assert {report[stage]["status"] for stage in stages} == {"passed"}
    assert report["libsvm"]["labels trained"] == 2
    assert 0 < report["svm"]["dense"]["largest score difference"] < 5e-3


@pytest.mark.parametrize("name", sorted(LEARNERS.keys() - {"svm"}))
def test_each_other_learner_of_the_gpu_check_trains_and_scores(name):
    X, Y, _, _ = generated(120, 12, 2)
    scores = LEARNERS[name].score(LEARNERS[name].train(X, Y, devices="cpu"), X, devices="cpu")
    assert scores[Y[:, 0] == 1, 0].mean() > scores[Y[:, 0] == 0, 0].mean()


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_the_gpu_check_writes_nothing_without_a_card(tmp_path):
    done = check(tmp_path)
    assert done.returncode == 1
    assert "JAX finds none" in done.stderr
    assert not (tmp_path / "check.json").exists()


def test_the_gpu_checks_stages_end_within_eight_minutes():
    assert sum(gpu_check.LIMITS.values()) + gpu_check.FIRST_LIMIT < 8 * 60


def test_the_example_trains_in_two_processes_and_one_of_them_saves(tmp_path):
    start = (
        "import runpy, sys; from bench import loopback; loopback.confine();"
        "port, count, index = loopback.place();"
        "sys.argv[1:] = [f'{loopback.HOST}:{port}', str(count), str(index), '--output', sys.argv[1]];"
        f"runpy.run_path({str(loopback.ROOT / 'examples' / 'several_machines.py')!r}, run_name='__main__')"
    )
    outputs = loopback.run(["-c", start, str(tmp_path / "model.jaxml")], 2)
    assert "2 x cpu in 2 processes" in outputs[0]
    assert [path.name for path in tmp_path.iterdir()] == ["model.jaxml"]
