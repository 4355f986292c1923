"""The most rows whose kernel matrix stays on the cards, computed by the planner with no card present."""

import bisect
from typing import NamedTuple

from bench import hot
from bench.runs import Run

FEATURES, LABELS, CARDS, GIB = 120, (100, 1000), (1, 2, 4, 8), (16, 24, 40, 80)
# JAX's pool is 75% of a card, and a call plans on 80% of that.
DEFAULT_SHARE = 0.75 * 0.8


class Card(NamedTuple):
    """All that the planner asks of a device."""

    id: int
    platform: str = "gpu"
    process_index: int = 0


def most_rows(gib: int, cards: int, labels: int) -> int:
    def spills(rows: int) -> bool:
        shape, budget = hot.Shape(rows, FEATURES, labels), int(gib * 2**30 * DEFAULT_SHARE)
        try:
            return bool(hot.planned(shape, budget, [Card(index) for index in range(cards)]).block)
        except ValueError:  # not even blocks fit
            return True

    sizes = range(1000, 500_000, 1000)
    return sizes[bisect.bisect(sizes, False, key=spills) - 1]


def rows() -> list[dict[str, int]]:
    return [
        {"gib": gib, "labels": labels} | {f"on_{n}": most_rows(gib, n, labels) for n in CARDS}
        for gib in GIB
        for labels in LABELS
    ]


def capacity(run: Run) -> None:
    """The most rows whose kernel matrix stays on the cards. It is computed, and needs no card."""
    columns = {"Memory per card": "{gib} GiB", "Labels": "{labels:,}"}
    columns |= {f"{n} card{'s' * (n > 1)}": f"{{on_{n}:,}}" for n in CARDS}
    table = run.table("capacity", "The most rows", columns)
    for row in rows():
        table.add(row)
