"""Finds the tags of a column from all of its cells, and notes tags that look like several."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable

from jaxml.data.tags import Either, Marked, Tags
from jaxml.errors import InputError, Message, Option, counted, quoted, several
from jaxml.io.limits import MAX_LABELS
from jaxml.io.parsed import Found

_JOINT = re.compile(r"\s+(?:and|AND|und|et)\s+|\s*[!-/:-@[-`{-~\u00a1-\u00bf\u2010-\u205e\u30fb]+\s*|\s+")
_PART_OF_A_NAME = ("-", "_", ".", "'", "\u2019", "::")
_SHARP = re.compile(r"[^#]*\b[cfCF]#[^#]*")  # a language or a note
# One "machine learning" beside "machine" and "learning" proves nothing, but this many such tags do.
_FEWEST_JOINED, _SHARE_JOINED = 3, 0.9
_CODE = re.compile(r"[A-Z]{2,5}")
_FEWEST_TOGETHER, _MOST_PAIRS = 5, 100_000
_ODD = re.compile(r"""[{}"<>]{2}|[{}"]|</|[:=]\s*[01](\.\d+)?$|^0[01]{2,}$""")


class TagSurvey:
    """Collects the tags of a file, and the cells that could be one tag or several."""

    def __init__(self, found: Found, separator: str | None) -> None:
        self._found, self._separator = found, separator
        self._tags: dict[str, None] = {}
        self._doubts = collections.Counter[Either]()
        # How often each tag occurs, and how often it directly follows another.
        self._counts, self._pairs = collections.Counter[str](), collections.Counter[tuple[str, str]]()
        self._has_lists = False

    def see(self, rows: Iterable[Tags]) -> None:
        for row, count in collections.Counter(rows).items():
            if isinstance(row, Either):
                self._doubts[row] += count
            elif isinstance(row, Marked):
                self._tags.update(dict.fromkeys(row.positive + row.negative))
                self._has_lists = True
            elif row:
                self._tags.update(dict.fromkeys(row))
                self._has_lists |= len(row) > 1
                if len(self._pairs) < _MOST_PAIRS and not (self._found.quotes_tags or self._found.indexed):
                    self._counts.update(dict.fromkeys(row, count))
                    self._pairs.update(dict.fromkeys(itertools.pairwise(row), count))
        check_label_count(len(self._tags) + len(self._doubts), self._found.file)

    def settled(self) -> list[str]:
        """Return the tags, once every row has been seen."""
        self._settle_missing_words()
        self._note_inseparable()
        doubts = {
            d.tag: d.otherwise for d in self._doubts if d.otherwise is not None and d.tag not in self._tags
        }
        if self._has_lists:  # other cells show how this file joins tags, so these need more evidence
            split = [tag for tag, parts in doubts.items() if parts and set(parts) <= self._tags.keys()]
        else:
            plain = any(len(parts) > 1 and not _SHARP.fullmatch(tag) for tag, parts in doubts.items())
            known = self._tags.keys()
            split = [tag for tag, parts in doubts.items() if plain or (parts and set(parts) <= known)]
        tags = [*self._tags, *(doubts.keys() - set(split)), *(part for tag in split for part in doubts[tag])]
        tags = sorted(set(tags))
        check_label_count(len(tags), self._found.file)
        if split:
            example = max(split, key=lambda tag: len(doubts[tag]) > 1)
            self._found.notes.append(
                Message(
                    f"Read {quoted(example)} as {several(doubts[example])}. Pass ",
                    Option("tag_separator", "|"),
                    " to keep such cells whole.",
                )
            )
        elif not (self._separator or self._has_lists or self._found.quotes_tags):
            self._check_joined(tags)
        whole = sorted(tag for tag in doubts.keys() - set(split) if len(doubts[tag]) > 1)
        hashed = [tag for tag in tags if tag[0] == "#" and tag[1:] in self._tags]  # as from a;#b
        if odd := whole or hashed or list(filter(_ODD.search, tags)):
            self._found.notes.append(f"Took {quoted(odd[0])} as one tag. If it is not, write cells as a|b.")
        return tags

    def _settle_missing_words(self) -> None:
        """Among codes such as EU and APAC, NA is one more. Elsewhere it is how R writes a missing value."""
        if not (count := self._doubts[Either("NA", None)]) or "NA" in self._tags:
            return
        if self._tags and all(map(_CODE.fullmatch, self._tags)):
            self._tags["NA"] = None
            note = Message('Took "NA" as a tag. Pass ', Option("missing", "NA"), " if it means not known.")
        else:
            note = Message(
                f'Took "NA" as not known, in {counted(count, "row")}. If it is a tag, write ["NA"].'
            )
        self._found.notes.append(note)

    def _note_inseparable(self) -> None:
        """Note two tags that never occur apart, as the halves of "Food, drink" would not."""
        for (first, second), count in () if self._separator else self._pairs.items():
            if self._counts[first] == self._counts[second] == count >= _FEWEST_TOGETHER:
                cause = (
                    f"{quoted(first)} and {quoted(second)} always occur together. If they are one tag, pass "
                )
                return self._found.notes.append(
                    Message(cause, Option("tag_separator"), " with another mark.")
                )
        return None

    def _check_joined(self, tags: list[str]) -> None:
        """Look for an unexpected separator, in a file where no row has two tags."""
        having = collections.defaultdict(list)
        for tag in tags:
            for joint in sorted({joint.strip() or " " for joint in _JOINT.findall(tag.strip("#+.-")[:200])}):
                having[f" {joint} " if joint.isalpha() else joint].append(tag)
        known, likely = set(tags), []
        for joint, joined in sorted(having.items(), key=lambda item: -len(item[0])):
            parts = [[part.strip() for part in tag.split(joint) if part.strip()] for tag in joined]
            sure = [tag for tag, its in zip(joined, parts, strict=True) if len(its) > 1 and known >= set(its)]
            likely += [joint] if len(sure) * 2 > len(joined) else []
            if len(sure) >= max(_FEWEST_JOINED, _SHARE_JOINED * len(joined)) and joint not in _PART_OF_A_NAME:
                cause = Message(
                    f"{quoted(sure[0])} looks like tags that also occur alone. Pass ",
                    Option("tag_separator", joint),
                    " to split it, or ",
                    Option("tag_separator", "|"),
                    " not to.",
                )
                raise InputError(cause, file=self._found.file)
        if joints := likely or [joint for joint in having if joint not in _PART_OF_A_NAME]:
            joint = max(joints, key=lambda joint: len(having[joint]))
            self._found.notes.append(
                Message(
                    f"Took each of {several(having[joint][:3])} as one tag. Pass ",
                    Option("tag_separator", joint),
                    " to split them.",
                )
            )


def check_label_count(count: int, file: str) -> None:
    if count > MAX_LABELS:
        raise InputError(
            f"has more than {MAX_LABELS:,} labels. Check ", Option("labels"), ", or keep fewer.", file=file
        )
