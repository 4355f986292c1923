"""Which columns of a table are labels, ids and features."""

from __future__ import annotations

import collections
import fnmatch
from collections.abc import Sequence

from jaxml.data.cells import tidy
from jaxml.data.schema import Schema
from jaxml.errors import counted, quoted, several
from jaxml.io.limits import MAX_COLUMNS
from jaxml.io.options import COLUMN_OPTIONS, Options
from jaxml.io.parsed import Found
from jaxml.io.wording import option, refusal

_KIND_OF_OPTION = {"ids": "id", "numeric": "number", "categorical": "category", "text": "text"}


def made_up_name(position: int) -> str:
    return f"column {position + 1}"


def expected_names(options: Options, like: Schema | None) -> set[str]:
    """In lower case, the names and patterns that the caller or the training file gives to columns."""
    wanted = [*(options.labels if isinstance(options.labels, tuple) else ()), options.tags or ""]
    names = {part.strip() for item in wanted for part in item.split(",")} - {""}
    return {name.casefold() for name in names.union(like.header if like and like.named else ())}


def assign(found: Found, header: Sequence[str], options: Options, like: Schema | None) -> None:
    """Records the table's header, its label columns, its features and the kinds that are known."""
    found.header = _checked(header, found.file)
    if like and like.header:
        _adopt_names(found, like)
    found.label_columns = _label_columns(found, options, like)
    found.has_tag_column = options.tags is not None or bool(like and like.has_tag_column)
    found.has_tag_column &= len(found.label_columns) == 1
    chosen = {name: matching(found, getattr(options, name), name) for name in COLUMN_OPTIONS}
    for name, kind in _KIND_OF_OPTION.items():
        found.kinds.update(dict.fromkeys(chosen[name], kind))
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


def _checked(header: Sequence[str], file: str) -> tuple[str, ...]:
    if len(header) > MAX_COLUMNS:
        raise refusal(file, f"has more than {MAX_COLUMNS:,} columns. Store it as LIBSVM text.")
    if repeated := [name for name, count in collections.Counter(header).items() if count > 1]:
        raise refusal(file, f"has more than one column named {several(repeated)}. Give each its own name.")
    return tuple(header)


def _adopt_names(found: Found, like: Schema) -> None:
    """Gives columns the training file's names: by position if either file has none, else despite case."""
    if found.named and like.named:
        present, trained = set(found.header), set(like.header)
        absent = {_loose(name): name for name in like.header if name not in present}
        found.header = tuple(n if n in trained else absent.pop(_loose(n), n) for n in found.header)
        return
    labels = set(like.label_columns)
    unlabelled = tuple(name for name in like.header if name not in labels)
    for names in (like.header, unlabelled, like.columns or ()):
        if len(names) == len(found.header):
            found.header = names
            return
    raise refusal(
        found.file,
        f"has {counted(len(found.header), 'column')}, but the training file had {len(like.header)}, or "
        f"{len(unlabelled)} without labels. With no names to match them by, the columns must be the same.",
    )


def _loose(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _label_columns(found: Found, options: Options, like: Schema | None) -> tuple[str, ...]:
    labels, header = options.labels, found.header
    if options.tags is not None:
        columns = matching(found, (options.tags,), "tags")
        if len(columns) > 1:
            raise refusal(found.file, f"{option('tags')} matches {several(columns)}. Name one column.")
        return columns
    if isinstance(labels, tuple):
        return matching(found, labels, "labels")
    if labels:
        if abs(labels) >= len(header):
            raise refusal(
                found.file,
                f"has {counted(len(header), 'column')}, so {counted(abs(labels), 'label')} would leave "
                f"no features. Check {option('labels')} and {option('delimiter')}.",
            )
        return header[:labels] if labels > 0 else header[labels:]
    if like:
        trained = set(like.label_columns or (like.label_names if found.named else ()))
        return tuple(name for name in header if name in trained)
    if labels is False:
        return ()
    raise refusal(
        found.file,
        f"does not say which of its {counted(len(header), 'column')} are labels"
        + (f" (it ends with {several(header[-3:])})" if found.named else "")
        + f". Pass a column of tags as {option('labels', 'tags')}, a pattern as "
        f"{option('labels', 'Class*')}, {option('labels', 6)} for the first 6 columns, "
        f"{option('labels', -6)} for the last 6, or {option('labels', False)}.",
    )


def matching(found: Found, wanted: Sequence[str], name: str) -> tuple[str, ...]:
    """The columns meant by names, patterns, comma-separated lists or positions from 1."""
    present = set(found.header) if wanted else set()
    columns: list[str] = []
    for item in map(tidy, wanted):
        for part in [item] if item in present else map(tidy, item.split(",")):
            matches = [part] if part in present else _loose_matches(found.header, part)
            if not matches:
                known = f"The columns are {several(found.header)}."
                unnamed = f"The file seems to have no header: pass {option('header', True)} or a position."
                cause = f"no column matches {option(name, part)}. {known if found.named else unnamed}"
                raise refusal(found.file, cause)
            if len(matches) > 1 and not set(part) & set("*?["):
                raise refusal(found.file, f"{quoted(part)} could mean {several(matches)}. Spell it exactly.")
            columns += matches
    return tuple(dict.fromkeys(columns))


def _loose_matches(header: Sequence[str], wanted: str) -> list[str]:
    if wanted.isdecimal() and len(wanted) < 10:
        return list(header[int(wanted) - 1 : int(wanted)])
    loose = _loose(wanted)
    return [name for name in header if fnmatch.fnmatchcase(name, wanted)] or [
        name for name in header if _loose(name) == loose or fnmatch.fnmatchcase(_loose(name), loose)
    ]
