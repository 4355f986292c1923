"""Multi-label kernel SVMs: one for each label, all solved over one shared kernel matrix."""

from jaxml.models.model import decision_function, predict, predict_proba
from jaxml.svm.costs import DEC
from jaxml.svm.dual import DualSolution, solve_dual
from jaxml.svm.extreme_points import ExtremePoints, Representatives
from jaxml.svm.model import Model
from jaxml.svm.report import Report
from jaxml.svm.training import train
from jaxml.svm.tuning.tuner import tune

__all__ = [
    "DEC",
    "DualSolution",
    "ExtremePoints",
    "Model",
    "Report",
    "Representatives",
    "decision_function",
    "predict",
    "predict_proba",
    "solve_dual",
    "train",
    "tune",
]
