"""A Preparation's steps in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxml.errors import counted, quoted
from jaxml.features import text

if TYPE_CHECKING:
    from jaxml.datasets.preparation import Preparation


def described(fitted: Preparation) -> list[str]:
    layout = fitted._layout
    steps = [f"Leaves out the id column {quoted(name)}." for name in layout.id_columns]
    if layout.index_base is not None:
        steps.append(f"Counts feature indices from {layout.index_base}.")
    if count := layout.n_features - len(layout.non_numeric):
        steps.append(_scaling(fitted).format(counted(count, "numeric column")))
        steps.append(f"Fills a missing number with {'its training mean' if 'fill' in fitted._arrays else 0}.")
    for kind, column, span, values in fitted._parts[1:]:
        if kind == "embedding":
            result = f"{span.stop - span.start:,} numbers by the embedder {fitted._embedder}"
        elif kind == "category":
            result = counted(len(values), "one-hot column")
        else:
            result = f"TF-IDF of {counted(len(values), text.KINDS[kind].noun)}"
        steps.append(f"Turns {quoted(column or '')} into {result}.")
    return steps


def _scaling(fitted: Preparation) -> str:
    if "divisor" not in fitted._arrays:
        return "Leaves {} unscaled."
    if "offset" not in fitted._arrays:
        return f"Divides each of {{}} by its {'largest size' if fitted._scale == 'range' else 'deviation'}."
    if fitted._scale == "range":
        return "Scales {} to run from 0 to 1."
    return "Scales {} to mean 0 and deviation 1" + (
        ", except any of 0 and 1." if fitted._scale == "auto" else "."
    )
