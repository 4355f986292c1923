"""What a model keeps so that it can learn further rows without the earlier data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxml.ridge.examples import Examples
from jaxml.ridge.sums import Sums
from jaxml.runtime import words


class UpdateState(NamedTuple):
    examples: Examples  # all rows of an exact model; with landmarks, those that are held out
    rows: int
    seed: int
    sums: Sums | None = None
    factor: Any = None  # the tiles of the landmarks' whitening

    def to_arrays(self) -> dict[str, Any]:
        """As a model's leaves and a file hold it. These names are the file format's."""
        arrays = self.examples.to_arrays() | {"counts": np.array([self.rows, self.seed], np.int64)}
        return arrays if self.sums is None else arrays | self.sums._asdict() | {"factor": self.factor}

    @classmethod
    def from_arrays(cls, leaves: Mapping[str, Any], n_features: int, n_labels: int) -> UpdateState:
        arrays = {name: words.whole(part) for name, part in leaves.items()}
        sums = Sums(*(arrays[name] for name in Sums._fields)) if "factor" in arrays else None
        rows, seed = arrays["counts"].tolist()
        return cls(Examples.from_arrays(arrays, n_features, n_labels), rows, seed, sums, arrays.get("factor"))
