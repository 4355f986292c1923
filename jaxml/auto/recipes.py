"""The choices that make a member. They do not depend on the rows, so `like=` can use them again."""

from __future__ import annotations

from dataclasses import dataclass

LEARNERS, KERNELS = ("ridge", "svm", "linear"), ("exponential", "rbf")
SOURCES = ("words", "pairs", "characters", "embedding")


@dataclass(frozen=True)
class Recipe:
    learner: str = "ridge"
    sources: tuple[str, ...] = ()  # what is made of text columns
    evened: bool = False  # ranks for measurements, and rarity weights for counts
    weights: tuple[tuple[str, float], ...] = ()  # of a table's blocks
    learnt: bool = False  # whether a first fit gives the features scales for a second
    kernel: str = "exponential"
    width: float = 1.0  # gamma, for rows that are on average a distance of 1 apart
    penalty: float = 0.1  # alpha, or 1 / C
    landmarks: int = 4096  # up to twice as many rows are solved exactly, which costs no more
    passes: float = 4.0  # of the linear solver over the rows

    def is_exact(self, n_rows: int) -> bool:
        return n_rows <= 2 * self.landmarks

    def name(self, n_rows: int) -> str:
        words = [{"ridge": "kernel ridge", "svm": "SVM", "linear": "linear SVM"}[self.learner]]
        if self.learner != "linear":
            words.append(f"{self.kernel} {self.width:g}")
        if self.learner == "ridge" and not self.is_exact(n_rows):
            words.append(f"{self.landmarks} landmarks")
        flags = {"evened columns": self.evened, "weighed blocks": self.weights, "learnt scales": self.learnt}
        words += filter(None, [" + ".join(self.sources)])
        return ", ".join(words + [word for word, holds in flags.items() if holds])
