"""How the one solver runs under each layout. The mathematics calls these methods, and asks no more."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import jax.numpy as jnp
from jax import lax

from jaxml.runtime.backend import Layout
from jaxml.runtime.indexing import at
from jaxml.solvers import keys, reads

if TYPE_CHECKING:
    from jaxtyping import Array

T = TypeVar("T")

# Each number of lanes compiles. So a call has the schedule's own, or the first of these that will do.
_FEWER_LANES = (8, 32)
_FEW_TASKS = 64


@dataclass(frozen=True)
class Schedule:
    """Each core takes one label, since a vmapped loop runs until its slowest lane ends.

    A schedule changes the order and the shape of the work, never the problem or the stopping rule.
    """

    lanes: int = 1  # labels that one call advances together, through vmap
    working_set: int = 128  # rows that a round optimises: more need fewer rounds, but each step costs more
    whole_rows: int = 3584  # up to this many rows, steps on all of them cost less than choosing a set
    calls_per_turn: int = 1  # before the host reviews the labels: more save transfers, and leave lanes idle
    turns_per_check: int = 16  # the labels that finish meanwhile share one sweep of the matrix

    # XLA's CPU code vectorises an elementwise maximum, but not a reduction across interleaved groups. So
    # selection first folds the rows onto themselves. More folds leave less to reduce, and cost more calls.
    folds: ClassVar[int] = 16
    # Up to this many coefficients, a step rewrites all in one pass. More are worth a call for each of two.
    rewritten_rows: ClassVar[float] = 256
    rows_per_pass: ClassVar[int] = reads.ROWS_PER_PASS

    @property
    def sweep_labels(self) -> int:
        """The most labels in one sweep of the matrix, which is also the most that a thread has in hand."""
        return self.lanes * self.turns_per_check

    @property
    def lane_counts(self) -> list[int]:
        return [*(count for count in _FEWER_LANES if count < self.lanes), self.lanes]

    @property
    def steps(self) -> int:
        """The most pair steps in one round."""
        return 4 * self.working_set

    @property
    def update_vectors(self) -> int:
        """The float64 vectors of scratch that adding rows of the matrix takes."""
        return 0

    def narrowed(self, labels: int) -> Schedule:
        """With the fewest lanes that hold this many labels, or else with all."""
        return replace(self, lanes=next((count for count in self.lane_counts if count >= labels), self.lanes))

    def for_tasks(self, count: int) -> Schedule:
        """Steps on all rows compile in a third of the time, which repays a few tasks for slower steps."""
        return replace(self, whole_rows=self.whole_rows * 10 // 7) if count <= _FEW_TASKS else self

    def rounds(self, rows: int) -> int:
        """Rounds in one compiled call. Ctrl-C and progress wait for a call to end."""
        return max(8, min(256, 2**23 // rows))

    def repeat(
        self, step: Callable[[T], T], start: T, live: Callable[[T], Array], most: int, unroll: int
    ) -> T:
        """Applies `step` while the state is `live`, which is at most `most` times."""
        return lax.while_loop(live, step, start)

    def if_live(self, live: Array, amount: Any) -> Any:
        """Within a step of `repeat`: `amount`, or 0 if the state has finished."""
        return amount

    def best(self, ranks: Array, values: Array) -> tuple[Array, Array]:
        """The largest key, and the value at its position."""
        return (best := ranks.max()), at(values, keys.position(best, len(ranks)))

    block = staticmethod(reads.lazy_block)
    add_rows = staticmethod(reads.add_rows)
    add_passes = staticmethod(reads.add_passes)


@dataclass(frozen=True)
class VmappedSchedule(Schedule):
    """A GPU pays for each launch and each loop condition that goes back to the host, and hardly for width.

    So many labels advance together, in loops of a fixed length whose idle turns are masked.
    """

    lanes: int = 128
    working_set: int = 512
    whole_rows: int = 0
    calls_per_turn: int = 8
    turns_per_check: int = 1

    folds: ClassVar[int] = 1
    rewritten_rows: ClassVar[float] = math.inf
    rows_per_pass: ClassVar[int] = reads.ROWS_PER_WIDE_PASS

    @property
    def steps(self) -> int:
        """The turn that only chooses makes this a round number."""
        return self.working_set // 2 - 1

    @property
    def update_vectors(self) -> int:
        return 2 * reads.passes_at_once(self.lanes)

    def rounds(self, rows: int) -> int:
        return 4

    def repeat(
        self, step: Callable[[T], T], start: T, live: Callable[[T], Array], most: int, unroll: int
    ) -> T:
        return lax.fori_loop(0, most, lambda _, state: step(state), start, unroll=unroll)

    def if_live(self, live: Array, amount: Any) -> Any:
        return jnp.where(live, amount, 0)

    def best(self, ranks: Array, values: Array) -> tuple[Array, Array]:
        """One reduction for both saves a launch."""

        def larger(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
            return jnp.maximum(a[0], b[0]), jnp.where(a[0] > b[0], a[1], b[1])

        return lax.reduce((ranks, values), (keys.NONE, jnp.zeros((), values.dtype)), larger, (0,))

    block = staticmethod(reads.whole_block)
    add_rows = staticmethod(reads.add_rows_in_lanes)
    add_passes = staticmethod(reads.add_passes_together)


THREADED, VMAPPED = Schedule(), VmappedSchedule()


def of(layout: Layout) -> Schedule:
    return VMAPPED if layout.vmapped else THREADED
