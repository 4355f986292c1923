"""Which feature block encodes a column that is neither numeric nor text."""

from __future__ import annotations

from jaxml.data.schema import Column
from jaxml.data.table import Table
from jaxml.features.categories import OneHot
from jaxml.features.steps import FeatureBlock


def block_for(column: Column, table: Table) -> FeatureBlock:
    """Return the column's block, fitted to the training rows."""
    return OneHot(column.name, column.categories)
