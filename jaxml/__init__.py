"""Multi-label classification in JAX: an automatic fit, linear models, kernel machines and stream learning.

Names load on first use, so that importing the package does not import JAX.
"""

import importlib
from typing import Any

from jaxml.errors import needing_full_install

__version__ = "0.1.0"
__all__ = [
    "AutoClassifier",
    "InputError",
    "IterativeStratifiedKFold",
    "KernelRidgeClassifier",
    "LinearClassifier",
    "MultiLabelSVC",
    "MultiLabelSVCCV",
    "OnlineELMClassifier",
    "RiverELMClassifier",
    "datasets",
    "decision_function",
    "elm",
    "fit",
    "kernels",
    "linear",
    "load",
    "metrics",
    "predict",
    "predict_proba",
    "predict_tags",
    "review",
    "ridge",
    "save",
    "svm",
    "thresholds",
    "top_labels",
    "with_target",
]

# Public names that are not submodules, each with the module that defines it.
_DEFINED_IN: dict[str, str] = {
    "AutoClassifier": "jaxml.estimators.auto",
    "InputError": "jaxml.errors",
    "IterativeStratifiedKFold": "jaxml.estimators.splitting",
    "KernelRidgeClassifier": "jaxml.estimators.ridge",
    "LinearClassifier": "jaxml.estimators.linear",
    "MultiLabelSVC": "jaxml.estimators.svc",
    "MultiLabelSVCCV": "jaxml.estimators.svc_cv",
    "OnlineELMClassifier": "jaxml.estimators.online_elm",
    "RiverELMClassifier": "jaxml.estimators.river",
    "decision_function": "jaxml.model.prediction",
    "fit": "jaxml.auto.fitting",
    "load": "jaxml.storage.files",
    "predict": "jaxml.model.prediction",
    "predict_proba": "jaxml.model.prediction",
    "predict_tags": "jaxml.model.prediction",
    "save": "jaxml.storage.files",
    "top_labels": "jaxml.model.prediction",
    "with_target": "jaxml.model.targets",
}


def __getattr__(name: str) -> Any:
    with needing_full_install():
        if name in _DEFINED_IN:
            return getattr(importlib.import_module(_DEFINED_IN[name]), name)
        if name in __all__:
            return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
