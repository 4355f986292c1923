"""How far `jaxml stream` had come in its input when it saved a state."""

from __future__ import annotations

from typing import Any, NamedTuple

from jaxml.storage.contents import Contents, count, flag, mapping, number, text

# The flags that shape a new learner. The learner checks the ranges of those that it is given.
SETUP = {
    **dict.fromkeys(["warm_up", "n_hidden"], count(1)),
    **dict.fromkeys(["min_labels", "seed"], count()),
    **dict.fromkeys(["ridge", "forgetting"], number()),
    **dict.fromkeys(["scale", "terms", "embedder", "activation", "dtype"], text),
    "threshold": lambda value: text(value) or number()(value),
}


class Bookmark(NamedTuple):
    """`setup` holds the flags that shaped the learner. The counts cover the rows whose labels were known."""

    setup: dict[str, Any]
    rows: int = 0
    features_crc: int = 0
    labels_crc: int = 0
    tested: int = 0
    exact: int = 0
    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    warming_up: bool = False
    finished: bool = False


_CHECKS = {
    "setup": lambda setup: mapping(setup) and all(k in SETUP and SETUP[k](v) for k, v in setup.items()),
    **dict.fromkeys(["rows", "features_crc", "labels_crc", "tested", "exact"], count()),
    **dict.fromkeys(["true_positives", "false_positives", "false_negatives"], count()),
    **dict.fromkeys(["warming_up", "finished"], flag),
}


def restored(settings: dict[str, Any]) -> Bookmark:
    contents = Contents(settings, {})
    bookmark = Bookmark(**{name: contents.setting(name, is_valid) for name, is_valid in _CHECKS.items()})
    contents.finish()
    return bookmark
