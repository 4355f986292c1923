"""The stages of `bench.gpu_check`. Each runs in a process of its own, and prints its findings as JSON."""

import functools
import importlib
import json
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from scipy import sparse

from bench import data
from bench.gpu_learners import GAMMA, LEARNERS, TOL
from jaxml.runtime import devices, limits
from jaxml.runtime.backend import THREADED, VMAPPED, Backend, Layout

Findings = Iterator[dict[str, Any]]

# These need nothing beyond the numerical packages, and run on the default device.
TESTS = [
    "tests/devices/test_gpu_layout.py",
    "tests/solvers/test_steps.py",
    "tests/svm/test_dual.py::test_one_label_or_many_match_libsvm",
    "tests/svm/test_exactness.py::test_objective_scores_and_bias_match_libsvm_with_rare_positives",
]
PEERS = {"libsvm": "sklearn.svm", "cuml": "cuml.svm", "thundersvm": "thundersvm"}


def generated(rows: int, features: int, labels: int, seed: int = 0) -> data.Split:
    """Synthetic rows in [0, 1], with noisy labels that range from common to rare."""
    random = np.random.default_rng(seed)
    hidden = random.standard_normal((rows + rows // 2, 8))
    X = 1 / (1 + np.exp(-hidden @ random.standard_normal((8, features)) / 3))
    signal = np.sin(hidden @ random.standard_normal((8, labels)) / 2)
    signal += 0.3 * random.standard_normal(signal.shape)
    Y = signal.argsort(axis=0).argsort(axis=0) < len(X) * np.geomspace(0.5, max(0.002, 20 / rows), labels)
    X, Y = X.astype(np.float32), Y.astype(np.uint8)
    return data.Split(X[:rows], Y[:rows], X[rows:], Y[rows:])


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return jax.block_until_ready(work()), round(time.perf_counter() - start, 4)


class Stages:
    def __init__(self, rehearse: bool) -> None:
        self.rehearse, self.target = rehearse, "cpu" if rehearse else "gpu"
        self.real = not rehearse and bool(os.environ.get("JAXML_DATA") and data.own_file("mediamill.npz"))

    @functools.cached_property
    def split(self) -> data.Split:
        if self.real:
            return data.load("mediamill")
        return generated(120, 12, 2) if self.rehearse else generated(30993, 120, 101)

    @functools.cached_property
    def card(self) -> list[Any]:
        """Timings are of one card."""
        return list(devices.resolve(self.target)[:1])

    def machine(self) -> Findings:
        try:
            found = devices.describe(devices.resolve(self.target))
        except ValueError as error:
            raise SystemExit(str(error)) from None
        yield {"devices": found, "cores": limits.cores(), "system": platform.platform()}
        yield {"jax": jax.__version__, "runtime": self.card[0].client.platform_version}
        yield {"data": "mediamill" if self.real else "synthetic", "gamma": GAMMA, "C": 1.0, "tol": TOL}
        yield {"rows, features, labels": [*self.split.X_train.shape, self.split.Y_train.shape[1]]}

    def tests(self) -> Findings:
        import pytest

        # The suite runs all of them anyway, so a rehearsal only has to show that they can be run from here.
        status = pytest.main(["-q", "-p", "no:cacheprovider", *TESTS, *(["-k", "every_bit"] * self.rehearse)])
        yield {"files": TESTS}
        if status:
            raise SystemExit(int(status))

    def learner(self, name: str) -> Findings:
        """Its agreement with the CPU on dense and on sparse rows, and then its times on all of the data."""
        learner, (X, Y, X_test, _) = LEARNERS[name], self.split
        rows, labels, agreed = X[:3000], Y[:3000, :8], True
        text = sparse.random_array((len(rows), 20_000), density=0.002, format="csr", rng=0, dtype=np.float32)

        def scores(layout: Layout, device: Any, X: Any) -> np.ndarray:
            Backend.forced_layout = layout
            return learner.score(learner.train(X, labels, devices=device), X[:1000] * 0.9, devices=device)

        # A rehearsal shows that the stages run. The tests hold the layout to its oracles.
        for form, part in {"dense": rows, **({} if self.rehearse else {"sparse": text})}.items():
            difference = float(np.abs(scores(THREADED, "cpu", part) - scores(VMAPPED, self.card, part)).max())
            agreed &= difference <= learner.limit
            yield {form: {"largest score difference": difference, "limit": learner.limit}}
        if not agreed:
            raise SystemExit("The GPU's scores differ from the CPU's.")
        for run in ("cold", "warm"):
            model, fit = timed(lambda: learner.train(X, Y, devices=self.card))
            _, predict = timed(functools.partial(learner.score, model, X_test, devices=self.card))
            yield {run: {"train seconds": fit, "predict seconds": predict}}

    def peer(self, name: str) -> Findings:
        """Fits label after label until its time is up. Nothing is extrapolated to the rest."""
        SVC = importlib.import_module(PEERS[name]).SVC
        X, Y, X_test, _ = self.split
        at_once = limits.cores() if name == "libsvm" else 1  # LIBSVM releases the interpreter's lock
        order = np.random.default_rng(0).permutation(np.flatnonzero(Y.any(axis=0) & ~Y.all(axis=0)))
        fit = predict = 0.0

        def fit_one(label: int) -> Any:
            return SVC(kernel="rbf", gamma=GAMMA, C=1.0, tol=TOL, cache_size=1000).fit(X, Y[:, label] * 1.0)

        with ThreadPoolExecutor(at_once) as pool:
            for start in range(0, len(order), at_once):
                models, seconds = timed(lambda at=start: list(pool.map(fit_one, order[at : at + at_once])))
                fit, done = fit + seconds, min(start + at_once, len(order))
                yield {"labels at once": at_once, "labels trained": done, "train seconds": round(fit, 3)}
                predict += timed(lambda m=models: list(pool.map(lambda one: one.predict(X_test), m)))[1]
                yield {"labels predicted": done, "predict seconds": round(predict, 3)}


def main() -> None:
    name, stages = sys.argv[1], Stages("--rehearse" in sys.argv)
    kinds = dict.fromkeys(PEERS, stages.peer) | dict.fromkeys(LEARNERS, stages.learner)
    for finding in kinds[name](name) if name in kinds else getattr(stages, name)():
        print("\n" + json.dumps(finding), flush=True)


if __name__ == "__main__":
    main()
