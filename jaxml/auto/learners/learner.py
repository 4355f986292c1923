"""What the search needs of a learner."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from jaxml.auto.blocks import VALUE_BYTES, Blocks
from jaxml.auto.task import Task
from jaxml.features.steps import MatrixStep
from jaxml.model.scorer import Scorer
from jaxml.selection.stacking import BaseScores

if TYPE_CHECKING:
    from jaxml.auto.plan import Plan


class BaseModel(NamedTuple):
    """A trained base model."""

    learner: Learner
    step: MatrixStep  # makes the scorer's matrix
    scorer: Scorer
    held_out: np.ndarray  # each training row's scores from a fit that saw neither it nor its group

    @property
    def scores(self) -> BaseScores:
        return BaseScores(self.held_out, self.scorer.gives_logits)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learner:
    """A base model's hyperparameters. They do not depend on the rows, so `like=` can use them again.

    The fields here choose the features. A subclass adds its own, and defines `key`, `fit`, `seconds`,
    `words` and `candidates`.
    """

    key: ClassVar[str]  # the learner's name in a model file
    stops_in_time: ClassVar[bool] = (
        False  # whether `fit` reads `task.spare`, so that `seconds` is only its least
    )

    analysers: tuple[str, ...] = ()  # what is made of text columns
    quantiles: bool = False  # ranks for measurements, and rarity weights for counts
    block_weights: tuple[tuple[str, float], ...] = ()

    def fit(self, task: Task) -> BaseModel:
        raise NotImplementedError

    def seconds(self, task: Task) -> float:
        """Estimate how long `fit` takes on two CPU cores."""
        raise NotImplementedError

    def words(self, task: Task) -> list[str]:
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

    def feature_bytes(self, task: Task) -> float:
        """Estimate the memory for making its matrix, and for any blocks that have not been made yet."""
        store = task.store
        new = store.values_in_row(self.analysers) - store.values_in_row(store.analysed(self.analysers))
        return len(task) * VALUE_BYTES * new

    def smaller(self) -> Learner | None:
        """Return a setting that needs less memory, if there is one."""
        return None

    def is_available(self) -> bool:
        """Return whether this machine can train it, and warn if it cannot."""
        return True

    def needs_rows(self, task: Task) -> bool:
        """Return whether the base model would give training rows away, whatever is done to hide them."""
        return False

    def blocks(self, task: Task) -> Blocks:
        """Embeddings make a base model of their own."""
        blocks = task.store.blocks(self.analysers)
        return {block: X for block, X in blocks.items() if block.kind == "embedding"} or blocks

    def name(self, task: Task) -> str:
        options = {"quantile-transformed": self.quantiles, "weighted blocks": self.block_weights}
        words = [*self.words(task), " + ".join(self.analysers), *(word for word, on in options.items() if on)]
        return ", ".join(filter(None, words))

    def to_data(self) -> dict[str, Any]:
        """Return the hyperparameters as they will come back from JSON."""
        return json.loads(json.dumps({"learner": self.key} | vars(self)))
