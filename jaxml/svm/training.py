"""Training: check the input, solve every label, assemble the model."""

from __future__ import annotations

from typing import Any

from jaxml.devices import describe
from jaxml.inputs import as_count, as_number
from jaxml.kernels.functions import RBF, as_kernel
from jaxml.progress import Tick, bar
from jaxml.solvers.plan import plan
from jaxml.solvers.runs import Outcome
from jaxml.solvers.solver import Solver
from jaxml.svm import advice, labels
from jaxml.svm.costs import as_class_weight
from jaxml.svm.job import Job, Space
from jaxml.svm.labels import Label
from jaxml.svm.model import Model, assemble
from jaxml.svm.report import report_of

_DEFAULT_KERNEL = RBF()


def train(
    X: Any,
    Y: Any,
    *,
    kernel: Any = _DEFAULT_KERNEL,
    C: float = 1.0,
    tol: float = 1e-3,
    sample_weight: Any = None,
    class_weight: Any = None,
    min_labels: int = 1,
    dtype: Any = "float32",
    memory_budget: int | str | None = None,
    max_steps: int | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> Model:
    """Trains one SVM for each label. Each is the model that LIBSVM would give.

    Parameters
    ----------
    X : (rows, features) array, sparse matrix or DataFrame
    Y : (rows, labels) indicator matrix
        0/1, -1/+1 or boolean, with NaN for not known.
    kernel : a kernel from `jaxml.kernels`, or a JAX function of two vectors
    C, tol, sample_weight
        As in scikit-learn's `SVC`.
    class_weight : (labels,) array, dict by label name, "balanced" or `DEC`
        Each label's factor on C for its positive rows, or a rule for it.
    min_labels : int
        `predict` adds a row's best labels until it has this many.
    dtype : "float32" or "float64"
        The precision of the kernel values and of the model.
    memory_budget : bytes, or a size such as "2GiB"
        The most that training allocates on each device; by default most of what is free. A kernel
        matrix that does not fit is computed in parts, with the same result.
    max_steps : int
        The most pair steps for one label.
    devices : "cpu", "gpu" or a list of JAX devices
        By default a GPU if there is one.
    progress : bool
        Whether to show a bar. By default a long fit shows one on a terminal.

    Warns
    -----
    ConvergenceWarning
        Names the labels that stopped at `max_steps` or at the precision limit.
    """
    kernel, C, min_labels = as_kernel(kernel), as_number(C, "C", above=0), as_count(min_labels, "min_labels")
    job = Job.check(
        X,
        Y,
        sample_weight=sample_weight,
        tol=tol,
        max_steps=max_steps,
        dtype=dtype,
        devices=devices,
        memory_budget=memory_budget,
    )
    class_weight = as_class_weight(class_weight, len(job.signs), job.schema.label_names)
    space = job.space(kernel)
    problems = [Label.of(signs, job.weights, C, class_weight, i) for i, signs in enumerate(job.signs)]
    with bar(progress, len(problems), "Training") as tick:
        outcomes = _solve_exactly(job, space, problems, tick)
    model = assemble(
        job, space, outcomes, report_of(outcomes, job.signs, describe(job.devices)), C, min_labels
    )
    advice.on_scaling(space)
    advice.on_outcomes(outcomes, job.schema, job.stop, job.dtype)
    return model


def _solve_exactly(job: Job, space: Space, problems: list[Label], tick: Tick) -> list[Outcome]:
    layout = plan(job.budget, job.held_bytes(space), space.kernel, space.rows, len(problems), job.devices)
    return labels.solve(Solver(layout, space.rows), problems, job.stop, tick)
