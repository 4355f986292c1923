"""Infers a file's schema from its rows: ids, categories and text, the index base, the labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from jaxml.data import cells
from jaxml.data.schema import Column, Schema, positions
from jaxml.errors import InputError, Message, Option, quoted, several
from jaxml.features.text import length_in_words
from jaxml.io.columns import ID_NAME
from jaxml.io.limits import MAX_LABELS
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.tagging import TagSurvey

# A column of words is judged on this many cells, which bounds memory.
_SAMPLE = 10_000
# With fewer rows, a category's values may all differ by chance, and so look like ids.
_ROWS_TO_SPOT_IDS = 20
_WORDS_IN_A_TEXT = 3
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([T ]\d\d?:\d\d.*)?"
)
# A spreadsheet may give such a column's dates as serial numbers.
_DATE_NAME = re.compile(r"(?i)(.*[ _])?(date|datetime|timestamp)([ _].*)?")
# Numbered labels keep a column for each unused number, unless that makes this many times more columns.
_SPARSEST_NUMBERING = 10


class Survey:
    """Gathers evidence from blocks, in memory that does not grow with their number."""

    def __init__(self, found: Found, options: Options, blocks: Iterable[Block]) -> None:
        self._found, self._options = found, options
        self._samples: dict[str, list[str]] = {}
        self._not_binary: set[str] = set()
        self._tags = TagSurvey(found, options.tag_separator)
        self._width, self._has_index_zero, self._has_negative, self._has_unknown = 0, False, False, False
        for block in blocks:
            self._see(block)

    def _see(self, block: Block) -> None:
        self._width = max(self._width, block.numbers.shape[1])
        if self._found.indexed:
            self._has_index_zero |= not block.numbers.indices.all()  # type: ignore[union-attr]
        for name, column in block.strings.items():
            filled = [cell for cell in column if cell is not None]
            sample = self._samples.setdefault(name, [])
            sample += filled[: _SAMPLE - len(sample)]
            if name not in self._not_binary and not all(cells.number(c, ".") in (0, 1) for c in set(filled)):
                self._not_binary.add(name)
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
        kinds = {name: self._kind(name) for name in found.columns or ()}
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
            non_numeric=tuple(
                Column(name, kind, found.categories.get(name, ()))
                for name, kind in kinds.items()
                if kind in ("category", "text")
            ),
            id_columns=tuple(name for name in kinds if kinds[name] == "id"),
            left_out=tuple((n, "an id") for n in kinds if kinds[n] == "id" and n not in found.declared),
            declared=tuple(n for n in columns or () if n in found.declared),
            header=found.header,
            label_columns=found.label_columns,
            label_names=found.label_names or self._ordered(tags),
            has_tag_column=found.has_tag_column,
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
                        f"Took {quoted(name)} as a number. If it holds dates, pass ", Option("ids", name), "."
                    )
                )
            self._note_near_duplicates("Tags", tags)
            for column in schema.non_numeric:
                if column.kind == "category":
                    self._note_near_duplicates(
                        f"Values of {quoted(column.name)}", self._samples.get(column.name, [])
                    )
        return schema

    def _index_base(self) -> int | None:
        if not self._found.indexed:
            return None
        for stated in (self._options.index_base, self._found.index_base):
            if stated is not None:
                return stated
        return 0 if self._has_index_zero else 1

    def _kind(self, name: str) -> str:
        kind = self._found.kinds.get(name, "number")
        if kind != "words":
            return kind
        sample = self._samples.get(name, [])
        kind = self._kind_of_words(name, sample)
        described = {"id": "an id, not a feature", "category": "a category", "text": "text"}.get(kind)
        if described:
            wordy = kind == "id" and not ID_NAME.fullmatch(name) and not _DATE.fullmatch(sample[0])
            unlike = "text" if kind == "category" or wordy else "categorical"
            other = Option("numeric" if all(map(cells.looks_numeric, sample[:10])) else unlike, name)
            self._found.notes.append(
                Message(f"Took {quoted(name)} as {described}. Pass ", other, " if it is not.")
            )
        return kind

    def _kind_of_words(self, name: str, sample: list[str]) -> str:
        distinct, named_as_id = len(set(sample)), ID_NAME.fullmatch(name)
        varied = distinct * 2 > len(sample)
        if name not in self._not_binary and not (named_as_id and distinct == len(sample)):
            return "number"
        if named_as_id:
            if varied or not named_as_id["suffixed"]:
                return "id"
            counts = name.lower() in ("index", "row") and all(map(cells.looks_numeric, sample))
            return "number" if counts else "category"
        if all(map(_DATE.fullmatch, sample)):  # new rows have new dates, which no category would know
            return "id"
        words = sum(map(length_in_words, sample)) / len(sample)
        if words >= _WORDS_IN_A_TEXT * (1 if varied else 2):
            return "text"
        unique = len(sample) >= _ROWS_TO_SPOT_IDS and distinct > 0.95 * len(sample)
        return "id" if unique else "category"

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
