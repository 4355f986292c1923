"""Reports of how an input differs from the training data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jaxml.errors import listing, quoted


class Difference(str):
    """A sentence that lists names or numbers. It keeps them, so that several blocks' can be merged."""

    about: str
    items: list[Any]

    @classmethod
    def of(cls, about: str, items: list[Any]) -> Difference:
        listed = listing([quoted(item) if isinstance(item, str) else str(item) for item in items])
        sentence = cls(f"{about}: {listed}.")
        sentence.about, sentence.items = about, items
        return sentence


def merged(differences: Iterable[str]) -> tuple[str, ...]:
    """Return one sentence for each subject, with the items of all the sentences about it."""
    found: dict[str, list[Any]] = {}
    for sentence in differences:
        about, items = (
            (sentence.about, sentence.items) if isinstance(sentence, Difference) else (sentence, [])
        )
        found.setdefault(about, []).extend(items)
    return tuple(str(Difference.of(about, items)) if items else about for about, items in found.items())
