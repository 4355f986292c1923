"""An ARFF file's attributes, and which of them Mulan's XML or MEKA's relation name marks as labels."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from jaxml.data.cells import tidy
from jaxml.errors import InputError, Message, Option, quoted
from jaxml.io.limits import MAX_COLUMNS, MAX_LABEL_XML
from jaxml.io.lines import Lines
from jaxml.io.source import Source

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]++)\s*(.+)", re.IGNORECASE)
_PIECE = re.compile(rf"""{QUOTED}|[^,%'"][^,%]*+|[,%'"]""")
_SPARSE_START = re.compile(r"\s*\{?\s*[0-9]*\s*")
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "string": "words", "date": "date"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Attribute(NamedTuple):
    name: str
    kind: str
    values: tuple[str, ...] = ()


def split(text: str) -> list[str]:
    """Split at commas and stop at a comment, except inside quotes, which are kept."""
    if "'" not in text and '"' not in text:
        return text.partition("%")[0].split(",", 2 * MAX_COLUMNS)
    parts, start, at = [], 0, 0
    while at < len(text) and text[at] != "%":
        if text[at] == ",":
            parts.append(text[start:at])
            start = at = at + 1
            continue
        if at == start:  # a quote opens a value only at its start, which may follow a sparse index
            at = _SPARSE_START.match(text, at).end()  # type: ignore[union-attr]
            if at > start:
                continue
        piece = _PIECE.match(text, at)
        if piece is None or piece[0] in ("'", '"'):
            raise InputError("has a quote that is not closed. Close it, or put a backslash before it.")
        at = piece.end()
    return [*parts, text[start:at]]


def unquoted(token: str) -> str:
    token = token.strip()
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
    return token


def read_header(lines: Lines) -> tuple[str, list[Attribute]]:
    """Read up to the @data line, and return the relation's name and the attributes."""
    relation = ""
    attributes: list[Attribute] = []
    for line in map(str.strip, lines):
        keyword = line[:10].lower()
        if keyword.startswith("@data") and attributes:
            return relation, attributes
        if keyword.startswith("@relation"):
            relation = line[9:]
        elif match := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(tidy(unquoted(match[1])), match[2], lines))
            if len(attributes) > MAX_COLUMNS:
                raise lines.error(f"declares more than {MAX_COLUMNS:,} attributes. Store it as LIBSVM text.")
        elif line and not line.startswith("%"):
            raise lines.error(
                f"{quoted(line)} is out of place. Write @attribute NAME TYPE lines, then @data."
            )
    raise InputError("ends before its @data line. Copy the file again.", file=lines.file)


def _attribute(name: str, declared: str, lines: Lines) -> Attribute:
    if declared.startswith("{"):
        try:
            parts = split(declared)
        except InputError as error:
            raise lines.error(error.message) from None
        inner = ",".join(parts).strip()
        if inner.endswith("}"):
            parts[-1] = parts[-1].rstrip()[:-1]
            parts[0] = parts[0][1:]
            if len(parts) == 1:  # Weka takes spaces as well as commas
                parts = re.findall(rf"{QUOTED}|\S+", parts[0]) or parts
            return Attribute(name, "category", tuple(dict.fromkeys(tidy(unquoted(p)) for p in parts)))
    elif kind := _KINDS.get(re.split(r"[\s%\[(]", declared.lower(), maxsplit=1)[0]):
        return Attribute(name, kind)
    cause = (
        f"the type {quoted(declared)} cannot be read. Use numeric, string, date or a list such as {{a,b}}."
    )
    raise lines.error(cause, column=name)


def meka_count(relation: str, file: str) -> int | None:
    """Return the `-C` of a relation's name: so many labels come first, or last if it is negative."""
    own, _, filters = relation.partition("weka.filters")
    match = re.search(r"[:\s]-C\s+(-?[0-9]{1,9})\b", own)
    if not match or not int(match[1]):
        return None
    count = int(match[1])
    if re.search(r"attribute\.(Remove|Reorder)", filters):
        raise InputError(
            f"its relation says -C {count}, but also that Weka has moved columns since. Pass the "
            "label XML as ",
            Option("labels", "labels.xml"),
            ", ",
            Option("labels", abs(count)),
            " if the labels come first, or ",
            Option("labels", -abs(count)),
            " if last.",
            file=file,
        )
    return count


def xml_beside(source: Source) -> Path | None:
    """Find the label XML: for emotions-train.arff, emotions-train.xml or else emotions.xml."""
    stem = source.plain_name.stem
    while source.path and stem:
        if (path := source.path.with_name(f"{stem}.xml")).is_file():
            return path
        stem = re.sub(r"[-_. ]?[^-_. ]*$", "", stem, count=1)
    return None


def xml_parents(path: Path) -> list[tuple[str, str | None]]:
    """Return each label of a Mulan XML file, with the label that it is nested in."""
    names: list[tuple[str, str | None]] = []
    around: list[str | None] = [None]
    parser = expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        if is_label := tag.rpartition(":")[2] == "label" and "name" in attributes:
            names.append((tidy(attributes["name"]), around[-1]))
        around.append(names[-1][0] if is_label else around[-1])

    def reject_entity(*_: object) -> NoReturn:
        raise expat.ExpatError("it declares an entity, which is never expanded")

    parser.StartElementHandler, parser.EntityDeclHandler = start, reject_entity
    parser.EndElementHandler = lambda tag: around.pop()
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_LABEL_XML + 1)
        if len(content) > MAX_LABEL_XML:
            raise expat.ExpatError(f"it is larger than {MAX_LABEL_XML:,} bytes")
        parser.Parse(content.lstrip(), True)
    except (OSError, LookupError, ValueError, expat.ExpatError) as error:
        cause = Message(
            f"cannot be read as a label file ({error}). Correct it, or pass ", Option("labels"), "."
        )
        raise InputError(cause, file=str(path), row=parser.CurrentLineNumber) from None
    if not names:
        raise InputError('names no labels. List each one as <label name="..."/>.', file=str(path))
    return names
