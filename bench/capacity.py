"""The most rows whose kernel matrix stays on the cards, computed by the planner with no card present.

python -m bench.capacity
"""

import bisect
from pathlib import Path
from typing import NamedTuple

from bench import hot

ROOT = Path(__file__).resolve().parents[1]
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


def table() -> str:
    lines = [
        ["Memory per card", "Labels", *(f"{n} card{'s' * (n > 1)}" for n in CARDS)],
        ["---:"] * (2 + len(CARDS)),
    ]
    for gib in GIB:
        for labels in LABELS:
            lines.append([f"{gib} GiB", f"{labels:,}", *(f"{most_rows(gib, n, labels):,}" for n in CARDS)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(table())
