"""Multi-label metrics, computed on the host in float64, or in JAX under `jit`, `vmap` or `grad`.

Every function takes (rows, labels) matrices that are dense, sparse or DataFrames. Columns of DataFrames
are matched by name, and rows by position. A NaN in `Y_true` means "not known", and that cell is skipped.
"""

from jaxml.metrics.rankings import average_precision, coverage, one_error, ranking_loss
from jaxml.metrics.roc import roc_auc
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
from jaxml.metrics.top_k import ndcg_at_k, precision_at_k, propensities, recall_at_k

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
    "ndcg_at_k",
    "one_error",
    "per_label",
    "precision_at_k",
    "propensities",
    "ranking_loss",
    "recall_at_k",
    "roc_auc",
]
