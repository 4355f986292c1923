"""Which feature block encodes a column that is neither numeric nor text."""

from __future__ import annotations

from jaxml.data.schema import Column
from jaxml.data.table import Table
from jaxml.features.categories import MultiHot, OneHot
from jaxml.features.measured import DateParts, Vector
from jaxml.features.steps import FeatureBlock


def block_for(column: Column, table: Table) -> FeatureBlock:
    """Return the column's block, fitted to the training rows."""
    if column.kind in ("category", "list"):
        return (OneHot if column.kind == "category" else MultiHot)(column.name, column.categories)
    return DateParts.fit(column, table) if column.kind == "date" else Vector.fit(column, table)
