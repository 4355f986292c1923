"""How far `jaxml stream` had come in its input when it saved a state."""

from __future__ import annotations

import dataclasses
from typing import Any

from jaxml.runtime.fields import require
from jaxml.storage.objects import plain, require_keys, require_none_left

# The flags that shape a new learner, with their types. The learner checks the ranges of those that it gets.
SETUP: dict[str, Any] = {
    **dict.fromkeys(["warm_up", "n_hidden", "min_labels", "seed"], int),
    **dict.fromkeys(["ridge", "forgetting", "learning_rate"], float),
    "linear": bool,
    **dict.fromkeys(["scale", "terms", "embedder", "activation", "dtype"], str),
    "threshold": str | float,
}


@dataclasses.dataclass(frozen=True)
class Bookmark:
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

    @classmethod
    def restored(cls, stored: Any) -> Bookmark:
        blank = vars(cls({}))
        require_keys(stored, set(blank))
        values = {name: plain(stored[name], type(value), f"stream.{name}") for name, value in blank.items()}
        setup = values.pop("setup")
        require_none_left(sorted(setup.keys() - SETUP.keys()))
        setup = {name: plain(value, SETUP[name], f"stream.setup.{name}") for name, value in setup.items()}
        require(setup.get("warm_up") != 0, "the setting stream.setup.warm_up is out of range")
        return cls(setup, **values)
