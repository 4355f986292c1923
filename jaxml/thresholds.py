"""Thresholds that turn any model's scores into labels."""

from jaxml.decisions.thresholds import tune

__all__ = ["tune"]
