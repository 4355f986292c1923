"""What a parser found in a file, and the settled layout that later rows and files are held to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxml.data.checks import Matrix


@dataclass(frozen=True)
class Either:
    """A cell that is one tag if the file has such a tag, and else means `otherwise`."""

    tag: str
    otherwise: tuple[str, ...] | None


Tags = tuple[str, ...] | Either | None  # None when a row's labels are not known


@dataclass
class Found:
    """What a file says of itself. Its parser fills this in as it reads."""

    file: str
    notes: list[str]
    columns: tuple[str, ...] | None = None  # of `Block.numbers`; None when features have only positions
    named: bool = False  # False when a table's columns have made-up names
    header: tuple[str, ...] = ()  # all of a table's columns, labels and ignored ones included
    kinds: dict[str, str] = field(default_factory=dict)  # "category", "text", "id" or the open "words"
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    label_columns: tuple[str, ...] = ()
    label_names: tuple[str, ...] | None = None  # None when the labels are whichever tags occur
    has_tag_column: bool = False
    quotes_tags: bool = False  # in lists, which leave no doubt where a tag ends
    decimal: str | None = None
    indexed: bool = False  # features are LIBSVM indices, which still include their base
    index_base: int | None = None
    n_features: int | None = None

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


class Block(NamedTuple):
    """Parsed rows. A column that is in `words` has a placeholder in `numbers`."""

    numbers: Matrix
    words: dict[str, np.ndarray]
    labels: np.ndarray | list[Tags] | None
    lines: Sequence[int] | None = None
