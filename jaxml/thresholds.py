"""Thresholds that turn any model's scores into labels."""

from jaxml.selection.thresholds import tune

__all__ = ["tune"]
