"""A model of `fit` in a file. The names here are the format's, and stay when fields are renamed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from jaxml.auto.members import Linear, Member
from jaxml.auto.model import Model
from jaxml.auto.recipes import KERNELS, LEARNERS, SOURCES, Recipe
from jaxml.auto.views import NUMBERS, Key, View
from jaxml.datasets.preparation import Preparation
from jaxml.kernels.functions import RBF, Exponential
from jaxml.selection.expected import METRICS, Rule
from jaxml.selection.hierarchy import Hierarchy
from jaxml.selection.stacking import CONTEXT_INPUTS, INPUTS_PER_MEMBER, Blend, Stack
from jaxml.storage import columns, expansion
from jaxml.storage.contents import (
    FLOAT,
    INDEX,
    Arrays,
    Contents,
    cast,
    count,
    flag,
    list_of,
    mapping,
    number,
    one_of,
    require,
    text,
)

_RESULTS = {"score": "float64", "together": "float64", "seconds": "float64", "kept": "bool"}
_RECIPE = {
    "learner": one_of(*LEARNERS),
    "sources": list_of(one_of(*SOURCES)),
    "evened": flag,
    "weights": lambda value: mapping(value) and all(map(number(above=0), value.values())),
    "learnt": flag,
    "kernel": one_of(*KERNELS),
    "width": number(above=0),
    "penalty": number(above=0),
    "landmarks": count(1),
    "passes": number(above=0, at_most=100),
}


def written(model: Model) -> tuple[dict[str, Any], Arrays]:
    settings, arrays = columns.written(model._schema)
    stack, blend, rule = model._stack, model._stack.blend, model._rule
    dtype, keys, members = np.dtype(rule.thresholds.dtype).name, list(_widths(model._preparation)), []
    for i, member in enumerate(model._members):
        own, parts = _member_written(member, keys, dtype)
        members.append(own)
        arrays |= {f"member.{i}.{name}": array for name, array in parts.items()}
    settings |= {
        "dtype": dtype,
        "n_labels": model.n_labels,
        "metric": model.metric,
        "rule": rule.metric,
        "estimate": model.estimate,
        "tried": list(model._tried),
        "members": members,
    }
    numbers = {"blend.centres": blend.centres, "blend.spreads": blend.spreads, "blend.odds": blend.odds}
    numbers |= {"context.means": stack.means, "context.links": stack.links}
    numbers |= {"blend.weights": blend.weights, "context.weights": stack.weights}
    arrays |= cast(numbers | {"thresholds": rule.thresholds, "bonuses": rule.bonuses}, dtype)
    arrays |= expansion.cuts_written(model) | cast({"hierarchy": model._hierarchy.pairs or None}, np.int64)
    arrays |= cast({"context.informants": stack.informants, "sets": rule.sets})
    return settings, arrays | {f"results.{n}": np.asarray(model._results[n], t) for n, t in _RESULTS.items()}


def restored(contents: Contents, function: Any) -> Model:
    """No member has a custom kernel, so there is no use for `function`."""
    dtype, n_labels = contents.setting("dtype", one_of(*FLOAT)), contents.setting("n_labels", count(1))
    schema = columns.restored(contents, n_labels)
    preparation: Any = schema.preparation
    require(preparation is not None, "it has no preparation")
    members = tuple(
        _member(Contents(own, contents.group(f"member.{i}.")), _widths(preparation), n_labels, dtype)
        for i, own in enumerate(contents.setting("members", list_of(mapping)))
    )
    require(members, "it has no member")
    tried = tuple(contents.setting("tried", list_of(text)))
    return Model(
        _members=members,
        _stack=_stack(contents, len(members), n_labels, dtype),
        _rule=_rule(contents, n_labels, dtype),
        _estimate=np.array(contents.setting("estimate", number())),
        _results={
            n: contents.array(f"results.{n}", t, len(tried), finite=False) for n, t in _RESULTS.items()
        },
        _tried=tried,
        _schema=schema,
        _metric=contents.setting("metric", one_of(*METRICS)),
        _hierarchy=_hierarchy(contents, n_labels),
        **expansion.cuts_restored(contents),
    )


def _hierarchy(contents: Contents, n_labels: int) -> Hierarchy:
    if (pairs := contents.optional("hierarchy", INDEX, None, 2)) is None:
        return Hierarchy()
    require(((pairs >= 0) & (pairs < n_labels)).all(), "hierarchy is out of range")
    children: set[int] = set()
    for child, parent in pairs.tolist():
        children.add(child)
        require(parent not in children, "hierarchy has a parent before its child")
    return Hierarchy(tuple(map(tuple, pairs.tolist())))


def _widths(preparation: Preparation) -> dict[Key, int]:
    return {(part.kind, part.column): part.span.stop - part.span.start for part in preparation._parts}


def _member_written(member: Member, keys: list[Key], dtype: str) -> tuple[dict[str, Any], Arrays]:
    recipe, view, scorer = member.recipe, member.view, member.scorer
    choices = {name: getattr(recipe, name) for name in _RECIPE}
    settings = {
        "recipe": choices | {"sources": list(recipe.sources), "weights": dict(recipe.weights)},
        "parts": [keys.index(key) for key in view.keys],
        "sparse": view.is_sparse,
        "unit_rows": view.unit_rows,
    }
    arrays = cast({"view.quantiles": view.quantiles, "view.scales": view.scales}, np.float64)
    arrays |= cast({"view.columns": view.columns})
    if isinstance(scorer, Linear):
        data, indices, starts = scorer.weights
        arrays |= cast({"weights.data": data, "bias": scorer.bias}, dtype)
        return settings, arrays | cast({"weights.indices": indices, "weights.indptr": starts})
    more, others = expansion.written(scorer)
    return settings | more, arrays | others


def _member(contents: Contents, widths: dict[Key, int], n_labels: int, dtype: str) -> Member:
    recipe, view = _recipe(Contents(contents.setting("recipe", mapping), {})), _view(contents, widths)
    require(set(recipe.sources) <= {kind for kind, _ in widths}, "a member needs what is not prepared")
    scorer: Any
    if recipe.learner == "linear":
        indices, starts = expansion.sparse_indices(contents, "weights", len(view.columns), n_labels)
        weights = contents.array("weights.data", dtype, len(indices)), indices, starts
        scorer = Linear(weights, contents.array("bias", dtype, n_labels))
    else:
        scorer = expansion.restored(contents, len(view.columns), n_labels)
        require(type(scorer.kernel) in (RBF, Exponential), "a member has a kernel that fit does not use")
        require(scorer.frame.dtype == dtype, "a member has another dtype")
    contents.finish()
    return Member(recipe, view, scorer)


def _recipe(contents: Contents) -> Recipe:
    choices = {name: contents.setting(name, is_valid) for name, is_valid in _RECIPE.items()}
    contents.finish()
    choices["sources"], choices["weights"] = tuple(choices["sources"]), tuple(choices["weights"].items())
    return Recipe(**choices)


def _view(contents: Contents, widths: dict[Key, int]) -> View:
    parts = contents.setting("parts", list_of(one_of(*range(len(widths)))))
    keys = tuple(list(widths)[part] for part in parts)
    used = contents.array("view.columns", INDEX, None)
    require(
        len(used) and expansion.rises(used, sum(map(widths.__getitem__, keys))), "view.columns is not valid"
    )
    quantiles = contents.optional("view.quantiles", "float64", None, widths[NUMBERS])
    require(
        quantiles is None or (len(quantiles) > 1 and (np.diff(quantiles, axis=0) >= 0).all()),
        "view.quantiles does not rise",
    )
    is_sparse, unit_rows = contents.setting("sparse", flag), contents.setting("unit_rows", flag)
    return View(
        keys, is_sparse, unit_rows, quantiles, used, contents.array("view.scales", "float64", len(used))
    )


def _stack(contents: Contents, n_members: int, n_labels: int, dtype: str) -> Stack:
    centres, spreads = (
        contents.array(f"blend.{n}", dtype, n_members, n_labels) for n in ("centres", "spreads")
    )
    require((spreads > 0).all(), "blend.spreads is not positive")
    odds = contents.array("blend.odds", dtype, n_labels)
    informants = contents.array("context.informants", INDEX, None)
    require(expansion.rises(informants, n_labels), "context.informants is out of order or range")
    weights = contents.array("blend.weights", dtype, INPUTS_PER_MEMBER * n_members + 2, n_labels)
    return Stack(
        Blend(centres, spreads, odds, weights),
        informants,
        contents.array("context.means", dtype, len(informants)),
        contents.array("context.links", dtype, len(informants), n_labels),
        contents.array("context.weights", dtype, CONTEXT_INPUTS, n_labels),
    )


def _rule(contents: Contents, n_labels: int, dtype: str) -> Rule:
    rule = Rule(contents.setting("rule", one_of(*METRICS)), contents.array("thresholds", dtype, n_labels))
    if rule.metric != "exact_match":
        return rule
    sets = contents.array("sets", "uint8", None, n_labels)
    require(len(sets) and sets.max() <= 1, "sets is not a matrix of 0 and 1")
    return replace(rule, sets=sets, bonuses=contents.array("bonuses", dtype, len(sets)))
