"""A model of fit in service, beside a pickled scikit-learn pipeline.

The pipeline has TF-IDF of the same words, word pairs and character n-grams, and a RidgeClassifier, which
scores all labels in one product. Each is installed into an environment of its own, which needs pip's index.
"""

import http.client
import json
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import psutil
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline, make_union

import jaxml
from bench import data, processes
from bench.runs import Figure, Row, Run

_CLIENTS, _SECONDS, _TEXTS = 16, 60, 500
_LOADS = {
    "jaxml, light install": """
import jaxml
model = jaxml.load("model.jaxml")
tag = lambda text: jaxml.predict_tags(model, text)""",
    "scikit-learn": """
import pickle
model = pickle.load(open("model.pickle", "rb"))
tag = lambda text: model.predict([text])""",
}
_TIMED = """
import json, statistics, time
texts = json.load(open("texts.json"))
tag(texts[0])
print(time.time())
times = []
for text in texts:
    start = time.perf_counter()
    tag(text)
    times.append(time.perf_counter() - start)
print(statistics.median(times))
"""


def _model(run: Run, name: str) -> tuple[object, list[str]]:
    if name not in run.done:
        train, test = data.fetched(name)
        run.done[name] = jaxml.fit(train), list(test.X["text"][:_TEXTS])
    return run.done[name]


def _installed(folder: Path, requirement: str) -> tuple[Path, float]:
    """A new environment's Python, and the megabytes that the requirement added to it."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", python := folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--disable-pip-version-check", requirement], check=True)
    return python, sum(path.lstat().st_size for path in (folder / "lib").rglob("*")) / 1e6


def _started(python: Path, load: str, folder: Path) -> Row:
    start = time.time()
    answered, row = map(
        float, subprocess.check_output([python, "-I", "-c", load + _TIMED], cwd=folder).split()
    )
    return {"start": answered - start, "row": 1e3 * row}


def start(run: Run) -> None:
    """The installed size, the time from starting Python to the first answer, and one row's time."""
    columns = {"Install".ljust(20): "{install}", "Size, MB": "{size:.0f}", "First answer, s": "{start:.2f}"}
    for name in run.sets("goemotions"):
        (model, texts), train = _model(run, name), data.fetched(name)[0]
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=3, sublinear_tf=True)
        pipeline = make_pipeline(make_union(words, characters), RidgeClassifier(tol=0.01))
        with tempfile.TemporaryDirectory() as place:
            jaxml.save(model, (folder := Path(place)) / "model.jaxml")
            (folder / "model.pickle").write_bytes(pickle.dumps(pipeline.fit(train.X["text"], train.Y)))
            (folder / "texts.json").write_text(json.dumps(texts))
            needs = str(processes.ROOT / "light"), f"scikit-learn=={metadata.version('scikit-learn')}"
            made = dict(
                zip(_LOADS, map(_installed, (folder / "ours", folder / "theirs"), needs), strict=True)
            )
            results = run.in_turns(
                {k: partial(_started, made[k][0], load, folder) for k, load in _LOADS.items()}
            )
        table = run.table("start", f"A model of {name}", columns | {"One text, ms": "{row:.2f}"})
        for install, row in results.items():
            table.add({"install": install, "size": made[install][1]} | row)


def _client(
    port: int, texts: list[str], expected: list[dict[str, float]], seed: int
) -> tuple[list[float], int]:
    """Each request's seconds, and how many answers were not Python's."""
    connection, times, wrong = http.client.HTTPConnection("127.0.0.1", port), [], 0
    rng, end = np.random.default_rng(seed), time.perf_counter() + _SECONDS
    while (sent := time.perf_counter()) < end:
        connection.request("POST", "/predict", json.dumps({"rows": [texts[i := rng.integers(len(texts))]]}))
        answer = json.load(connection.getresponse())
        times.append(time.perf_counter() - sent)
        wrong += answer != {"predictions": [{"tags": list(expected[i]), "probabilities": expected[i]}]}
    connection.close()
    return times, wrong


def _under_load(model: object, texts: list[str], path: Path) -> Iterator[Figure]:
    jaxml.save(model, path)
    expected = [jaxml.predict_tags(model, text, probabilities=True)[0] for text in texts]
    line = [sys.executable, "-m", "jaxml", "serve", path, "--port", "0"]
    with (
        subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(_CLIENTS) as pool,
    ):
        try:
            port, sizes = int(re.findall(r"\d+", server.stderr.readline())[-1]), []
            answers = pool.map(partial(_client, port, texts, expected), range(_CLIENTS))
            for _ in range(6):
                time.sleep(_SECONDS / 6)
                sizes.append(psutil.Process(server.pid).memory_info().rss / 2**20)
            times, wrong = zip(*answers, strict=True)
        finally:
            server.terminate()
    seconds = np.concatenate(times)
    yield Figure("Requests a second", len(seconds) / _SECONDS)
    yield Figure("Median latency, ms", 1e3 * statistics.median(seconds))
    yield Figure("99th percentile, ms", 1e3 * np.quantile(seconds, 0.99))
    yield Figure("Errors, and answers that differ from Python's", sum(wrong), "0")
    yield Figure("The server's memory after 10 s, MiB", sizes[0])
    yield Figure("The same after 60 s", sizes[-1], "no more")


def load(run: Run) -> None:
    """16 clients on loopback for a minute, each sending one text at a time to jaxml serve."""
    for name in run.sets("goemotions"):
        with tempfile.TemporaryDirectory() as folder:
            run.figures(
                "load", f"Serving {name}", _under_load(*_model(run, name), Path(folder, "model.jaxml"))
            )


PARTS = {"start": start, "load": load}
