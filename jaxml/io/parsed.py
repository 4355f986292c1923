"""What a parser returns: facts about the file, and its rows in blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxml.data.checks import Matrix
from jaxml.data.labels import Labels
from jaxml.data.tags import Tags


@dataclass
class Found:
    """Facts about a file. Its parser fills this in as it reads."""

    file: str
    notes: list[str]
    live: bool = False  # whether rows come from a pipe as they arrive
    columns: tuple[str, ...] | None = None  # of `Block.numbers`; None when features have only positions
    named: bool = False  # False when a table's columns have made-up names
    header: tuple[str, ...] = ()  # all of a table's columns, labels and ignored ones included
    # A `Column`'s kind, "number" or "id"; or "words" or "lists" for cells that `Survey` has yet to decide on
    kinds: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)  # the columns whose kind an option gave
    coded: set[str] = field(default_factory=set)  # declared as categorical, so their digits are codes
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    label_columns: tuple[str, ...] = ()
    label_names: tuple[str, ...] | None = None  # None when the labels are whichever tags occur
    has_tag_column: bool = False
    blank_is_negative: bool = False  # in label columns that only tick what applies
    spells_negatives: bool = False  # in objects of labels, so that a label that is left out is not known
    quotes_tags: bool = False  # in lists, which leave no doubt where a tag ends
    decimal: str | None = None
    indexed: bool = False  # features are LIBSVM indices, which still include their base
    index_base: int | None = None
    n_features: int | None = None

    def note(self, note: str) -> None:
        """Add a note, unless it is there already."""
        if note not in self.notes:
            self.notes.append(note)


class Block(NamedTuple):
    """Parsed rows. A column in `cells` has a placeholder in `numbers`. Dates and lists are still as given."""

    numbers: Matrix
    cells: dict[str, np.ndarray]
    labels: Labels | list[Tags] | None
    lines: Sequence[int] | None = None
