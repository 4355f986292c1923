"""Compiles every hot function for an H100 with no GPU present, and checks the memory plan against XLA's.

    python -m bench.gpu_compile [--hardware h100.txtpb] [--json FILE]

It needs JAX for CUDA, and XLA's description of the card. It proves that the functions compile, what
they allocate and how many kernels they launch. It says nothing of speed. Exits with 1 if a fit would
exceed its plan or its budget, or if the loops of rounds and steps have no fixed trip count.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax

from bench import capacity, data, hlo, hot
from jaxml.runtime import memory
from jaxml.solvers.plan import SolverPlan

MEDIAMILL, LARGE = hot.Shape(30993, 120, 101), hot.Shape(100_000, 120, 101)
CARD = int(79 * 2**30 * capacity.DEFAULT_SHARE)  # the default budget on an idle H100
# Each case's shape, its budget and its number of cards.
CASES = {
    "mediamill": (MEDIAMILL, CARD, 1),
    "mediamill with 6 labels": (MEDIAMILL._replace(labels=6), CARD, 1),
    "100,000 rows": (LARGE, CARD, 1),
    "100,000 rows in 16GiB": (LARGE, 16 * 2**30, 1),
    "100,000 rows in 16GiB on each of 4 cards": (LARGE, 16 * 2**30, 4),
}
HIDDEN = 1000


class Compiled(NamedTuple):
    arguments: int  # bytes, as are the next two
    results: int
    scratch: int
    body: hlo.Body

    @property
    def peak(self) -> int:
        return self.arguments + self.results + self.scratch


def cards(hardware: Path | None) -> list[Any]:
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_platforms", "cpu")
    from jax.experimental import topologies

    if hardware is None or not hardware.is_file():
        raise SystemExit(
            "Pass XLA's description of the card with --hardware, or put h100.txtpb in JAXML_DATA."
        )
    try:
        config = hardware.read_text()
        return topologies.get_topology_desc(platform="cuda", target_config=config, topology="1x1x4").devices
    except (RuntimeError, NotImplementedError) as error:
        raise SystemExit(f'JAX cannot compile for CUDA ({error}). Run pip install ".[cuda13]".') from None


def compile_all(calls: dict[str, hot.Call], device: Any) -> dict[str, Compiled]:
    print(f"  {'':20}{'arguments':>11}{'results':>11}{'scratch':>11}{'branches':>10}  kernels")
    results = {}
    for name, call in calls.items():
        with jax.enable_x64(True):
            program = call.trace(device).lower().compile()
        use, body = program.memory_analysis(), hlo.launches(program.as_text())
        new = use.output_size_in_bytes - use.alias_size_in_bytes
        results[name] = Compiled(use.argument_size_in_bytes, new, use.temp_size_in_bytes, body)
        sizes = "".join(f"{memory.show(size):>11}" for size in results[name][:3])
        print(f"  {name:20}{sizes}{sum(part.branches for part in body):>10}  {body}", flush=True)
    return results


def peak(layout: SolverPlan, compiled: dict[str, Compiled]) -> int:
    """The most that one card holds: what is resident, and the largest call beside it."""
    side = layout.matrix.side(layout.size)
    resident = compiled["tile write"].arguments - 4 * side**2
    with_matrix = ["tile write", "gradient check", *([] if layout.block else ["solver chunk"])]
    return max(one.peak + (0 if name in with_matrix else resident) for name, one in compiled.items())


def describe(layout: SolverPlan) -> str:
    if layout.block:
        return f"blocks of {layout.block} rows and a cache of {layout.cached_rows}"
    return "columns sharded" if layout.sharded else "whole matrix"


def per_turn(body: hlo.Body, work: int) -> float:
    """Kernels for each of `work` units that the busiest loop in `body` gets through."""
    return max(loop.kernels * (loop.trips or 1) for loop in list(body)[1:]) / work


def check_fit(name: str, shape: hot.Shape, budget: int, devices: list[Any]) -> dict[str, Any]:
    layout = hot.planned(shape, budget, devices)
    print(f"\n{name}: {describe(layout)}, {layout.schedule.lanes} lanes")
    compiled = compile_all(hot.training(shape, layout), devices[0])
    chunk, used = compiled["solver chunk"].body, peak(layout, compiled)
    step = per_turn(chunk, layout.schedule.steps)
    # Only the update, which reads as many rows as changed, has an open count.
    fixed = sum(not part.trips for part in chunk) <= 1 and not any(part.branches for part in chunk)
    print(f"  XLA's peak {memory.show(used)}, plan {memory.show(layout.bytes)}, budget {memory.show(budget)}")
    print(f"  {step:.1f} kernels per solver step, which advances every lane")
    if not (layout.block or layout.sharded):
        (turn,) = compile_all({"update alone": hot.update(layout)}, devices[0])["update alone"].body.loops
        print(f"  a turn of the update reads {memory.show(turn.gathered)} of the matrix")
    return {
        "layout": describe(layout),
        "peak": used,
        "plan": layout.bytes,
        "budget": budget,
        "kernels_per_step": step,
        "passed": used <= layout.bytes <= budget and fixed,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--hardware", type=Path, default=data.own_file("h100.txtpb"), help="XLA's description of a card"
    )
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    devices = cards(options.hardware)
    print(f"Compiling for {devices[0].device_kind} with jax {jax.__version__}. Nothing is run.")
    print("Under kernels, 4 x (20) is a loop of 4 turns with 20 launches each, and ? is an open count.")
    fits = {name: check_fit(name, shape, budget, devices[:n]) for name, (shape, budget, n) in CASES.items()}
    print(f"\nAt any number of rows, with {HIDDEN} hidden units")
    side = hot.planned(LARGE, CARD, devices[:1]).matrix.tile_side
    blocks = compile_all(hot.others(MEDIAMILL, side, HIDDEN), devices[0])["stream blocks"].body
    per_block = max(loop.kernels for loop in blocks.loops)
    print(f"  {per_block} kernels per RLS block")
    if options.json:
        options.json.write_text(json.dumps({"fits": fits, "kernels_per_rls_block": per_block}, indent=2))
    if failed := [name for name, fit in fits.items() if not fit["passed"]]:
        raise SystemExit(f"Over its plan or budget, or with a loop of open count: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
