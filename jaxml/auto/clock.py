"""The time limit. Without one the clock decides nothing, so that a busy machine gives the same model."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field


@dataclass
class Clock:
    """Work is estimated roughly, in seconds on two cores. The clock learns how this machine compares."""

    limit: float = math.inf
    started: float = field(default_factory=time.monotonic)
    # Sums over the work so far. They start at a second each, so one odd timing says little.
    _estimated: float = 1.0
    _taken: float = 1.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def record(self, estimated: float, taken: float) -> None:
        self._estimated += estimated
        self._taken += taken

    def real(self, estimated: float) -> float:
        """Convert an estimate to seconds on this machine."""
        return estimated * self._taken / self._estimated

    def left(self) -> float:
        return self.limit - self.elapsed
