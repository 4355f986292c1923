"""`jaxml serve` as a real process on loopback."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jaxml
from jaxml import linear
from tests.oracles import tagged, topics

TEXTS, TAGS = topics(200, 4)
ROWS = [{"size": float(i % 7), "town": ["Lyon", "Oslo"][i % 2], "note": text} for i, text in enumerate(TEXTS)]
SECRET = "hunter2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("served")
    models = {
        "table": jaxml.fit(ROWS, TAGS),
        "text": jaxml.fit(TEXTS, TAGS),
        "matrix": linear.train(*tagged()),
    }
    for name, model in models.items():
        jaxml.save(model, path / name)
    return path


@contextlib.contextmanager
def serving(path, *flags):
    line = [sys.executable, "-m", "jaxml", "serve", str(path), "--port", "0", *flags]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            process.port = int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder / "table", "--max-rows", "50", "--max-bytes", "300000") as process:
        yield process


def ask(server, body=None, path="/predict", **options):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        body = json.dumps({"rows": body}) if isinstance(body, list) else body
        connection.request("GET" if body is None else "POST", path, body, **options)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def test_many_clients_get_pythons_answers(server, folder):
    model = jaxml.load(folder / "table")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda row: ask(server, [row | {"extra": 1}]), ROWS[:40]))
    for row, answer in zip(ROWS, answers, strict=False):
        (tags,) = jaxml.predict_tags(model, row, probabilities=True)
        assert answer == (200, {"predictions": [{"tags": list(tags), "probabilities": tags}]})
    assert (ask(server, []), ask(server, path="/health")) == (
        (200, {"predictions": []}),
        (200, {"status": "ok"}),
    )


def test_the_description_has_the_models_columns(server):
    body = ask(server, path="/openapi.json")[1]["paths"]["/predict"]["post"]["requestBody"]
    (row,) = body["content"]["application/json"]["schema"]["properties"]["rows"]["items"]["anyOf"]
    assert (row["required"], row["properties"]["size"]["type"]) == (
        ["size", "town", "note"],
        ["number", "null"],
    )


@pytest.mark.parametrize(
    ("body", "status", "row", "field"),
    [
        ('{"rows": [', 400, None, None),
        (b'{"rows": ["\xff"]}', 400, None, None),
        ('{"rows": [{"size": NaN}]}', 400, None, None),
        pytest.param("[" * 100_000, 400, None, None, id="deep"),
        pytest.param(" " * 300_001, 413, None, None, id="large"),
        (ROWS[:51], 413, None, "rows"),
        ('["a text"]', 422, None, "rows"),
        ([ROWS[0], "a text"], 422, 1, None),
        ([ROWS[0], {"size": 1, "note": "a"}], 422, 1, "town"),
        ([*ROWS[:5], ROWS[0] | {"size": "large"}, ROWS[1]], 422, 5, "size"),
        ([ROWS[0] | {"size": [1]}], 422, 0, "size"),
        ([ROWS[0] | {"note": {"a": {"b": 1}}}], 422, 0, "note"),
    ],
)
def test_a_bad_request_names_the_row_and_the_field(server, body, status, row, field):
    found, refusal = ask(server, body)
    assert (found, refusal["row"], refusal["field"]) == (status, row, field), refusal


def test_a_body_of_no_stated_length_is_cut_off(server):
    assert ask(server, iter([b" " * 100_000] * 4))[0] == 413


def test_texts_and_lists_of_numbers_are_rows(folder):
    with serving(folder / "text") as texts, serving(folder / "matrix") as numbers:
        assert ask(texts, ["alpha2 beta2"])[1]["predictions"][0]["tags"] == ["tag2"]
        rows = tagged()[0][:3]
        expected = jaxml.predict_tags(jaxml.load(folder / "matrix"), rows)
        assert ask(numbers, rows.tolist())[1] == {"predictions": [{"tags": tags} for tags in expected]}
        for bad, field in ([1, 2], None), ([*np.ones(5), None], "column 6"), (["1", *np.ones(5)], "column 1"):
            status, refusal = ask(numbers, [rows[0].tolist(), bad])
            assert (status, refusal["row"], refusal["field"]) == (422, 1, field)


def test_a_port_in_use_is_one_message(server, folder):
    line = [sys.executable, "-m", "jaxml", "serve", str(folder / "text"), "--port", str(server.port)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "another --port" in done.stderr


def test_sigterm_lets_an_open_request_finish_and_nothing_of_any_request_is_logged(folder):
    with serving(folder / "table") as server:
        assert ask(server, [ROWS[0] | {"size": SECRET}], f"/predict?{SECRET}")[0] == 422

        def slowly():
            yield b'{"rows": '
            time.sleep(0.5)
            server.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            yield json.dumps([ROWS[0] | {"town": SECRET, "note": SECRET}]).encode() + b"}"

        assert ask(server, slowly())[0] == 200
        assert (server.communicate(timeout=30)[0], server.returncode) == ("", 0)


@pytest.mark.slow
def test_uvicorn_serves_from_several_workers(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        line = f"-m uvicorn jaxml.server:create_app --factory --workers 2 --fd {listener.fileno()}"
        variables = os.environ | {"JAXML_MODEL": str(folder / "text")}
        with subprocess.Popen(
            [sys.executable, *line.split()], env=variables, pass_fds=[listener.fileno()]
        ) as server:
            try:
                with contextlib.closing(
                    http.client.HTTPConnection(*listener.getsockname(), timeout=90)
                ) as client:
                    client.request("POST", "/predict", json.dumps({"rows": list(TEXTS[:3])}))
                    answers = json.load(client.getresponse())["predictions"]
            finally:
                server.terminate()
    assert [set(one["tags"]) for one in answers] == [
        *map(set, jaxml.predict_tags(jaxml.load(folder / "text"), TEXTS[:3]))
    ]


def test_rows_that_contradict_each_other_are_refused_as_in_python(server):
    rows = [ROWS[0] | {"size": size} for size in ("1", "2.5", "2", "2,5")]
    assert [ask(server, [row])[0] for row in rows] == [200] * 4
    status, answer = ask(server, rows)
    assert (status, answer["row"], answer["field"]) == (422, 3, "size")
