"""Linear models for sparse rows: one-vs-rest SVMs, label trees for very many labels, and a stream learner."""

from jaxml.errors import needing_full_install

with needing_full_install():
    from jaxml.linear.streaming import add_labels, init, prequential, update
    from jaxml.linear.training import train
    from jaxml.model.linear import LinearModel as Model
    from jaxml.model.linear_stream import LinearState as State
    from jaxml.model.prediction import decision_function, predict
    from jaxml.streams.monitor import running_metrics

__all__ = [
    "Model",
    "State",
    "add_labels",
    "decision_function",
    "init",
    "predict",
    "prequential",
    "running_metrics",
    "train",
    "update",
]
