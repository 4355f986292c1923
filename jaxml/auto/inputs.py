"""The caller's rows as a Dataset, their labels, and their groups."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.auto.task import FOLDS
from jaxml.data.dataset import Dataset
from jaxml.data.labels import Labels, as_signs, is_tag_lists
from jaxml.data.names import column_names, in_training_order
from jaxml.data.schema import Schema
from jaxml.datasets import reader
from jaxml.errors import InputError, Message, Option, counted
from jaxml.model.auto import AutoModel
from jaxml.model.model import Model
from jaxml.runtime.warning import warn
from jaxml.selection.folds import as_groups
from jaxml.selection.groups import merged


def rows(X: Any, Y: Any, groups: Any, like: AutoModel | None, options: dict[str, Any]) -> tuple[Dataset, Any]:
    """Return the data, and a value for each row's group or None."""
    if isinstance(X, Dataset):
        if Y is not None or options:
            raise InputError("A Dataset has its labels and its kinds of column. Pass those to datasets.read.")
        return X, groups_of(X, groups)
    source, checked = reader._checked(X, **({"labels": Y} if Y is not None else {}), **options)
    checked = checked.with_groups(groups) if isinstance(groups, str) else checked
    data = reader.whole(source, checked, _without_parents(schema_for(like), like, Y), add_labels=True)
    for difference in data.differences:
        warn(difference)
    return data, groups_of(data, groups)


def schema_for(like: AutoModel | None) -> Schema | None:
    """Return the earlier columns and labels. Categories are found afresh."""
    if like is None:
        return None
    schema = like._schema
    return replace(schema, non_numeric=tuple(replace(column, categories=()) for column in schema.non_numeric))


def _without_parents(schema: Schema | None, like: AutoModel | None, Y: Any) -> Schema | None:
    """A matrix of labels lacks the parents that the hierarchy added, and will add again."""
    if schema is None or like is None or len(getattr(Y, "shape", ())) != 2:
        return schema
    names, given = schema.label_names, column_names(Y)
    kept, parents = len(names), set(like._rule.hierarchy.parents)
    while kept - 1 in parents and (kept > Y.shape[1] if given is None else names[kept - 1] not in given):
        kept -= 1
    return replace(schema, label_names=names[:kept])


def signs_with_parents(model: Model, Y: Any) -> np.ndarray:
    """Return Y in the model's order of labels, with all the parents that its hierarchy implies."""
    names, given, hierarchy = model.label_names or (), column_names(Y), model._rule.hierarchy
    if hierarchy and given is None and len(shape := np.shape(Y)) == 2:
        given = names[: shape[1]]
    if hierarchy and given is not None and not is_tag_lists(Y) and set(given) < set(names):
        import pandas as pd

        lacking = {names[j]: np.nan for j in hierarchy.parents if names[j] not in given}
        cells = np.asarray(Y.toarray() if sparse.issparse(Y) else Y)
        Y = pd.DataFrame(cells, columns=list(given)).assign(**lacking)
    return hierarchy.signs(as_signs(in_training_order(Y, model.label_names, "Y")))


def groups_of(data: Dataset, groups: Any) -> Any:
    if not isinstance(groups, str):
        return groups
    if groups not in data.ids:
        raise InputError(
            f"The groups' column {groups!r} is not among the ids. Read it with ", Option("ids"), "."
        )
    return data.ids[groups]


def merged_groups(equal: np.ndarray, groups: Any, labels: Labels) -> np.ndarray:
    """Number the sets of rows that are held out together: groups, joined by their equal rows."""
    together, cause = equal, "Rows with equal features count as one. Check the features, or pass more rows."
    if groups is not None:
        if np.asarray(groups).dtype.kind == "f" and np.isnan(groups).any():
            raise InputError(Option("groups"), " has missing values. Pass a number or a string for each row.")
        own = as_groups(groups, len(equal))
        together, cause = merged(equal, own), "Split the groups, or pass more rows."
        if np.bincount(together).max() > max(len(own) / 2, 2 * np.bincount(own).max()):
            cause = Message(
                f"Equal rows join the {own.max() + 1:,} groups into {together.max() + 1:,}. Remove the "
                "repeated rows, such as empty texts, or leave out ",
                Option("groups"),
                ".",
            )
            if together.max() + 1 >= FOLDS:
                warn(Message("Most rows have to be held out together, which weakens the model. ", cause))
    if (count := len(np.unique(together[labels.labelled]))) < FOLDS:
        what = "different row" if groups is None else "separate group"
        raise InputError(
            f"The labelled rows make only {counted(count, what)}, and at least {FOLDS} are needed to hold "
            "some out. ",
            cause,
        )
    return together
