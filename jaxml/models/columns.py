"""What a model remembers of its columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from jaxml.data.checks import Matrix, as_features
from jaxml.data.names import in_training_order
from jaxml.errors import InputError, listing


class Preparation(Protocol):
    """Fitted steps from a user's columns to a model's features. Hashable, since it is static under jit."""

    def transform(self, X: Any) -> Any: ...


@dataclass(frozen=True)
class ModelColumns:
    """The width and names that a model was trained with. `n_features` counts prepared features."""

    n_features: int
    feature_names: tuple[str, ...] | None = None
    label_names: tuple[str, ...] | None = None
    preparation: Preparation | None = None

    def features(self, X: Any, dtype: np.dtype, *, in_blocks: bool = False) -> Matrix:
        """Concrete input as checked features in the training order."""
        if self.preparation is not None:
            X = self.preparation.transform(X)
        matrix = as_features(in_training_order(X, self.feature_names, "X"), dtype, in_blocks=in_blocks)
        self.check_shape(matrix.shape)
        return matrix

    def check_traced(self, X: Any) -> None:
        """All that can be checked under the caller's jit."""
        if self.preparation is not None:
            raise InputError(
                "This model prepares its input on the host, which cannot be traced. Call it outside jit."
            )
        self.check_shape(X.shape)

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 2 or shape[1] != self.n_features:
            raise InputError(
                f"X has shape {shape}, but the model takes (rows, {self.n_features} features). "
                "Pass the columns that it was trained on."
            )

    def describe_labels(self, indices: Sequence[int] | np.ndarray) -> str:
        """Labels for a message: by name when they have names, else by column."""
        names = self.label_names
        return listing([str(i) if names is None else repr(names[i]) for i in indices])
