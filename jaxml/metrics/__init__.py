"""Multi-label metrics, computed on the host in float64.

Every function takes (rows, labels) matrices that are dense, sparse or DataFrames. Columns of DataFrames
are matched by name, and rows by position. A NaN in `Y_true` means "not known", and that cell is skipped.
"""

from jaxml.metrics.rankings import average_precision, coverage, one_error, ranking_loss
from jaxml.metrics.sets import (
    exact_match,
    example_accuracy,
    example_f1,
    example_precision,
    example_recall,
    hamming_loss,
    macro_f1,
    micro_f1,
)
from jaxml.metrics.summaries import evaluate, label_cardinality, label_density, per_label

__all__ = [
    "average_precision",
    "coverage",
    "evaluate",
    "exact_match",
    "example_accuracy",
    "example_f1",
    "example_precision",
    "example_recall",
    "hamming_loss",
    "label_cardinality",
    "label_density",
    "macro_f1",
    "micro_f1",
    "one_error",
    "per_label",
    "ranking_loss",
]
