"""What the search needs of a learner."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from jaxml.auto.task import Task
from jaxml.auto.transforms import Transform
from jaxml.model.scorer import Scorer

if TYPE_CHECKING:
    from jaxml.auto.costs import Costs
    from jaxml.auto.plan import Plan


class BaseModel(NamedTuple):
    """A trained base model. Its scores are on the scale of 0/1 targets."""

    learner: Learner
    transform: Transform
    scorer: Scorer
    held_out: np.ndarray  # each training row's scores from a fit that saw neither it nor its group


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learner:
    """A base model's hyperparameters. They do not depend on the rows, so `like=` can use them again.

    The fields here choose the feature transform. A subclass adds its own, and defines `key`, `train`,
    `seconds`, `words` and `candidates`.
    """

    key: ClassVar[str]  # the learner's name in a model file

    analysers: tuple[str, ...] = ()  # what is made of text columns
    quantiles: bool = False  # ranks for measurements, and rarity weights for counts
    block_weights: tuple[tuple[str, float], ...] = ()

    def train(self, transform: Transform, task: Task) -> BaseModel:
        """Train on `transform.matrix()`."""
        raise NotImplementedError

    def seconds(self, costs: Costs) -> float:
        """Estimate how long `train` takes on two CPU cores."""
        raise NotImplementedError

    def words(self, n_rows: int) -> list[str]:
        """Return the learner's name and its own hyperparameters, for people."""
        raise NotImplementedError

    @classmethod
    def candidates(cls, plan: Plan) -> Iterator[Learner]:
        """Yield the settings to try. Each has been tried, or skipped, before the next is asked for."""
        raise NotImplementedError

    @classmethod
    def refinements(cls, plan: Plan) -> Iterator[Learner]:
        """Yield costlier settings, which are tried after every learner's candidates."""
        return iter(())

    def smaller(self) -> Learner | None:
        """Return a setting that needs less memory, if there is one."""
        return None

    def fit(self, task: Task) -> BaseModel:
        blocks = task.store.blocks(self.analysers)
        # Embeddings make a base model of their own.
        blocks = {block: X for block, X in blocks.items() if block.kind == "embedding"} or blocks
        return self.train(
            Transform.fit(blocks, quantiles=self.quantiles, weights=dict(self.block_weights)), task
        )

    def name(self, n_rows: int) -> str:
        options = {"quantile-transformed": self.quantiles, "weighted blocks": self.block_weights}
        words = [
            *self.words(n_rows),
            " + ".join(self.analysers),
            *(word for word, on in options.items() if on),
        ]
        return ", ".join(filter(None, words))

    def to_data(self) -> dict[str, Any]:
        """Return the hyperparameters as they will come back from JSON."""
        return json.loads(json.dumps({"learner": self.key} | vars(self)))
