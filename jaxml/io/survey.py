"""Infers a file's schema from its rows: ids, categories and text, the index base, the labels."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from jaxml.data import cells
from jaxml.data.schema import Column, Schema, positions
from jaxml.errors import InputError, Message, Option, quoted, several
from jaxml.io.inference import ID_NAME, Evidence
from jaxml.io.limits import MAX_LABELS
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.tagging import TagSurvey

# A spreadsheet may give such a column's dates as serial numbers.
_DATE_NAME = re.compile(r"(?i)(.*[ _])?(day|date|datetime|timestamp)([ _].*)?")
# Numbered labels keep a column for each unused number, unless that makes this many times more columns.
_SPARSEST_NUMBERING = 10


class Survey:
    """Gathers evidence from blocks, in memory that does not grow with their number."""

    def __init__(self, found: Found, options: Options, blocks: Iterable[Block]) -> None:
        self._found, self._options = found, options
        self._evidence = functools.cache(Evidence)
        self._tags = TagSurvey(found, options.tag_separator)
        self._width, self._has_index_zero, self._has_negative, self._has_unknown = 0, False, False, False
        for block in blocks:
            self._see(block)

    def _see(self, block: Block) -> None:
        self._width = max(self._width, block.numbers.shape[1])
        if self._found.indexed:
            self._has_index_zero |= not block.numbers.indices.all()  # type: ignore[union-attr]
        for name, column in block.cells.items():
            self._evidence(name).see(column, self._found.kinds[name])
        if isinstance(block.labels, list):
            self._tags.see(block.labels)
        elif block.labels is not None:
            stored = block.labels.positive.nnz + block.labels.unknown.nnz
            self._has_negative |= stored < len(block.labels) * block.labels.n_labels
            self._has_unknown |= block.labels.unknown.nnz > 0

    def schema(self, *, complete: bool) -> Schema:
        """Return the schema. `complete` says that all rows were seen, so that the labels can be sorted."""
        found = self._found
        tags = self._tags.settled() if complete else []
        settled = [
            self._settled(name) for name in found.columns or () if found.kinds.get(name, "number") != "number"
        ]
        kinds = dict.fromkeys(found.columns or (), "number") | {one.name: one.kind for one in settled}
        columns = None if found.columns is None else tuple(n for n in kinds if kinds[n] != "id")
        base = self._index_base()
        width = len(columns) if columns is not None else max(self._width - (base or 0), 0)
        if found.indexed:
            width = self._options.n_features or found.n_features or width
        if not width:
            remedy = Message("Check ", Option("labels"), " and ", Option("format"), ".")
            if kinds:
                last = list(kinds)[-1]
                remedy = Message(
                    f"Only ids are left: {several(kinds)}. To learn from one, pass ",
                    Option("text", last),
                    ".",
                )
            raise InputError("has no features. ", remedy, file=found.file)
        schema = Schema(
            n_features=width,
            columns=columns,
            named=found.named,
            non_numeric=tuple(column for column in settled if column.kind not in ("number", "id")),
            units=tuple(found.units.items()),
            id_columns=tuple(name for name in kinds if kinds[name] == "id"),
            left_out=tuple((n, "an id") for n in kinds if kinds[n] == "id" and n not in found.declared),
            declared=tuple(n for n in columns or () if n in found.declared),
            header=found.header,
            label_columns=found.label_columns,
            label_names=found.label_names or self._ordered(tags),
            has_tag_column=found.has_tag_column,
            blank_is_negative=found.blank_is_negative,
            tag_separator=self._options.tag_separator,
            decimal=found.decimal,
            index_base=base,
            missing=self._options.missing,
        )
        if complete:
            self._note_doubtful_labels()
            for name in (name for name in kinds if kinds[name] == "number" and _DATE_NAME.fullmatch(name)):
                found.notes.append(
                    Message(
                        f"Took {quoted(name)} as a number. If it holds dates, pass ",
                        Option("dates", name),
                        ".",
                    )
                )
            self._note_near_duplicates("Tags", tags)
            for column in schema.non_numeric:
                if column.kind == "category":
                    self._note_near_duplicates(
                        f"Values of {quoted(column.name)}", self._evidence(column.name).sample
                    )
        return schema

    def _index_base(self) -> int | None:
        if not self._found.indexed:
            return None
        for stated in (self._options.index_base, self._found.index_base):
            if stated is not None:
                return stated
        return 0 if self._has_index_zero else 1

    def _settled(self, name: str) -> Column:
        found, evidence = self._found, self._evidence(name)
        column = evidence.settled(found.kinds[name], is_categorical=name in found.coded)
        if found.kinds[name] in ("words", "lists") and column.kind != "number":
            described = {"id": "an id, not a feature", "text": "text"}.get(column.kind, f"a {column.kind}")
            wordy = column.kind in ("category", "list") or (
                column.kind == "id" and not ID_NAME.fullmatch(name)
            )
            is_numeric = all(map(cells.looks_numeric, evidence.sample)) and column.kind in ("category", "id")
            other = Option("numeric" if is_numeric else "text" if wordy else "categorical", name)
            found.notes.append(Message(f"Took {quoted(name)} as {described}. Pass ", other, " if it is not."))
        if column.kind == "date":
            return replace(column, date_order=self._options.date_order or column.date_order)
        return replace(column, categories=found.categories.get(name, ()))

    def _ordered(self, tags: list[str]) -> tuple[str, ...]:
        if not all(tag.removeprefix("-").isdecimal() and len(tag) < 20 for tag in tags):
            return tuple(tags)
        ordered = tuple(sorted(tags, key=int))
        if self._found.indexed and ordered and int(ordered[0]) >= 0:
            first = min(int(ordered[0]), 1)
            count = int(ordered[-1]) + 1 - first
            if count <= min(_SPARSEST_NUMBERING * len(ordered), MAX_LABELS):
                return positions(count, first)
        return ordered

    def _note_near_duplicates(self, what: str, values: Iterable[str]) -> None:
        """Note values that differ only in case or a full stop, which may be a typing error or may matter."""
        first: dict[str, str] = {}
        for value in dict.fromkeys(values):
            earlier = first.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
            if earlier != value:
                self._found.notes.append(
                    f"{what} such as {quoted(earlier)} and {quoted(value)} count as different."
                )
                return

    def _note_doubtful_labels(self) -> None:
        if self._has_unknown and not self._has_negative:
            self._found.notes.append("No label is 0: an empty cell means not known. Write 0 for irrelevant.")
