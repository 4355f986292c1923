"""OSML-ELM: a multi-label learner for streams that always holds the exact ridge solution."""

from jaxml.errors import needing_full_install

with needing_full_install():
    from jaxml.elm.creation import init
    from jaxml.elm.revision import add_labels, choose_ridge, merge, with_ridge
    from jaxml.elm.scoring import decision_function, hidden, predict
    from jaxml.elm.streaming import prequential, update
    from jaxml.elm.training import train
    from jaxml.model.stream import State
    from jaxml.streams.monitor import running_metrics

__all__ = [
    "State",
    "add_labels",
    "choose_ridge",
    "decision_function",
    "hidden",
    "init",
    "merge",
    "predict",
    "prequential",
    "running_metrics",
    "train",
    "update",
    "with_ridge",
]
