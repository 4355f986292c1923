"""From a recipe to a member, with a score for each row that did not see that row or its group."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse

from jaxml import kernels, svm
from jaxml.auto import linear, scales, views
from jaxml.auto.committee import Trained
from jaxml.auto.members import Member
from jaxml.auto.recipes import Recipe
from jaxml.auto.task import FOLDS, Task
from jaxml.auto.views import Parts, View
from jaxml.data.checks import Matrix
from jaxml.kernels.base import Kernel
from jaxml.matrices.expansion import Expansion
from jaxml.ridge import fitting, search
from jaxml.ridge.examples import Examples, Targets
from jaxml.ridge.settings import Settings

# Leaving a group out in closed form costs the cube of its size, so with larger ones folds are cheaper.
_LARGEST_GROUP = 1024
# A first fit, which only says what features matter, needs no more landmarks than this.
_PILOT_LANDMARKS = 2048
# The second stage gains nothing from a more exact SVM.
_SVM_TOLERANCE = 0.1


def train(recipe: Recipe, task: Task) -> Trained:
    parts = task.store.parts(recipe.sources)
    # Embeddings are a member of their own.
    parts = {key: part for key, part in parts.items() if key[0] == "embedding"} or parts
    view = views.fit(parts, evened=recipe.evened, weights=dict(recipe.weights))
    X, everything = view.features(parts), np.arange(len(task))
    if recipe.learner == "linear":
        scorer, held_out = linear.train(recipe, sparse.csr_array(X), view.blocks(parts), task)
        return Trained(Member(recipe, view, scorer), held_out)
    if has_closed_form(recipe, task):
        fit = ridge(recipe, X, everything, task, held_out=True)
        if len(fit.held_out) == len(task):  # a small budget may leave room for only a sample
            return Trained(Member(recipe, view, fit.expansion), fit.held_out)
    held_out, importance = np.empty(task.known.signs.shape, task.dtype), np.zeros(X.shape[1])
    for fold in range(FOLDS):
        trained, held, seen = np.flatnonzero(task.folds != fold), np.flatnonzero(task.folds == fold), X
        if recipe.learnt:  # scales have seen the labels, so each fold learns its own
            found = _importances(recipe, X, trained, task)
            seen, importance = _scaled(view, found, X, parts)[1], importance + found / (found.sum() or 1)
        held_out[held] = _expansion(recipe, seen, trained, task).scores(seen[held], task.backend)
    view, X = _scaled(view, importance, X, parts) if recipe.learnt else (view, X)
    return Trained(Member(recipe, view, _expansion(recipe, X, everything, task)), held_out)


def has_closed_form(recipe: Recipe, task: Task) -> bool:
    small = np.bincount(task.known.groups).max() <= _LARGEST_GROUP
    return recipe.learner == "ridge" and not recipe.learnt and bool(small)


def ridge(recipe: Recipe, X: Matrix, rows: np.ndarray, task: Task, *, held_out: bool) -> fitting.Fit:
    X, known = X if len(rows) == len(task) else X[rows], task.known.take(rows)
    settings = Settings(
        task.dtype,
        task.backend,
        _kernel(recipe, X, known.weights),
        recipe.penalty,
        None if recipe.is_exact(len(task)) else recipe.landmarks,
        task.seed,
        held_rows=len(rows) if held_out else 0,
    )
    examples = Examples.of(X, Targets.of(known.signs, known.weights), known.groups)
    # The groups already hold the equal rows. Those that only this view makes equal must not join them.
    return fitting.fit(replace(examples, key=examples.key + examples.group), settings)


def _kernel(recipe: Recipe, X: Matrix, weights: np.ndarray) -> Kernel:
    family = kernels.RBF if recipe.kernel == "rbf" else kernels.Exponential
    return search.at_scale(family, recipe.width, search.mean_squared_distance(X, weights))


def _expansion(recipe: Recipe, X: Matrix, rows: np.ndarray, task: Task) -> Expansion:
    if recipe.learner == "ridge":
        return ridge(recipe, X, rows, task, held_out=False).expansion
    X, known = X[rows], task.known.take(rows)
    with warnings.catch_warnings(action="ignore"):  # such as of a label that is constant in one fold
        found = svm.train(
            X,
            np.where(known.signs == 0, np.float32("nan"), known.signs),
            kernel=_kernel(recipe, X, known.weights),
            C=1 / recipe.penalty,
            tol=_SVM_TOLERANCE,
            sample_weight=known.weights,
            dtype=task.dtype,
            memory_budget=task.backend.budget,
            devices=list(task.backend.devices),
            progress=False,
        )._expansion
    # A constant label's huge bias is brought to the margin.
    bias = np.where(np.any(found.coef, axis=0), found.bias, np.clip(found.bias, -1, 1))
    return replace(found, coef=found.coef / 2, bias=(bias + 1) / 2)


def _importances(recipe: Recipe, X: Matrix, rows: np.ndarray, task: Task) -> np.ndarray:
    landmarks = recipe.landmarks if recipe.is_exact(len(task)) else min(recipe.landmarks, _PILOT_LANDMARKS)
    expansion = ridge(Recipe(landmarks=landmarks), X, rows, task, held_out=False).expansion
    return scales.importances(expansion, X[rows], np.random.default_rng(task.seed))


def _scaled(view: View, importance: np.ndarray, X: Matrix, parts: Parts) -> tuple[View, Matrix]:
    factors = scales.factors(importance)
    if view.is_sparse:
        factors = np.sqrt(views.keeping_lengths(factors**2, views.column_squares(X), view.blocks(parts)))
    view = view.rescaled(factors)
    return view, view.features(parts)
