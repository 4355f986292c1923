"""The learners of `fit`'s base models. A new one is a file here and a line in `LEARNERS`."""

import math
from typing import Any

from jaxml.auto.blocks import ANALYSERS
from jaxml.auto.learners.boosted_trees import BoostedTrees
from jaxml.auto.learners.kernel_ridge import KernelRidge
from jaxml.auto.learners.learner import Learner
from jaxml.auto.learners.linear_svm import LinearSVM
from jaxml.errors import InputError, Option
from jaxml.runtime.fields import Damaged, require
from jaxml.storage.objects import plain, require_none_left

__all__ = ["LEARNERS", "BoostedTrees", "KernelRidge", "Learner", "LinearSVM", "restored"]

# The search tries their candidates in this order, so the quickest come first.
LEARNERS: list[type[Learner]] = [
    LinearSVM,
    BoostedTrees,
    KernelRidge,
]


def restored(data: dict[str, Any]) -> Learner:
    """Invert `Learner.to_data`."""
    try:
        kinds = [kind for kind in LEARNERS if kind.key == data.get("learner")]
        require(kinds, "a base model's learner is not known")
        learner: Learner = plain(data, kinds[0], "hyperparameters")
        require_none_left(sorted(data.keys() - learner.to_data().keys()))
        numbers = [*vars(learner).values(), *(weight for _, weight in learner.block_weights)]
        positive = all(0 < number < math.inf for number in numbers if type(number) in (int, float))
        require(positive and set(learner.analysers) <= set(ANALYSERS), "a hyperparameter is out of range")
    except Damaged as fault:
        raise InputError(Option("like"), f" is a damaged model: {fault}. Leave it out.") from None
    return learner
