"""Thresholds that turn any model's scores into labels."""

from jaxml.thresholds.tuning import tune

__all__ = ["tune"]
