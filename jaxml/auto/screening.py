"""Columns that would flatter the estimate: ids, counters, and those that give the labels away."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.auto import transforms
from jaxml.data.cells import as_text
from jaxml.data.labels import Labels
from jaxml.data.schema import Schema
from jaxml.data.table import Table
from jaxml.errors import Message, Option, listing, quoted
from jaxml.io.inference import PLAIN_ID_NAME
from jaxml.runtime.arrays import dense
from jaxml.runtime.warning import warn

_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid|guid|key|no|nr|nbr|number|index|row)\W*$|[a-z](Id|ID)$|^(?i:id)[\W_]"
)
_WORD = re.compile(r"[^\W_]+")
# Fewer rows show nothing for certain, and more than the second add nothing.
_FEWEST_ROWS, _ROWS = 20, 5000
# Whole numbers are assigned, not measured, if chance would repeat this many and a tenth of that repeat.
_CHANCE_REPEATS = 6
# A column restates the labels, or gives them away, if it does so in this share of the rows.
_NEARLY_ALL = 0.97
# A label with fewer rows of either class than this may match a column by chance.
_FEWEST_OF_CLASS = 10
# A column gives a label away if the classes' means are this many of their deviations apart.
# A threshold on a measurement puts them at most 3.5 apart.
_APART = 5.0


def screened(table: Table, labels: Labels) -> Table:
    """Return the table without such columns, unless the user declared them or no other is left."""
    rows = np.flatnonzero(labels.labelled)
    rows = rows[:: 1 + len(rows) // _ROWS]
    some, known = table.take(rows), replace(labels.take(rows), names=table.schema.label_names)
    reasons = dict.fromkeys(_empty(table), "empty")
    if len(rows) >= _FEWEST_ROWS:
        reasons |= dict(_ids(table))
        reasons |= dict.fromkeys(_restating(some, known), "it restates the labels")
    reasons = {name: reason for name, reason in reasons.items() if name not in table.schema.declared}
    if len(reasons) == table.schema.n_features:
        reasons = {}
    if len(rows) >= _FEWEST_ROWS and table.schema.n_features - len(reasons) > 1:
        for name in dict.fromkeys(_giving_away(some, _judged(known))):
            if name not in (*reasons, *table.schema.declared):
                warn(
                    Message(
                        f"The column {quoted(name)} predicts labels almost perfectly by itself. If it is "
                        "filled in only once they are known, the estimate is too high: leave it out with ",
                        Option("ignore"),
                        ".",
                    )
                )
    table = table.without(reasons) if reasons else table
    _name_left_out(table.schema)
    return table


def _name_left_out(schema: Schema) -> None:
    if left_out := [(name, why) for name, why in schema.left_out if not PLAIN_ID_NAME.fullmatch(name)]:
        columns = listing([f"{quoted(name)} ({reason})" for name, reason in left_out])
        warn(
            Message(
                f"Nothing is learnt from {columns}. To learn from such a column, name its type with ",
                Option("numeric"),
                ", ",
                Option("categorical"),
                " or ",
                Option("text"),
                ".",
            )
        )


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def numeric_columns(table: Table) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the numeric columns by name. Of counts, as of words, only those that nearly every row fills."""
    X, names = table.numbers, table.schema.number_names
    chosen = transforms.measurements(X) if transforms.is_bag(X) else np.arange(X.shape[1])
    return zip((names[j] for j in chosen), dense(X[:, chosen]).T, strict=True)


def numbered(cells: np.ndarray) -> np.ndarray:
    """Return a number for each cell, which equal cells share. A missing value gets -1."""
    if cells.dtype.kind == "f":
        return np.where(np.isnan(cells), -1, np.unique(cells, return_inverse=True)[1])
    seen: dict[Any, int] = {None: -1}
    return np.array([seen.setdefault(cell, len(seen) - 1) for cell in cells.tolist()], np.intp)


def _empty(table: Table) -> Iterator[str]:
    """Yield the columns with no value. Left in, they would refuse whatever a later file fills them with."""
    if isinstance(table.numbers, np.ndarray):
        return itertools.compress(table.schema.number_names, np.isnan(table.numbers).min(axis=0))
    return iter(())


def _ids(table: Table) -> Iterator[tuple[str, str]]:
    for name, column in numeric_columns(table):
        values = column[~np.isnan(column)].astype(np.float64)
        if 2 * len(values) < len(column) or (values % 1).any():
            continue
        repeats = len(values) - len(np.unique(values))
        by_chance = len(values) ** 2 / (2 * np.ptp(values) + 2)
        if repeats <= (1 - _NEARLY_ALL) * len(values):
            if is_id_name(name):
                yield name, "an id"
            elif by_chance >= _CHANCE_REPEATS and 10 * repeats <= by_chance:
                yield name, "a counter"


def _restating(table: Table, labels: Labels) -> Iterator[str]:
    """Yield the columns that spell each row's tags, as words or as a number, and the labels' own columns."""
    names, positive = table.schema.label_names, labels.positive
    tags = [_words([names[j] for j in row]) for row in np.split(positive.indices, positive.indptr[1:-1])]
    tagged = [i for i, own in enumerate(tags) if own]
    for name, cells in _plain_columns(table).items():
        spelt = (_words(cells[i]) == tags[i] for i in tagged)
        if len(tagged) >= _FEWEST_OF_CLASS and _nearly_all(spelt, len(tagged)):
            yield name
    # One switch may well decide one label. It is a copy if it has that name, or if most labels have one.
    twins, names = dict(_twins(table, judged := _judged(labels))), judged.names or ()
    are_copies = len(set(twins.values())) > max(1, judged.n_labels / 2)
    yield from (name for name, j in twins.items() if are_copies or _words(names[j]) <= _words(name))


def _plain_columns(table: Table) -> dict[str, np.ndarray]:
    others = (column.name for column in table.schema.non_numeric if column.kind not in ("date", "vector"))
    return dict(numeric_columns(table)) | {name: table.non_numeric[name] for name in others}


def _judged(labels: Labels) -> Labels:
    counts = replace(labels, weights=np.ones(len(labels))).class_weights()
    return labels.select(np.flatnonzero(counts.min(axis=0) >= _FEWEST_OF_CLASS))


def _twins(table: Table, labels: Labels) -> Iterator[tuple[str, int]]:
    """Yield each column of two values that marks exactly one label's rows, with that label."""
    signs = labels.signs
    known = np.count_nonzero(signs, axis=0)
    for name, cells in _plain_columns(table).items():
        if (own := numbered(cells)).max() <= 1 and len(values := np.unique(own)) == 2:
            for j in np.flatnonzero(np.abs(np.where(own == values[0], 1.0, -1.0) @ signs) == known)[:1]:
                yield name, int(j)


def _words(cell: Any) -> set[str]:
    return set(_WORD.findall(as_text(cell).casefold()))


def _nearly_all(answers: Iterator[bool], count: int) -> bool:
    wrong = 0
    return all((wrong := wrong + (not right)) <= (1 - _NEARLY_ALL) * count for right in answers)


def _giving_away(table: Table, labels: Labels) -> Iterator[str]:
    """Yield the columns that set one label's rows far apart, and the categories that decide all labels."""
    yield from dict(_twins(table, labels))
    signs = labels.signs
    classes = [(signs > 0).astype(np.float64), (signs < 0).astype(np.float64)]
    for name, column in numeric_columns(table):
        known = ~np.isnan(column)
        powers = (
            np.where(known, column - column[known.argmax()], 0).astype(np.float64) ** np.arange(3)[:, None]
        )
        counts, sums, squares = np.stack([(powers * known) @ rows for rows in classes], axis=1)
        means = sums / np.maximum(counts, 1)
        variances = np.maximum(squares / np.maximum(counts, 1) - means**2, 1e-9 * means**2)
        apart = (means[0] - means[1]) ** 2 > _APART**2 * variances.max(axis=0)
        if (apart & (counts.min(axis=0) >= _FEWEST_OF_CLASS)).any():
            yield name
    for one in table.schema.non_numeric:
        if one.kind != "category":
            continue
        if _FEWEST_OF_CLASS * (own := numbered(table.non_numeric[one.name]) + 1).max() <= len(own):
            by_value = sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own)))))
            yes, no = (by_value @ rows for rows in classes)
            wrong, guessing = np.minimum(yes, no).sum(), np.minimum(yes.sum(axis=0), no.sum(axis=0)).sum()
            if wrong < 3 * (1 - _NEARLY_ALL) * guessing:
                yield one.name
