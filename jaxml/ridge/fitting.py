"""From checked rows to an expansion and its held-out scores. Nothing here warns, or makes a decision rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxml.data.labels import Labels
from jaxml.kernels.functions import RBF
from jaxml.matrices.matrix import KernelMatrix
from jaxml.model.expansion import Expansion
from jaxml.ridge import sampling, search, subsample
from jaxml.ridge.exact import Exact
from jaxml.ridge.examples import Examples, joined, unknown_keys
from jaxml.ridge.landmarks import Landmarks
from jaxml.ridge.plan import SizePlan, held_rows
from jaxml.ridge.sampling import Survey
from jaxml.ridge.settings import Settings
from jaxml.ridge.sources import InMemory, Source, Stream
from jaxml.ridge.state import UpdateState
from jaxml.ridge.sums import Sums
from jaxml.ridge.whitening import Whitening

# Stands in while the kernel is not chosen. The kernels that the search tries all place rows as it does.
_ANY_KERNEL = RBF(1.0)


class RidgeFit(NamedTuple):
    expansion: Expansion
    alpha: float
    landmarks: int | None
    held_out: np.ndarray  # (held-out rows, labels)
    held_rows: np.ndarray  # their positions, rising
    held_targets: Labels
    class_weights: np.ndarray  # (2, labels) of negatives and positives, over all rows
    state: UpdateState | None  # None if the rows have no features to go on from


def fit(examples: Examples, settings: Settings) -> RidgeFit:
    pattern = sampling.patterns(unknown_keys(examples.targets, examples.position))
    plan = settings.plan(len(examples), pattern, examples.X)
    if plan.landmarks is None:
        return _exact(examples, settings, plan)
    survey = Survey.of(examples, plan.held_rows, settings.drawn, settings.seed)
    source = InMemory(examples, settings.backend.processes)
    return _with_landmarks(source, survey, settings.fitted(examples.X), plan)


def fit_stream(
    read: Callable[[], Iterator[Examples]], settings: Settings, checked: Callable[[], Settings]
) -> RidgeFit:
    """Reads the rows twice. `checked` completes the settings in between, when the columns are known."""
    with settings.watch(None, "Reading") as tick:
        source, survey = Stream.surveyed(
            read, settings.drawn, settings.seed, settings.backend.processes, tick
        )
    settings = checked()
    plan = settings.plan(survey.rows, sampling.patterns(survey.unknown_keys), survey.held.X)
    if plan.landmarks is None:
        return _exact(source.everything(), settings, plan)
    return _with_landmarks(source, survey, settings.fitted(survey.held.X), plan)


def refit(expansion: Expansion, state: UpdateState, new: Examples, settings: Settings) -> RidgeFit:
    """With further rows, which have at least the earlier labels. `settings` holds the earlier choices."""
    both, rows = joined([state.examples, new]), state.rows + len(new)
    if state.sums is None:
        return fit(both, settings)
    before = np.pad(state.sums.pattern, (0, new.targets.n_labels - len(state.sums.pattern)))
    pattern = sampling.patterns(before, unknown_keys(new.targets, new.position))
    if len(state.examples) < state.rows:
        # A larger sample would reach groups whose earlier rows are in the sums for good.
        settings = replace(settings, held_rows=min(len(state.examples), held_rows(len(pattern))))
    plan = settings.plan(rows, pattern, both.X, sides=state.sums.gram.shape[-1:])
    with settings.tiling(plan, len(new)) as tiling:
        matrix = KernelMatrix.over(expansion, settings.backend)
        whitening = Whitening(matrix, state.factor, tiling)
        held, starts = _held(both, rows, plan, settings)
        source = InMemory(new, settings.backend.processes)
        problem = _summed(whitening, pattern, held, starts, source, state.rows)
        problem.sums.add(state.sums)
        return _landmark_fit(problem, held, rows, expansion.origins, settings, free=False)


def _exact(examples: Examples, settings: Settings, plan: SizePlan) -> RidgeFit:
    targets, count, settings = examples.targets, len(examples), settings.fitted(examples.X)
    counted, free = np.flatnonzero(targets.weights), settings.alpha is None
    pattern = sampling.patterns(unknown_keys(targets, examples.position))
    matrix = KernelMatrix.of(settings.kernel or _ANY_KERNEL, examples.X, settings.dtype, settings.backend)
    with settings.tiling(plan, count * len(np.unique(pattern))) as tiling:
        if settings.searches:
            settings = subsample.exactly(matrix, examples, pattern, settings, tiling)
        rows, starts = sampling.sample(examples, plan.held_rows, settings.seed, of=count, largest=count)
        order = np.r_[np.setdiff1d(np.arange(count), rows), rows]
        matrix = settings.applied(matrix)
        problem = Exact(matrix.take(order), targets.take(order), starts + count - len(rows), tiling)
        (coef, mean, held_out), alpha = search.solved(problem, settings.alpha, free=free)
    return RidgeFit(
        matrix.take(counted).expansion(coef[np.argsort(order)[counted]], mean.astype(coef.dtype)),
        alpha,
        None,
        *_in_order(held_out, examples.without_features().take(rows)),
        targets.class_weights(),
        UpdateState(examples.take(np.arange(count)), count, settings.seed) if settings.has_features else None,
    )


def _with_landmarks(source: Source, survey: Survey, settings: Settings, plan: SizePlan) -> RidgeFit:
    Z = survey.landmarks.X[: plan.landmarks] if settings.drawn else settings.landmarks
    pattern, processes = sampling.patterns(survey.unknown_keys), settings.backend.processes
    held, starts = _held(survey.held, survey.rows, plan, settings)
    matrix = KernelMatrix.of(settings.kernel or _ANY_KERNEL, Z, settings.dtype, settings.backend)
    with settings.tiling(plan, survey.rows) as tiling:
        free = settings.alpha is None
        if settings.kernel is None:
            settings = subsample.kernel_with_landmarks(matrix, held, starts, pattern, settings, tiling)
        whitening = Whitening.of(settings.applied(matrix), tiling)
        # The processes' sums add up only if their features are the very same.
        whitening.tiles = processes.gather(None if processes.rank else whitening.tiles)[0]
        problem = _summed(whitening, pattern, held, starts, source, 0)
        if free:
            settings = subsample.alpha_with_landmarks(problem, settings)
        origins = survey.landmarks.position[: len(matrix)] if settings.drawn else np.full(len(matrix), -1)
        return _landmark_fit(problem, held, survey.rows, origins, settings, free=free)


def _held(examples: Examples, rows: int, plan: SizePlan, settings: Settings) -> tuple[Examples, np.ndarray]:
    chosen, starts = sampling.sample(examples, plan.held_rows, settings.seed, of=rows)
    return examples.take(chosen), starts


def _summed(
    whitening: Whitening, pattern: np.ndarray, held: Examples, starts: np.ndarray, source: Source, first: int
) -> Landmarks:
    """With the sums of the rows from position `first` on. The first process adds the held-out ones."""
    processes = whitening.tiling.backend.processes
    added = (held.position >= first) & (processes.rank == 0)
    problem = Landmarks.of(whitening, pattern, held, starts, added, source.mine(held.position))
    sums, *others = (Sums(*theirs) for theirs in processes.gather(problem.sums))
    for theirs in others:
        sums.add(theirs)
    return replace(problem, sums=sums)


def _landmark_fit(
    problem: Landmarks, held: Examples, rows: int, origins: Any, settings: Settings, *, free: bool
) -> RidgeFit:
    whitening, sums = problem.whitening, problem.sums
    (coef, mean, held_out), alpha = search.solved(problem, settings.alpha, free=free)
    if sampling.splits_groups(held, problem.starts, of=rows):
        # The rest of a group is in the sums for good, so these scores come from a fit on the sample alone.
        held_out = Landmarks.of(whitening, sums.pattern, held, problem.starts).solve(alpha).held_out
    return RidgeFit(
        replace(whitening.matrix.expansion(coef, mean.astype(coef.dtype)), origins=origins),
        alpha,
        len(coef),
        *_in_order(held_out, held.without_features()),
        sums.class_weights,
        UpdateState(held, rows, settings.seed, sums, whitening.tiles),
    )


def _in_order(scores: np.ndarray, held: Examples) -> tuple[np.ndarray, np.ndarray, Labels]:
    """Duplicates get the very same scores, or a threshold could be tuned to the rounding between them."""
    _, first, copy = np.unique(held.key, return_index=True, return_inverse=True)
    rising = np.argsort(held.position)
    return scores[first[copy[rising]]], held.position[rising], held.targets.take(rising)
