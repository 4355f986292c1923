"""How new rows differ from a model's training rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from jaxml.data.checks import require_concrete
from jaxml.data.table import Table
from jaxml.errors import InputError, several
from jaxml.features import summary
from jaxml.features.summary import Summary
from jaxml.model import prediction
from jaxml.model.auto import RATED_LABELS, AutoModel
from jaxml.model.model import Model, as_model
from jaxml.model.scorer import SearchingScorer
from jaxml.model.scores import Scores
from jaxml.runtime.warning import muted

# A difference is listed if it moves this share of the rows, and more than chance would at this level.
_SHIFTED, _UNKNOWN, _TAG_RATE, _LEVEL = 0.1, 0.05, 0.02, 0.01
# A tag's rate must also change by this factor.
_TAG_FACTOR = 1.25
_EXAMPLES, _LARGEST_SHARES = 5, 20


class NoSummary(InputError):
    """Raised for a model that has no summary of its training rows."""


class Drift(NamedTuple):
    kind: str
    name: str
    change: float
    detail: str


def drift(model: Any, X: Any) -> pd.DataFrame:
    """Return what differs between these rows and the model's training rows, the largest change first.

    It needs no labels. Only differences that are both large and beyond chance are listed, so an empty result
    means that none was found. Past 10,000 rows, a sample is compared.

    Parameters
    ----------
    model : a model of `jaxml.fit`, of `jaxml train`, or with a `Preparation` attached
    X : rows, as `jaxml.predict` takes them

    Returns
    -------
    DataFrame
        `kind` is "shifted", "missing values", "new categories", "unknown words" or "tag rate", and `name` is
        the column or the tag. `change` is the share of the rows, or of the words, that differ, from 0 to 1.
        `detail` gives the figures in words. Only a model of `fit` has tag rates.

    Examples
    --------
    >>> review.drift(model, datasets.read("new.csv", like=model))
    """
    require_concrete(model=model, X=X)
    model = as_model(model, "drift")
    if model._features is None or (before := model._features.summary) is None:
        raise NoSummary(
            "This model has no summary of its training rows to compare with. It was saved by an earlier "
            "release, or trained on a plain matrix. Train it again with jaxml.fit or jaxml train."
        )
    with muted():  # the result says what these warnings would
        table = model._table(X, np.dtype(np.float64))
        table = table.take(summary.sampled(len(table)))
        if not len(table):
            raise InputError("X has no rows. Pass at least one.")
        found = [*_measures(before, table), *_values(before, model, table), *_tags(model, table)]
    found.sort(key=lambda one: -one.change)
    return pd.DataFrame(found, columns=list(Drift._fields)).astype({"change": float})


def _by_chance(rows: float, other_rows: float, tests: int) -> float:
    """Return the difference in a share that chance hardly reaches in so many tests: Kolmogorov's bound."""
    return math.sqrt(math.log(2 * tests / _LEVEL) / 2 * (1 / max(rows, 1) + 1 / max(other_rows, 1)))


def _measures(before: Summary, table: Table) -> Iterator[Drift]:
    count, parts = len(before.edges), (before.edges, before.below, before.missing)
    for (name, values), edges, below, missing in zip(summary.measures(table), *parts, strict=True):
        known = values[~np.isnan(values)]
        now = 1 - len(known) / len(values)
        if abs(now - missing) > max(_SHIFTED, _by_chance(len(values), before.rows, count)):
            yield Drift(
                "missing values",
                name,
                abs(now - missing),
                f"{now:.0%} are missing, and {missing:.0%} in training",
            )
        gaps = summary.shares_below(known, edges) - below
        side, at = np.unravel_index(np.abs(gaps).argmax(), gaps.shape)
        if len(known) and abs(gaps[side, at]) > max(
            _SHIFTED, _by_chance(len(known), before.rows * (1 - missing), count)
        ):
            shares = (
                f"{below[side, at] + gaps[side, at]:.0%} are {'at most' if side else 'below'} {edges[at]:.6g}"
            )
            yield Drift(
                "shifted", name, abs(gaps[side, at]), f"{shares}, and {below[side, at]:.0%} in training"
            )


def _values(before: Summary, model: Any, table: Table) -> Iterator[Drift]:
    found = summary.counted_values(table, model._schema, model._features.blocks)
    columns = {column.name: column for column in model._schema.non_numeric}
    for now, shares, expected in zip(
        found, np.split(before.shares, before.ends)[:-1], before.unknown, strict=True
    ):
        rows = sum(cell is not None for cell in table.non_numeric[now.column].tolist())
        chance = _by_chance(rows, before.rows, len(found))
        # Values that training all but ruled out need few rows to be beyond chance.
        spread = chance * 2 * math.sqrt(max(now.unknown_share * (1 - expected), 0))
        if now.unknown_share - expected > max(_UNKNOWN, min(chance, spread)):
            examples = several(value for value, _ in now.unknown.most_common(_EXAMPLES))
            detail = f"{now.unknown_share:.0%} are new, where {expected:.0%} were to be expected: {examples}"
            kind = "unknown words" if now.noun == "words" else "new categories"
            yield Drift(kind, now.column, now.unknown_share - expected, detail)
        gaps = now.shares / max(1 - now.unknown_share, 1e-9) - shares / max(1 - expected, shares.sum(), 1e-9)
        known_rows = rows * (1 - now.unknown_share)
        if known_rows >= 1 and (moved := _moved(gaps, shares, known_rows, before.rows)) > _SHIFTED:
            detail = "the commonest words have other frequencies"
            if now.noun != "words":
                j = int(np.abs(gaps).argmax())
                category = several([columns[now.column].categories[j]])
                detail = f"{now.shares[j]:.0%} are {category}, and {shares[j]:.0%} in training"
            yield Drift("shifted", now.column, moved * (1 - now.unknown_share), detail)


def _moved(gaps: np.ndarray, shares: np.ndarray, rows: float, other_rows: float) -> float:
    """Return the largest share that moved beyond chance: among the commonest values, or to a few of any."""
    commonest = gaps[np.argsort(-shares, kind="stable")[:_LARGEST_SHARES]]
    moves = [((np.abs(commonest).sum() + abs(commonest.sum())) / 2, 2 ** len(commonest))]
    gains = np.cumsum(-np.sort(-gaps)[:_LARGEST_SHARES])
    moves += [(gain, math.comb(len(gaps), count)) for count, gain in enumerate(gains, 1)]
    return max((moved for moved, tests in moves if moved > _by_chance(rows, other_rows, tests)), default=0)


def _tags(model: Model, table: Table) -> Iterator[Drift]:
    """A tag's rate is its mean probability, which does not depend on the threshold."""
    if not isinstance(model, AutoModel) or model._tag_rates is None:
        return
    if isinstance(model._scorer, SearchingScorer):
        best = Scores(*prediction.top_labels(model, table, k=RATED_LABELS)[::-1])
        rates = best.as_sparse(expit(best.values), model.n_labels).mean(axis=0)
    else:
        rates = prediction.predict_proba(model, table).mean(axis=0, dtype=np.float64)
    before = np.asarray(model._tag_rates)
    low, high = np.minimum(rates, before), np.maximum(rates, before)
    chance = _by_chance(len(table), model._tag_rows, model.n_labels) * 2 * np.sqrt(high * (1 - low))
    for j in np.flatnonzero((high - low > np.maximum(_TAG_RATE, chance)) & (high > _TAG_FACTOR * low)):
        detail = f"expected on {rates[j]:.1%} of the rows, and {before[j]:.1%} in training"
        yield Drift("tag rate", model._names[j], high[j] - low[j], detail)
