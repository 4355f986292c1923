"""Signals, rivals, closed streams and forks lose no work."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import jaxml
from bench.stress import kills
from jaxml.cli.answers import Answers
from jaxml.cli.commands import jaxml as command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals, fork and /dev/full")
ROOT = Path(__file__).parents[2]
ROWS = "a,b,tags\n" + "".join(f"{i % 7},{i % 5},{'up' if i % 7 > 3 else 'down'}\n" for i in range(40))
NEW = ["--labels", "tags", "--n-hidden", "8", "--warm-up", "8"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Runs a command in this process, beside rows.csv."""
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(ROWS)
    return lambda *words: CliRunner().invoke(command, words, catch_exceptions=False)


@pytest.mark.slow
def test_a_stream_resumes_to_the_same_state_after_each_signal(tmp_path):
    assert list(kills.trials(tmp_path, kills.SIGNALS, 12_000)) == []


@pytest.mark.slow
def test_a_second_writer_is_refused_until_the_first_ends_and_a_hangup_saves(here, environment):
    assert here("stream", "rows.csv", *NEW, "-o", "s").exit_code == 0
    words = [sys.executable, "-m", "jaxml", "stream", "-", "--from", "s", "-o", "s"]
    start = (
        f"import os, signal; signal.signal(signal.SIGHUP, signal.SIG_DFL); os.execv({words[0]!r}, {words})"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", start], env=environment, **pipes) as first:
        first.stdin.write(ROWS)
        first.stdin.flush()
        assert [first.stdout.readline() for _ in range(41)][-1].startswith("40,")
        for rival in (["stream", "rows.csv", "--from", "s"], ["train", "rows.csv", "--labels", "tags"]):
            refused = here(*rival, "-o", "./s")
            assert (refused.exit_code, "Another jaxml command is writing" in refused.stderr) == (2, True)
        first.stdin.write("1,1,up\n")
        first.stdin.flush()
        assert first.stdout.readline().startswith("41,")
        os.kill(first.pid, 1)
        assert first.wait(60) == 129
    assert here("stream", "rows.csv", "--from", "s", "-o", "s").exit_code == 0
    assert jaxml.load("s").rows_seen in (120, 121)


def test_a_full_disk_under_the_answers_saves_the_state(here, monkeypatch):

    def write(self, first_row, *rest):
        if first_row >= 8:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Answers, "write", write)
    result = here("stream", "rows.csv", *NEW, "-o", "s")
    assert (result.exit_code, "No space left" in result.stderr) == (1, True)
    assert jaxml.load("s").rows_seen == 8


def test_a_finished_stream_is_replaced_only_when_that_is_asked_for(here):
    here("stream", "rows.csv", *NEW, "-o", "s")
    before, refused = Path("s").read_bytes(), here("stream", "rows.csv", *NEW, "--seed", "1", "-o", "s")
    assert (refused.exit_code, "--overwrite" in refused.stderr, Path("s").read_bytes()) == (2, True, before)
    assert here("stream", "rows.csv", *NEW, "--seed", "1", "-o", "s", "--overwrite").exit_code == 0
    assert Path("s").read_bytes() != before


@pytest.mark.parametrize("streams", ["2>&- >&-", "2>/dev/full"])
def test_a_model_is_saved_though_no_message_can_be_written(streams, here, shell):
    assert shell(f"jaxml train rows.csv --labels tags -o model {streams}").returncode == 0
    assert jaxml.predict_tags(jaxml.load("model"), {"a": 6, "b": 0}) == [["up"]]


FORKS = """
import json, os, sys, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import jaxml
warnings.simplefilter("ignore")
folder = sys.argv[1]
names = "svm_dense", "ridge_exact", "elm_dense", "fit_dense"
models = {name: jaxml.load(f"{folder}/{name}.jaxml") for name in names}
rows = {name: np.load(f"{folder}/{name}.npz")["X"] for name in models}

def answers():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda name: jaxml.predict(models[name], rows[name]).tolist(), [*models] * 3))
    assert found[:4] * 3 == found
    return json.dumps(found[:4])

def in_child(work):
    if not (child := os.fork()):
        import signal; signal.alarm(60)
        try:
            print(work(), flush=True)
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    os.waitpid(child, 0)

in_child(answers)
print(answers(), flush=True)
rows = {name: np.tile(X, (9, 1)) for name, X in rows.items()}  # enough for JAX
in_child(answers)
print(answers(), flush=True)
in_child(answers)
in_child(lambda: jaxml.svm.train(rows["svm_dense"], np.eye(54, 2)))
in_child(lambda: jaxml.elm.update(models["elm_dense"], rows["elm_dense"], np.eye(54, 3)))
"""


def test_loaded_models_answer_in_threads_and_in_a_forked_child_and_a_late_fork_is_told_why_it_cannot_train(
    shell,
):
    done = shell(f"python - {ROOT}/tests/storage/fixtures/format-2", input=FORKS)
    child, parent, early_child, with_jax, late_child, *late = done.stdout.splitlines()
    assert child == parent
    assert early_child == with_jax == late_child
    assert np.any(json.loads(parent)[0])
    assert [bool(re.search("forked after.*spawn", line)) for line in late] == [True, True]
