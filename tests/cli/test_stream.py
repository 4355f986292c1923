import json
import os
import queue
import subprocess
import sys
import threading

import numpy as np
import pytest
from sklearn import metrics as oracle

import jaxml
from jaxml import datasets, elm
from jaxml.cli.answers import Answers
from jaxml.storage import files

STREAM = "stream rows.csv --labels tags --n-hidden 12 --warm-up 64 --checkpoint-every 32 --jsonl --scores"


@pytest.fixture
def rows(here, write_table):
    return write_table("rows.csv", 200)


def answers(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_each_row_is_scored_from_earlier_rows_and_the_counts_are_those_of_the_answers(command, rows):
    given = answers(command(f"{STREAM} -o state"))
    state = jaxml.load("state")
    data = datasets.read(rows, like=state)
    H = elm.hidden(state, data.X).astype(np.float64)
    for row in (64, 65, 131, 199):
        coef = np.linalg.solve(H[:row].T @ H[:row] + 0.5 * np.eye(12), H[:row].T @ (2 * data.Y[:row] - 1))
        np.testing.assert_allclose(list(given[row]["scores"].values()), H[row] @ coef, atol=1e-4)
    labels = [[name in row["labels"] for name in state.label_names] for row in given]
    (summary,) = answers(command(STREAM.replace("--scores", "--summary -o again")))
    assert (summary["rows"], state.rows_seen, given[0]["labels"]) == (200, 200, [])
    assert summary["micro_f1"] == pytest.approx(oracle.f1_score(data.Y, labels, average="micro"))
    assert summary["hamming_loss"] == pytest.approx(oracle.hamming_loss(data.Y, labels))


class Killed(BaseException):
    """Like a kill, it gives the command no chance to save."""


def stop_at(monkeypatch, row, how):
    write = Answers.write

    def stopping(self, first_row, *rest):
        if first_row >= row:
            if how is Killed:
                monkeypatch.setattr(files, "write", lambda *arguments: None)
            raise how
        write(self, first_row, *rest)

    monkeypatch.setattr(Answers, "write", stopping)


@pytest.mark.parametrize("row", [0, 16, 32, 64, 96, 192])
@pytest.mark.parametrize("how", [Killed, KeyboardInterrupt])
def test_a_stopped_stream_resumes_to_the_very_same_file(row, how, command, rows, here, monkeypatch):
    unbroken = answers(command(f"{STREAM} -o whole"))
    with monkeypatch.context() as patch:
        stop_at(patch, row, how)
        if how is Killed:
            with pytest.raises(Killed):
                command(f"{STREAM} -o state")
        else:
            command(f"{STREAM} -o state", 130)
    saved = files.read("state")[1].rows if (here / "state").exists() else 0
    assert saved == (row - row % 32 if how is Killed else row)
    assert answers(command(f"{STREAM} -o state --resume")) == unbroken[saved:]
    assert (here / "state").read_bytes() == (here / "whole").read_bytes()


@pytest.mark.parametrize("length", [40, 100])
def test_resuming_takes_up_appended_rows_and_refuses_other_ones(length, command, rows, here, write_table):
    command(f"{STREAM} -o whole")
    write_table("rows.csv", length)
    command(f"{STREAM} -o state")
    before = (here / "state").read_bytes()
    for count, seed in [(200, 1), (length - 4, 0)]:
        write_table("rows.csv", count, seed)
        assert "does not start with" in command(f"{STREAM} -o state --resume", 2).stderr
    write_table("rows.csv", 200)
    assert "without --ridge" in command(f"{STREAM} -o state --resume --ridge 2", 2).stderr
    assert (here / "state").read_bytes() == before
    assert answers(command(f"{STREAM} -o state --resume"))[0]["row"] == length + 1
    np.testing.assert_allclose(jaxml.load("state").coef, jaxml.load("whole").coef, atol=1e-4)


def test_sparse_rows_resume_too(command, here, monkeypatch):
    rng = np.random.default_rng(0)
    picks = np.sort([rng.choice(40, 3, replace=False) + 1 for _ in range(128)])
    (here / "rows.svm").write_text("".join(f"{a % 3} {a}:1 {b}:2 {c}:0.5\n" for a, b, c in picks))
    line = "stream rows.svm --n-hidden 12 --warm-up 4"
    command(f"{line} -o whole")
    with monkeypatch.context() as patch:
        stop_at(patch, 64, KeyboardInterrupt)
        command(f"{line} -o state", 130)
    assert command("stream rows.svm -o state --resume").stdout.splitlines()[1].startswith("65,")
    assert (here / "state").read_bytes() == (here / "whole").read_bytes()


def test_a_stopped_stream_is_not_overwritten_by_mistake(command, rows, monkeypatch):
    stop_at(monkeypatch, 96, KeyboardInterrupt)
    command(f"{STREAM} -o state", 130)
    assert "Add --resume" in command(f"{STREAM} -o state", 2).stderr


def test_a_trained_state_goes_on_with_new_tags_and_unlabelled_rows(command, here, cells):
    text = "id,size,speed,colour,tags\na,700,0,red,big|warm\nb,300,0,blue,?\nc,500,1,red,new|warm\n"
    given = cells(command("stream - --from elm.jaxml -o state", input=text).stdout)
    state = jaxml.load("state")
    assert [row["id"] for row in given] == ["a", "b", "c"]
    assert given[0] == cells(command("predict elm.jaxml -", input=text).stdout)[0]
    assert (state.label_names, elm.running_metrics(state)["rows"]) == (("big", "fast", "warm", "new"), 50)
    assert "score:new" in command("predict state test.csv --scores").stdout


def test_a_row_that_cannot_be_learnt_is_named_and_the_work_before_it_is_kept(command, rows):
    content = rows.read_text().splitlines()
    content[150] = "x,1e15,0,red,big"
    rows.write_text("\n".join(content))
    said = command(f"{STREAM} -o state", 2).stderr
    assert "Error: Row 150 is too large" in said
    assert "--dtype float64" in said
    assert jaxml.load("state").rows_seen == 128


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_real_pipe_is_answered_at_once_and_survives_a_kill(command, rows, environment):
    line, arrived = STREAM.replace("rows.csv", "-"), queue.Queue()
    content = rows.read_bytes().splitlines(keepends=True)
    words = [sys.executable, "-m", "jaxml", *line.split(), "-q", "-o", "state"]
    with subprocess.Popen(
        words, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        reading = threading.Thread(target=lambda: [arrived.put(answer) for answer in child.stdout])
        reading.start()
        try:
            for first, last in [(0, 3), (3, 129), (129, 133)]:  # each is answered while the pipe stays open
                child.stdin.write(b"".join(content[first:last]))
                numbers = [json.loads(arrived.get(timeout=300))["row"] for _ in range(max(first, 1), last)]
                assert numbers == list(range(max(first, 1), last))
        finally:
            child.kill()
            reading.join()
    assert files.read("state")[1].rows == 128
    command(f"{line} -o state --resume", input=rows.read_bytes())
    command(f"{line} -o whole", input=rows.read_bytes())
    X = datasets.read(rows, labels="tags").X
    resumed, whole = jaxml.load("state"), jaxml.load("whole")
    order = np.argsort(resumed.label_names)  # a pipe's tags come in order of appearance, a file's sorted
    assert (sorted(resumed.label_names), resumed.rows_seen) == (list(whole.label_names), 200)
    scores = elm.decision_function(resumed, X)[:, order]
    np.testing.assert_allclose(scores, elm.decision_function(whole, X), atol=1e-4)


def test_the_linear_learner_learns_words_that_first_occur_after_the_warm_up(command, here):
    early, late = ["the cat purrs,cat", "the dog barks,dog"], ["a kitten,cat", "a puppy,dog"]
    (here / "pets.csv").write_text("\n".join(["text,tags", *early * 16, *late * 30, ""]))
    command("stream pets.csv --labels tags --text text --linear --warm-up 16 -o state")
    assert jaxml.predict_tags(jaxml.load("state"), ["kitten", "puppy"]) == [["cat"], ["dog"]]
