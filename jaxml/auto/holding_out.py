"""Which rows are held out together, so that held-out rows are as new to a model as later rows will be."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from jaxml.auto import duplicates, inputs, runs, screening
from jaxml.auto.blocks import BlockStore
from jaxml.auto.task import FOLDS
from jaxml.data.labels import Labels
from jaxml.data.table import Table
from jaxml.errors import Message, Option, quoted
from jaxml.runtime.warning import warn
from jaxml.selection.expected import is_loss
from jaxml.selection.groups import merged

# So many duplicates of the average row are no accident.
_MANY_DUPLICATES = 10
_ENTITY_NAME = re.compile(
    r"(?i)(customer|client|user|patient|account|member|subject|person|author|host|session)s?$"
)
# A column of customers or the like has this many values or more, with at most this many rows for each.
_FEWEST_ENTITIES, _MOST_ROWS = 20, 200
# The other columns are compared with it in this many rows.
_COMPARED_ROWS = 20_000
# Two estimates that differ by more than this share are both reported.
_NOTABLE = 0.03


class Doubt(NamedTuple):
    """Later rows may be newer than held-out ones. The estimate is then made again, with these groups."""

    groups: np.ndarray
    column: str | None  # whose values they are, or None for sets of duplicates

    def settled(self, familiar: float, new: float, metric: str) -> float:
        """Return the worse of the two estimates, and give both in a warning if they differ."""
        worse = max(familiar, new) if is_loss(metric) else min(familiar, new)
        figures = f"{familiar:.3f} on those that it has seen, and {new:.3f} on new ones"
        if self.column is None:
            cause = f"The rows are duplicates of only {self.groups.max() + 1:,}, so the model expects more."
            warn(f"{cause} It should score {figures}. Its estimate is the worse figure.")
        elif abs(worse - familiar) > _NOTABLE * familiar:
            warn(
                Message(
                    f"Several rows share each value of {quoted(self.column)}. The model should score "
                    f"{figures}. Its estimate is the worse figure. To train for new ones, pass ",
                    Option("groups", self.column),
                    ".",
                )
            )
        return worse


class Grouping(NamedTuple):
    groups: np.ndarray  # a number from 0 for each row
    equal: np.ndarray  # one that only equal rows share
    doubt: Doubt | None = None


def grouping(store: BlockStore, labels: Labels, given: Any) -> Grouping:
    """`given` are the caller's groups, or None."""
    equal = duplicates.equal_rows(store)
    groups = inputs.merged_groups(equal, given, labels)
    sizes, rows = np.bincount(equal), np.arange(len(equal))
    if given is None and 2 * sizes[sizes > 1].sum() > len(rows):
        # Held out together, duplicates would teach the stacking to distrust what a model knows of each.
        if duplicates.are_coincidences(store, equal):
            warn(
                f"The {len(rows):,} rows are duplicates of only {len(sizes):,}, so the model and its "
                "estimate expect more."
            )
            return Grouping(rows, equal, _entities(store.table, rows, labels))
        if sizes.mean() >= _MANY_DUPLICATES:
            return Grouping(rows, equal, Doubt(equal, None))
    joined = merged(groups, duplicates.near_rows(store, equal))
    if _are_usable(joined, groups, labels):
        groups = joined
    if given is not None:
        return Grouping(groups, equal)
    if (doubt := _entities(store.table, groups, labels)) is not None:
        return Grouping(groups, equal, doubt)
    in_runs = runs.of(store, labels, groups)
    return Grouping(in_runs if _are_usable(in_runs, groups, labels) else groups, equal)


def _are_usable(larger: np.ndarray, groups: np.ndarray, labels: Labels) -> bool:
    """Return whether larger groups still make folds of about the same size."""
    sizes, before = (np.bincount(one[labels.labelled]) for one in (larger, groups))
    return bool(np.count_nonzero(sizes) >= FOLDS and sizes.max() <= max(sizes.sum() / FOLDS, before.max()))


def _entities(table: Table, groups: np.ndarray, labels: Labels) -> Doubt | None:
    """Find a column of customers or the like: by its name, or because two other columns are fixed by it."""
    numbers = dict(screening.numeric_columns(table))
    categories = [column.name for column in table.schema.non_numeric if column.kind == "category"]
    columns = numbers | {name: table.non_numeric[name] for name in categories}
    named = [
        name for name in (*table.ids, *columns) if screening.is_id_name(name) or _ENTITY_NAME.search(name)
    ]
    for name in dict.fromkeys([*named, *categories]):
        own = screening.numbered((columns | table.ids)[name])
        count = own.max() + 1
        if not max(_FEWEST_ENTITIES, len(own) / _MOST_ROWS) <= count <= 0.9 * (own >= 0).sum():
            continue
        if (
            name in named
            or _fixed_columns(own, [cells for other, cells in columns.items() if other != name]) >= 2
        ):
            joined = merged(groups, np.where(own < 0, count + np.arange(len(own)), own))
            if joined.max() < 0.9 * groups.max() and _are_usable(joined, groups, labels):
                return Doubt(joined, name)
    return None


def _fixed_columns(own: np.ndarray, columns: list[np.ndarray]) -> int:
    """Count the columns that vary, but nearly never between two rows with the same number in `own`."""
    rows = np.argsort(own, kind="stable")[-_COMPARED_ROWS:]
    same = (np.diff(own[rows]) == 0) & (own[rows[1:]] >= 0)
    changes = (np.diff(screening.numbered(cells[rows])) != 0 for cells in columns)
    return sum(changed[same].mean() < 0.02 < 0.3 < changed[~same].mean() for changed in changes)
