"""What a compiled GPU program launches, read from XLA's text of it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

# Instructions that only name or regroup buffers.
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all", "opt-barrier"}
_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%?[\w.-]+ = (.*?) ([a-z][\w-]*)\((.*)$")
_HEADER = re.compile(r"^(ENTRY )?%?([\w.-]+) \(.*\{$")


@dataclass
class Body:
    """One pass through a computation. A library call counts as one kernel, a branch as its lighter arm."""

    trips: int | None = 1  # None when the device has to report, on every turn, whether to go on
    kernels: int = 0
    branches: int = 0
    gathered: int = 0  # bytes of float32 that its kernels read by index
    loops: list["Body"] = field(default_factory=list)

    def __iter__(self) -> Iterator["Body"]:
        yield self
        for loop in self.loops:
            yield from loop

    def __str__(self) -> str:
        inner = [f"{loop.trips or '?'} x ({loop})" for loop in self.loops]
        return " + ".join([str(self.kernels), *inner])


def launches(text: str) -> Body:
    computations: dict[str, list[tuple[str, ...]]] = {}
    for line in text.splitlines():
        if header := _HEADER.match(line):
            current = computations["ENTRY" if header[1] else header[2]] = []
        elif instruction := _INSTRUCTION.match(line):
            current.append(instruction.groups())

    def gathered(name: str) -> int:
        shapes = (
            re.match(r"f32\[([\d,]+)\]", shape) for shape, kind, _ in computations[name] if kind == "gather"
        )
        return sum(4 * math.prod(map(int, shape[1].split(","))) for shape in shapes if shape)

    def read(name: str, body: Body) -> Body:
        for _, operation, details in computations[name]:
            if operation == "while":
                trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', details)
                body.loops.append(read(_named("body", details), Body(trips and int(trips[1]))))
            elif operation == "call":
                read(_named("to_apply", details), body)
            elif operation == "conditional":
                read(
                    min(_arms(details), key=lambda arm: sum(part.kernels for part in read(arm, Body()))), body
                )
                body.branches += 1
            elif operation not in _FREE and not operation.endswith("-done"):
                body.kernels += 1
                body.gathered += gathered(_named("calls", details)) if operation == "fusion" else 0
        return body

    return read("ENTRY", Body())


def _arms(details: str) -> list[str]:
    if listed := re.search(r"branch_computations=\{(.*?)\}", details):
        return re.findall(r"[\w.-]+", listed[1])
    return [_named(f"{side}_computation", details) for side in ("true", "false")]


def _named(attribute: str, details: str) -> str:
    return re.search(rf"\b{attribute}=%?([\w.-]+)", details)[1]
