"""Training: check the input, solve every label, assemble the model."""

from __future__ import annotations

from typing import Any

from jaxml.cluster.team import joint
from jaxml.inputs import as_count, as_number
from jaxml.kernels.functions import RBF, as_kernel
from jaxml.runtime import memory
from jaxml.runtime.devices import describe
from jaxml.runtime.progress import bar
from jaxml.solvers.plan import plan
from jaxml.solvers.runs import Outcome
from jaxml.solvers.solver import Solver
from jaxml.svm import advice, labels
from jaxml.svm.costs import ClassWeight, as_class_weight
from jaxml.svm.extreme_points import ExtremePoints, as_reduction
from jaxml.svm.job import Job, Space
from jaxml.svm.labels import Label
from jaxml.svm.model import Model, assemble
from jaxml.svm.reduced import Reduced
from jaxml.svm.report import Report, report_of

_DEFAULT_KERNEL = RBF()


@joint
@memory.released
def train(
    X: Any,
    Y: Any,
    *,
    kernel: Any = _DEFAULT_KERNEL,
    C: float = 1.0,
    tol: float = 1e-3,
    sample_weight: Any = None,
    class_weight: Any = None,
    reduction: ExtremePoints | None = None,
    min_labels: int = 1,
    dtype: Any = "float32",
    memory_budget: int | str | None = None,
    max_steps: int | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> Model:
    """Trains one SVM for each label. Without a reduction, each is the model that LIBSVM would give.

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
    reduction : `ExtremePoints`
        Solves each label on a few weighted rows. Unless it polishes, the model is then approximate.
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
        By default a GPU if there is one. Labels are spread over several devices. After
        `jax.distributed.initialize`, pass `jax.devices()` and the same input in every process.
    progress : bool
        Whether to show a bar. By default a long fit shows one on a terminal.

    Warns
    -----
    ConvergenceWarning
        Names the labels that stopped at `max_steps` or at the precision limit.
    """
    kernel, C, min_labels = as_kernel(kernel), as_number(C, "C", above=0), as_count(min_labels, "min_labels")
    reduction = as_reduction(reduction)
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
    if reduction is None:
        outcomes, report = _solve_exactly(job, space, C, class_weight, progress)
    else:
        outcomes, report = _solve_reduced(job, space, C, class_weight, progress, reduction)
    model = assemble(job, space, outcomes, report, C, min_labels)
    advice.on_scaling(space)
    advice.on_outcomes(outcomes, job.schema, job.stop, job.dtype)
    return model


def _solve_exactly(
    job: Job, space: Space, C: float, class_weight: ClassWeight, progress: bool | None
) -> tuple[list[Outcome], Report]:
    problems = [Label.of(signs, job.weights, C, class_weight, i) for i, signs in enumerate(job.signs)]
    layout = plan(job.budget, job.held_bytes(space), space.kernel, space.rows, len(problems), job.devices)
    with bar(progress, len(problems), "Training") as tick:
        outcomes = labels.solve(Solver(layout, space.rows), problems, job.stop, tick)
    return outcomes, report_of(outcomes, job.signs, describe(job.devices))


def _solve_reduced(
    job: Job,
    space: Space,
    C: float,
    class_weight: ClassWeight,
    progress: bool | None,
    reduction: ExtremePoints,
) -> tuple[list[Outcome], Report]:
    with bar(progress, len(job.kept), "Reducing", "row") as tick:
        reduced = Reduced(job, space, reduction, list(job.signs), tick)
    problems = [reduced.label(i, C, class_weight, i) for i in range(len(job.signs))]
    with bar(progress, len(problems), "Training") as tick:
        outcomes = reduced.solve(problems, tick)
    return outcomes, report_of(
        outcomes,
        job.signs,
        describe(job.devices),
        [len(kept.rows) for kept in reduced.kept],
        [kept.residual for kept in reduced.kept],
    )
