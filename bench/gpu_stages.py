"""The stages of `bench.gpu_check`. Each runs in a process of its own, and prints its findings as JSON."""

import functools
import importlib
import json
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
from jaxml import elm, kernels, svm
from jaxml.runtime import devices

Findings = Iterator[dict[str, Any]]

TOL, GAMMA = 1e-3, 1 / 16
# Two solutions that each meet TOL differ by a few times that. TF32 products would exceed both limits.
SVM_LIMIT, ELM_LIMIT = 5 * TOL, 1e-3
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
        self.real = not rehearse and (data.SHARED / "data" / "mediamill.npz").exists()
        self._on_host = devices.on_host
        self.lay_out(for_gpu=True)

    def lay_out(self, *, for_gpu: bool) -> None:
        devices.on_host = (lambda _: False) if for_gpu and self.rehearse else self._on_host

    @functools.cached_property
    def split(self) -> data.Split:
        if self.real:
            return data.load("mediamill")
        return generated(250, 12, 4) if self.rehearse else generated(30993, 120, 101)

    @functools.cached_property
    def card(self) -> list[Any]:
        """Timings are of one card."""
        return list(devices.resolve(self.target)[:1])

    def machine(self) -> Findings:
        try:
            found = devices.describe(devices.resolve(self.target))
        except ValueError as error:
            raise SystemExit(str(error)) from None
        yield {"devices": found, "cores": devices.cores(), "system": platform.platform()}
        yield {"jax": jax.__version__, "runtime": self.card[0].client.platform_version}
        yield {"data": "mediamill" if self.real else "synthetic", "gamma": GAMMA, "C": 1.0, "tol": TOL}
        yield {"rows, features, labels": [*self.split.X_train.shape, self.split.Y_train.shape[1]]}

    def tests(self) -> Findings:
        import pytest

        self.lay_out(for_gpu=False)
        # The suite runs all of them anyway, so a rehearsal only has to show that they can be run from here.
        status = pytest.main(["-q", "-p", "no:cacheprovider", *TESTS, *(["-k", "dense"] * self.rehearse)])
        yield {"files": TESTS}
        if status:
            raise SystemExit(int(status))

    def agreement(self) -> Findings:
        X, Y, X_test = self.split.X_train[:4000], self.split.Y_train[:4000, :16], self.split.X_test[:1000]
        text = sparse.random_array((len(X), 20_000), density=0.002, format="csr", rng=0, dtype=np.float32)

        def svm_scores(X: Any, X_test: Any, device: Any) -> np.ndarray:
            model = svm.train(X, Y, kernel=kernels.RBF(gamma=GAMMA), tol=TOL, devices=device)
            return svm.decision_function(model, X_test, devices=device)

        def elm_scores(device: Any) -> np.ndarray:
            return elm.decision_function(elm.train(X, Y, n_hidden=200, devices=device), X_test)

        agreed = True
        for name, scores, limit in (
            ("dense svm", functools.partial(svm_scores, X, X_test), SVM_LIMIT),
            ("sparse svm", functools.partial(svm_scores, text, text[:1000]), SVM_LIMIT),
            ("elm", elm_scores, ELM_LIMIT),
        ):
            self.lay_out(for_gpu=False)
            expected = scores("cpu")
            self.lay_out(for_gpu=True)
            difference = float(np.abs(scores(self.card) - expected).max())
            agreed &= difference <= limit
            yield {name: {"largest score difference": difference, "limit": limit}}
        if not agreed:
            raise SystemExit("The GPU's scores differ from the CPU's.")

    def training(self) -> Findings:
        X, Y, X_test, _ = self.split
        kernel = kernels.RBF(gamma=GAMMA)
        for run in ("cold", "warm"):
            model, fit = timed(lambda: svm.train(X, Y, kernel=kernel, tol=TOL, devices=self.card))
            _, predict = timed(functools.partial(svm.decision_function, model, X_test, devices=self.card))
            yield {run: {"train seconds": fit, "predict seconds": predict}}
        yield {"device": model.report.device, "labels converged": int(model.report.converged.sum())}

    def tuning(self) -> Findings:
        grid = {"gamma": GAMMA, "C": [1.0, 4.0], "class_weight": None, "cv": 3}
        _, seconds = timed(lambda: svm.tune(*self.split[:2], **grid, devices=self.card))
        yield {"grid": grid, "cold seconds": seconds}

    def streaming(self) -> Findings:
        X, Y = self.split[:2]
        hidden, singles = (50, 10) if self.rehearse else (1000, 500)
        state, cold = timed(lambda: elm.train(X, Y, n_hidden=hidden, devices=self.card))
        _, warm = timed(lambda: elm.prequential(state, X, Y))
        yield {"hidden units": hidden, "cold seconds": cold, "warm rows per second": round(len(X) / warm)}
        seconds = []
        for row in range(singles):
            state, spent = timed(functools.partial(elm.update, state, X[row : row + 1], Y[row : row + 1]))
            seconds.append(spent)
        yield {"median seconds for one row": float(np.median(seconds))}

    def peer(self, name: str) -> Findings:
        """Fits label after label until its time is up. Nothing is extrapolated to the rest."""
        SVC = importlib.import_module(PEERS[name]).SVC
        X, Y, X_test, _ = self.split
        at_once = devices.cores() if name == "libsvm" else 1  # LIBSVM releases the interpreter's lock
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
    for finding in stages.peer(name) if name in PEERS else getattr(stages, name)():
        print("\n" + json.dumps(finding), flush=True)


if __name__ == "__main__":
    main()
