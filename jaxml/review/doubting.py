"""The training labels that held-out probabilities contradict."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from jaxml.auto import inputs
from jaxml.data.checks import as_count, require_concrete
from jaxml.datasets import Dataset
from jaxml.errors import InputError, counted
from jaxml.model.auto import AutoModel
from jaxml.model.ridge import RidgeModel
from jaxml.model.scorer import SearchingScorer
from jaxml.runtime.warning import warn

# With fewer rows than this in a class, held-out scores doubt every one of them.
_LEAST_ROWS = 5
# A cell is no doubt unless the value that it was not given has at least this probability.
_LEAST_DOUBT = 0.1
# Among at least this many likely cells, Y should keep this share of the held-out precision.
_LEAST_GIVEN, _LEAST_AGREEMENT = 30, 0.7


class _Held(NamedTuple):
    chances: np.ndarray  # (held rows, labels)
    rows: np.ndarray  # their positions
    keys: np.ndarray  # a number for each, which equal rows share
    total: int  # of all training rows


def doubts(model: Any, Y: Any, *, limit: int = 2000) -> pd.DataFrame:
    """List the likeliest mistakes among a model's training labels.

    Parameters
    ----------
    model : the result of `jaxml.fit` or `ridge.train`
        Not a loaded one, since held-out probabilities are not saved.
    Y : the labels that it was trained on, or their Dataset
    limit : int
        The most cells to rank, and the most to add for equal rows.

    Returns
    -------
    DataFrame
        `row` is a position, `given` is 0 for a missing tag and 1 for a wrong one, and `probability` is the
        label's from a model that did not see the row. The two kinds take turns, each likeliest first.
        `differs_from` is an equal row with the other value, or -1. Such cells are listed even if unranked.

    Warns
    -----
    UserWarning
        Names the labels that are too rare to judge. So does the result's `attrs["too_rare"]`.

    Examples
    --------
    >>> review.doubts(jaxml.fit(X, Y), Y).head(20)
    """
    require_concrete(model=model)
    model = model._model if isinstance(model, RidgeModel) else model
    limit, held = as_count(limit, "limit", at_least=1), _held(model)
    signs = _signs(model, Y, held.total)
    rare = np.minimum((signs > 0).sum(axis=0), (signs < 0).sum(axis=0)) < _LEAST_ROWS
    if rare.any():
        warn(
            f"Too rare to judge, with under {_LEAST_ROWS} rows that have it or that lack it: "
            f"{model._schema.describe_labels(np.flatnonzero(rare))}."
        )
    signs, names = signs[held.rows], np.array(model._names, object)
    _check_agreement(model, signs, held.chances)
    doubt = np.where(signs > 0, 1 - held.chances, held.chances).ravel()
    kinds = signs < 0, (signs > 0) & (held.chances < 0.5)
    ranked = _interleaved([np.flatnonzero(kind & ~rare) for kind in kinds], doubt)[:limit]
    conflicts = _conflicts(signs, held)
    contested = conflicts.index.to_numpy()[doubt[conflicts.index] >= 0.5]
    cells = np.r_[ranked, _likeliest(np.setdiff1d(contested, ranked), doubt)[:limit]]
    rows, labels = np.divmod(cells, len(names))
    table = pd.DataFrame(
        {
            "row": held.rows[rows],
            "label": names[labels],
            "given": (signs[rows, labels] > 0).astype(np.int64),
            "probability": held.chances[rows, labels].astype(np.float64),
            "differs_from": conflicts.reindex(cells, fill_value=-1).to_numpy(np.int64),
        }
    )
    table.attrs["too_rare"] = names[rare].tolist()
    return table


def refuse_trees(model: Any) -> None:
    if isinstance(model._scorer, SearchingScorer):
        raise InputError(
            "A model of label trees holds out too few rows to judge the tags. Fit and review at most "
            "1,024 labels at a time."
        )


def _held(model: Any) -> _Held:
    if not isinstance(model, AutoModel | RidgeModel):
        raise InputError("This model has no held-out probabilities. Pass one from jaxml.fit or ridge.train.")
    refuse_trees(model)
    if model._held_out is None:
        raise InputError(
            "Held-out probabilities are not saved. Refit with jaxml.fit(X, Y, like=model), or with "
            "ridge.train, and pass the result."
        )
    if isinstance(model, AutoModel):
        return _Held(
            model._held_out, np.arange(len(model._duplicates)), model._duplicates, len(model._duplicates)
        )
    rows, state = model._held_out_rows, model._update
    chances = model._rule.probabilities(model._held_out)
    if state is None:  # a precomputed kernel, or a fit under jit
        return _Held(chances, rows, rows, len(rows) if model._scorer.centring.width else model.n_features)
    key, position, counts = (np.asarray(state[name]) for name in ("key", "position", "counts"))
    keys = pd.Series(key, position).loc[rows].to_numpy()
    if len(rows) < (count := int(counts[0])):
        warn(f"The model held out only {len(rows):,} of {count:,} rows. jaxml.fit judges them all.")
    return _Held(chances, rows, keys, count)


def _signs(model: Any, Y: Any, count: int) -> np.ndarray:
    """In the model's order of labels, and with the parents that its hierarchy implies."""
    if isinstance(Y, Dataset):
        Y = pd.DataFrame(Y.Y, columns=list(Y.label_names))
    signs = inputs.signs_with_parents(model, Y)
    if signs.shape != (count, model.n_labels):
        raise InputError(
            f"Y has {counted(len(signs), 'row')} and {counted(signs.shape[1], 'label')}, unlike the model's "
            "training labels. Pass the very Y that it was trained on."
        )
    return signs


def _check_agreement(model: Any, signs: np.ndarray, chances: np.ndarray) -> None:
    """Y may have had corrections. But rows in another order agree with the model far less than they did."""
    threshold, precision, _ = max(
        np.asarray(model._rule.curve).T, key=lambda point: point[1] * point[2], default=(0, 0, 0)
    )
    given = signs[(chances >= expit(threshold)) & (signs != 0)]
    if len(given) >= _LEAST_GIVEN and np.mean(given > 0) < _LEAST_AGREEMENT * precision:
        warn(
            "Y fits the model far worse than its training labels did. Pass those, in the same order of rows."
        )


def _likeliest(cells: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    cells = cells[doubt[cells] >= _LEAST_DOUBT]
    return cells[np.argsort(-doubt[cells], kind="stable")]


def _interleaved(kinds: list[np.ndarray], doubt: np.ndarray) -> np.ndarray:
    """One ranking for both kinds would fill up with the true positives of rare labels."""
    kinds = [_likeliest(cells, doubt) for cells in kinds]
    turns = np.concatenate([np.arange(len(cells)) for cells in kinds])
    return np.concatenate(kinds)[np.argsort(turns, kind="stable")]


def _conflicts(signs: np.ndarray, held: _Held) -> pd.Series:
    """By cell, the first equal row that has the other value there."""
    repeated = np.flatnonzero(pd.Series(held.keys).duplicated(keep=False))
    at, label = np.nonzero(signs[repeated] > 0)
    tagged = pd.DataFrame({"key": held.keys[repeated[at]], "label": label}).drop_duplicates()
    cells = tagged.merge(pd.DataFrame({"key": held.keys[repeated], "row": repeated}))
    cells["sign"] = signs[cells["row"], cells["label"]]
    cells = cells[cells["sign"] != 0].sort_values("row")
    first = cells.drop_duplicates(["key", "label", "sign"]).assign(sign=lambda table: -table["sign"])
    pairs = cells.merge(first, on=["key", "label", "sign"], suffixes=("", "_other"))
    return pd.Series(
        held.rows[pairs["row_other"]], (pairs["row"] * signs.shape[1] + pairs["label"]).to_numpy()
    )
