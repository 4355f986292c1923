"""How the one solver is laid out on a kind of device."""

from __future__ import annotations

from dataclasses import dataclass

from jaxml.runtime import devices
from jaxml.runtime.devices import Device


@dataclass(frozen=True)
class Schedule:
    """Changes the order and the shape of the work, never the problem or the stopping rule."""

    lanes: int  # labels that one call advances together, through vmap
    working_set: int  # rows that a round optimises: more need fewer rounds, but each step costs more
    fixed_trips: bool  # every loop runs a count known at compile time, and idle turns are masked
    whole_rows: int = 0  # up to this many rows, steps on all of them cost less than choosing a set
    visits: int = 1  # to the device between checks: the labels that finish meanwhile share one sweep

    @property
    def sweep_labels(self) -> int:
        """The most labels in one sweep of the matrix, which is also the most that a thread has in hand."""
        return self.lanes * self.visits

    def rounds(self, rows: int) -> int:
        """Rounds in one compiled call. Ctrl-C and progress wait for a call to end."""
        return 4 if self.fixed_trips else max(8, min(256, 2**23 // rows))

    @property
    def steps(self) -> int:
        """The most pair steps in one round. The turn that only chooses makes a fixed count a round number."""
        return self.working_set // 2 - 1 if self.fixed_trips else 4 * self.working_set


# A vmapped loop runs until its slowest lane ends, and lanes gain a CPU nothing: each core takes one label.
CPU = Schedule(lanes=1, working_set=128, fixed_trips=False, whole_rows=3584, visits=16)
# A GPU pays for each launch and for each loop condition that goes back to the host, and hardly for width.
GPU = Schedule(lanes=128, working_set=512, fixed_trips=True)


def for_device(device: Device) -> Schedule:
    return CPU if devices.on_host(device) else GPU
