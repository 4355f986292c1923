"""Multi-label kernel SVMs: one for each label, all solved over one shared kernel matrix."""

from jaxml.errors import needing_full_install

with needing_full_install():
    from jaxml.model.prediction import decision_function, predict, predict_proba
    from jaxml.model.svm import Report
    from jaxml.model.svm import SVMModel as Model
    from jaxml.svm.costs import DEC
    from jaxml.svm.dual import DualSolution, solve_dual
    from jaxml.svm.extreme_points import ExtremePoints, Representatives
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
