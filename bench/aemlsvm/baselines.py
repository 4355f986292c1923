"""ML-CVM, ML-BVM and the weighted random control as contenders."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.machine import cores
from bench.svm.learner import Learner
from bench.svm.ours import Jaxml, kernel_of
from bench.svm.problem import Expansion, Problem, expand
from bench.svm.sampling import Clock


class BallMachine(Learner):
    """`method` is "cvm" or "bvm". Labels run one on each core, for at most `cap` seconds, over one matrix."""

    def __init__(self, problem: Problem, clock: Clock, *, method: str, cap: float = np.inf) -> None:
        from bench.aemlsvm import balls
        from jaxml import kernels

        super().__init__(problem, clock)
        self.solve, self.step = balls.solve, {"cvm": balls.cvm_step, "bvm": balls.bvm_step}[method]
        self.matrix, self.cap = kernels.matrix, cap

    def fit(self, X: Any, Y: np.ndarray) -> Any:
        self.X_train, K, signs = X, self.matrix(kernel_of(self.problem), X), 2.0 * Y.T - 1
        C, tol = self.problem.C, self.problem.tol
        self.solve(self.step, K, signs[0], C, tol, 0)  # or compiling would count as a sampled label's time
        return self.clock.each(lambda y: self.solve(self.step, K, y, C, tol, self.cap), signs, cores())

    def scores(self, model: Any, X: Any) -> np.ndarray:
        def score(solution: Any) -> np.ndarray:
            support = np.flatnonzero(solution.coef)
            expansion = Expansion(support, solution.coef[support])
            return expand(self.problem, X, self.X_train, [expansion]) + solution.coef.sum()

        return np.hstack(self.clock.each(score, model, 1))  # `expand` uses every core itself

    def facts(self, model: Any) -> dict[str, Any]:
        return {
            "setup": "float64 on a float32 matrix",
            "support": np.mean([np.count_nonzero(solution.coef) for solution in model]),
            "capped": sum(not solution.converged for solution in model),
        }


class RandomControl(Jaxml):
    """The solver of a reduced fit, on `sizes[label]` random rows in place of extreme points."""

    def __init__(self, problem: Problem, clock: Clock, *, sizes: Sequence[int], **options: Any) -> None:
        super().__init__(problem, clock, **options)
        self.sizes = sizes

    def fit(self, X: Any, Y: np.ndarray) -> Any:
        # `svm.train` has no way to give each label its own rows and weights, so this takes its steps.
        from jaxml.matrices.training import TrainingData
        from jaxml.runtime.backend import Backend
        from jaxml.runtime.progress import no_tick
        from jaxml.svm import fitters, labels, subsets, training

        options, C, most = self.options, self.problem.C, max(self.sizes)
        data = TrainingData.check(X, Y, None, options["dtype"], Backend.of(None, options["memory_budget"]))
        stop, rule = labels.as_stop(options["tol"], None, data), fitters.ReductionSettings(max_rows=most)
        fitter, order = (
            fitters.Fitter.of(data, options["kernel"], stop, rule),
            np.random.default_rng(0).permutation(len(Y)),
        )
        chosen, problems = [], []
        for column, (signs, size) in enumerate(zip(data.signs, self.sizes, strict=True)):
            rows, weights = weighted_sample(signs, size, order)
            chosen.append(rows)
            problems.append(labels.Label.of(signs[rows], weights, C, np.ones(len(data.signs)), column))
        held = labels.held_bytes(fitter.matrix, len(problems), most)
        outcomes = subsets.SubsetSolver(fitter.matrix, most, len(problems), held).solve(
            chosen, problems, stop, no_tick
        )
        return training.model_of(fitter, fitters.Fit(outcomes, None, list(map(len, chosen))), C, 1)


def weighted_sample(signs: np.ndarray, size: int, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first `size` rows of `order`, by class, with weights that add up to each class's count.

    The smaller class gets half of the places, or is kept whole if it needs fewer.
    """
    small, large = sorted((order[signs[order] == sign] for sign in (1, -1)), key=len)
    share = min(len(small), size // 2)
    classes = [(small[:share], len(small)), (large[: size - share], len(large))]
    rows = np.concatenate([chosen for chosen, _ in classes])
    weights = np.concatenate([np.full(len(chosen), count / max(1, len(chosen))) for chosen, count in classes])
    return np.sort(rows), weights[np.argsort(rows)]
