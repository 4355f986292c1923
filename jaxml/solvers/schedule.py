"""The solver's loops and sizes for each layout. The mathematics in `dual` and `pairs` is shared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxml.runtime import compiled
from jaxml.runtime.backend import Layout
from jaxml.runtime.indexing import at, put
from jaxml.solvers import keys, reads

if TYPE_CHECKING:
    from jaxtyping import Array

T = TypeVar("T")

# Each number of lanes compiles. So a call has the schedule's own, or the first of these that will do.
_FEWER_LANES = (8, 32)


@dataclass(frozen=True)
class Schedule:
    """The CPU's schedule: one label for each core, since a vmapped loop runs until its slowest lane ends.

    A schedule changes the order and the shape of the work, never the problem or the stopping rule.
    """

    lanes: int = 1  # labels that one call advances together, through vmap
    working_set: int = 64  # rows that a round optimises: more need fewer rounds, but each step costs more
    whole_rows: int = 5120  # up to here, steps on all rows are about as fast as rounds, and compile sooner
    calls_per_turn: int = 1  # before the host reviews the labels: more save transfers, and leave lanes idle
    turns_per_check: int = 16  # the labels that finish meanwhile share one sweep of the matrix

    # XLA's CPU code vectorises an elementwise maximum, but not a reduction across interleaved groups. So
    # selection first folds the rows onto themselves. More folds leave less to reduce, and cost more calls.
    folds: ClassVar[int] = 16
    writes_in_place: ClassVar[bool] = True  # a step sets its two coefficients, and does not rewrite all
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
        """Return the schedule with the fewest lanes that hold `labels`, or else with all."""
        return replace(self, lanes=next((count for count in self.lane_counts if count >= labels), self.lanes))

    def rounds(self, rows: int) -> int:
        """Return the rounds in one compiled call. Ctrl-C and progress wait for a call to end."""
        return max(16, min(512, 2**24 // rows))

    def repeat(
        self, step: Callable[[T], T], start: T, live: Callable[[T], Array], most: int, unroll: int
    ) -> T:
        """Apply `step` while the state is `live`, which is at most `most` times."""
        return lax.while_loop(live, step, start)

    def if_live(self, live: Array, amount: Any) -> Any:
        """Return `amount`, or 0 if the state has finished. For use within a step of `repeat`."""
        return amount

    def best(self, ranks: Array, values: Array) -> tuple[Array, Array]:
        """Return the largest key, and the value at its position."""
        return (best := ranks.max()), at(values, keys.position(best, len(ranks)))

    def write(self, values: Array, rows: Array, new: Array, repeated: Array) -> Array:
        """Set values[rows] = new, skipping rows that are `repeated` from earlier in `rows`."""

        def backwards(turn: Array, values: Array) -> Array:
            return put(values, at(rows, len(rows) - turn), at(new, len(rows) - turn))

        return lax.fori_loop(1, len(rows) + 1, backwards, values)

    def whole(self, function: Callable[..., T]) -> Callable[..., T]:
        """Prepare `function` to be an entire compiled call on one device."""
        return compiled.fused(function)

    def batchable(self, function: Callable[..., T]) -> Callable[..., T]:
        """Prepare one label's `function` for a `vmap` over labels, within the caller's own program."""
        return jax.custom_batching.sequential_vmap(function)

    block = staticmethod(reads.lazy_block)
    add_rows = staticmethod(reads.add_rows)
    add_passes = staticmethod(reads.add_passes)


@dataclass(frozen=True)
class VmappedSchedule(Schedule):
    """The GPU's schedule. Launches and loop conditions are costly there, and wide arrays are cheap.

    So many labels advance together, in loops of a fixed length whose idle turns are masked.
    """

    lanes: int = 128
    working_set: int = 512
    whole_rows: int = 0
    calls_per_turn: int = 8
    turns_per_check: int = 1

    folds: ClassVar[int] = 1
    writes_in_place: ClassVar[bool] = False
    rows_per_pass: ClassVar[int] = reads.ROWS_PER_WIDE_PASS

    @property
    def steps(self) -> int:
        """The most pair steps in one round. With the turn that only chooses a pair, it is a power of two."""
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
        """Return the largest key and its value from one reduction, which saves a launch."""

        def larger(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
            return jnp.maximum(a[0], b[0]), jnp.where(a[0] > b[0], a[1], b[1])

        return lax.reduce((ranks, values), (keys.NONE, jnp.zeros((), values.dtype)), larger, (0,))

    def write(self, values: Array, rows: Array, new: Array, repeated: Array) -> Array:
        rows = jnp.where(repeated, len(values), rows)
        return values.at[rows].set(new, mode="drop", wrap_negative_indices=False)

    def whole(self, function: Callable[..., T]) -> Callable[..., T]:
        return function

    batchable = whole
    block = staticmethod(reads.whole_block)
    add_rows = staticmethod(reads.add_rows_in_lanes)
    add_passes = staticmethod(reads.add_passes_together)


THREADED, VMAPPED = Schedule(), VmappedSchedule()


def of(layout: Layout) -> Schedule:
    """Return the schedule for a layout."""
    return VMAPPED if layout.vmapped else THREADED
