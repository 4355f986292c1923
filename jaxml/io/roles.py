"""Which columns of a table are labels, ids and features."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence

from jaxml.data.cells import tidy
from jaxml.data.names import check_unique, loose_name, with_training_names
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Message, Option, counted, quoted, several
from jaxml.io.limits import MAX_COLUMNS
from jaxml.io.options import COLUMN_OPTIONS, Options
from jaxml.io.parsed import Found

_KIND_OF_OPTION = {
    "ids": "id",
    "numeric": "number",
    "categorical": "category",
    "text": "text",
    "dates": "date",
}


def expected_names(options: Options, like: Schema | None) -> set[str]:
    """Return the column names and patterns from the options or the training file, in lower case."""
    wanted = [*(options.labels if isinstance(options.labels, tuple) else ()), options.tags or ""]
    names = {part.strip() for item in wanted for part in item.split(",")} - {""}
    return {name.casefold() for name in names.union(like.header if like and like.named else ())}


def assign(found: Found, header: Sequence[str], options: Options, like: Schema | None) -> None:
    """Record the table's header, its label columns, its features and the kinds that are known."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"has more than {MAX_COLUMNS:,} columns. Store it as LIBSVM text.", file=found.file)
    found.header = check_unique(header, found.file)
    if like and like.header:
        _adopt_names(found, like)
    found.label_columns = _label_columns(found, options, like)
    found.has_tag_column = options.tags is not None or bool(like and like.has_tag_column)
    had_several = like is not None and len(like.label_columns) > 1
    found.has_tag_column &= len(found.label_columns) == 1 or options.tags is not None or had_several
    chosen = {name: matching(found, getattr(options, name), name) for name in COLUMN_OPTIONS}
    for name, kind in _KIND_OF_OPTION.items():
        found.kinds.update(dict.fromkeys(chosen[name], kind))
        found.declared.update(chosen[name])
    left_out = {*found.label_columns, *chosen["ignore"]}
    if like and like.header:
        features = like.columns or ()
        found.kinds.update(dict.fromkeys(like.id_columns, "id") | dict.fromkeys(features, "number"))
        found.kinds.update({column.name: column.kind for column in like.non_numeric})
        left_out |= set(like.header) - found.kinds.keys()
        # A column that the model does not use must not be able to fail.
        found.kinds.update({name: "words" for name in found.header if name not in found.kinds})
    found.columns = tuple(name for name in found.header if name not in left_out)
    if options.labels is False:
        found.label_columns, found.has_tag_column = (), False


def _adopt_names(found: Found, like: Schema) -> None:
    """Give columns the training file's names: by position if either file has none, else ignoring case."""
    if found.named and like.named:
        found.header = with_training_names(found.header, like.header)
        return
    labels = set(like.label_columns)
    unlabelled = tuple(name for name in like.header if name not in labels)
    dropped = dict(like.left_out).keys() - like.id_columns
    shorter = (tuple(name for name in names if name not in dropped) for names in (like.header, unlabelled))
    for names in (like.header, unlabelled, like.columns or (), *shorter):
        if len(names) == len(found.header):
            found.header = names
            return
    remedy = "With no names to match them by, the columns must be the same."
    if like.named:
        remedy = f"Give it a header that names {several(like.columns or ())}."
    raise InputError(
        f"has {counted(len(found.header), 'column')}, but the training file had {len(like.header)}, or "
        f"{len(unlabelled)} without labels. {remedy}",
        file=found.file,
    )


def _label_columns(found: Found, options: Options, like: Schema | None) -> tuple[str, ...]:
    labels, header = options.labels, found.header
    if options.tags is not None:
        return matching(found, (options.tags,), "tags")
    if isinstance(labels, tuple):
        return matching(found, labels, "labels")
    if labels:
        if abs(labels) >= len(header):
            raise InputError(
                f"has {counted(len(header), 'column')}, so {counted(abs(labels), 'label')} would leave no "
                "features. Check ",
                Option("labels"),
                " and ",
                Option("delimiter"),
                ".",
                file=found.file,
            )
        return header[:labels] if labels > 0 else header[labels:]
    if like:
        trained = set(like.label_columns or (like.label_names if found.named else ()))
        return tuple(name for name in header if name in trained)
    if labels is False:
        return ()
    raise InputError(
        f"does not say which of its {counted(len(header), 'column')} are labels",
        f" (it ends with {several(header[-3:])})" if found.named else "",
        Message(". Pass a column of tags as ", Option("labels", "tags")),
        Message(", a pattern as ", Option("labels", "Class*"), ", "),
        Message(Option("labels", 6), " for the first 6 columns, "),
        Message(Option("labels", -6), " for the last 6, or ", Option("labels", False), "."),
        file=found.file,
    )


def matching(found: Found, wanted: Sequence[str], name: str) -> tuple[str, ...]:
    """Return the columns meant by names, patterns, comma-separated lists or positions from 1."""
    present = set(found.header) if wanted else set()
    columns: list[str] = []
    for item in map(tidy, wanted):
        for part in [item] if item in present else map(tidy, item.split(",")):
            matches = [part] if part in present else _loose_matches(found.header, part)
            if not matches:
                known = f"The columns are {several(found.header)}."
                unnamed = Message(
                    "The file seems to have no header: pass ", Option("header", True), " or a position."
                )
                cause = Message(
                    "no column matches ", Option(name, part), ". ", known if found.named else unnamed
                )
                raise InputError(cause, file=found.file)
            if len(matches) > 1 and not set(part) & set("*?["):
                raise InputError(
                    f"{quoted(part)} could mean {several(matches)}. Spell it exactly.", file=found.file
                )
            columns += matches
    return tuple(dict.fromkeys(columns))


def _loose_matches(header: Sequence[str], wanted: str) -> list[str]:
    if wanted.isdecimal() and len(wanted) < 10:
        return list(header[int(wanted) - 1 : int(wanted)])
    loose = loose_name(wanted)
    return [name for name in header if fnmatch.fnmatchcase(name, wanted)] or [
        name for name in header if loose_name(name) == loose or fnmatch.fnmatchcase(loose_name(name), loose)
    ]
