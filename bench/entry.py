"""Measures jaxml beside other libraries.

    python -m bench                                  lists what can be measured
    python -m bench --sets yeast --profile traces    runs every learner on yeast, and writes JAX traces
    python -m bench svm small --sets yeast scene     runs one part of one benchmark
    python -m bench svm --help                       lists a benchmark's own options

Data comes from datasets.fetch, so JAXML_DATA names its folder. A set or a peer that is missing is skipped.
"""

import argparse
import importlib
import sys
import warnings
from pathlib import Path
from types import ModuleType

from bench import processes
from bench.runs import Run, positive

# A benchmark is a module with `PARTS`, which are functions of a `Run`. It may have `add_options(parser)`,
# and `USUAL`, the parts that run if none is named.
BENCHMARKS = {
    "learners": "bench.learners",
    "fit": "bench.quality.parts",
    "linear": "bench.linear.command",
    "svm": "bench.svm.command",
    "tuning": "bench.tuning",
    "ridge": "bench.ridge.command",
    "aemlsvm": "bench.aemlsvm.command",
    "elm": "bench.elm.command",
    "review": "bench.review",
    "serving": "bench.serving",
    "text": "bench.text",
    "reading": "bench.reading",
    "command": "bench.command",
    "devices": "bench.devices",
    "stress": "bench.stress.command",
}


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments in ([], ["--help"], ["-h"]):
        return _list()
    name, *rest = ["learners", *arguments] if arguments[0].startswith("-") else arguments
    if name not in BENCHMARKS:
        raise SystemExit(f"There is no benchmark {name!r}. Choose one of {', '.join(BENCHMARKS)}.")
    benchmark = importlib.import_module(BENCHMARKS[name])
    options = parse(name, benchmark, rest)
    run = Run(name, options, arguments)
    with processes.profiled(options.profile), warnings.catch_warnings(action="ignore", category=UserWarning):
        for part in options.parts:
            benchmark.PARTS[part](run)
    if options.profile:
        print(f"\nThe traces are in {options.profile}. Open a .trace.json.gz file in Perfetto.")
    return None


def parse(name: str, benchmark: ModuleType, arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        f"python -m bench {name}",
        description="\n".join([benchmark.__doc__ or "", "", *_parts(benchmark)]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, usual = parser.add_argument, getattr(benchmark, "USUAL", list(benchmark.PARTS))
    add("parts", nargs="*", default=usual, metavar="PART", help=f"by default {', '.join(usual)}")
    add("--sets", nargs="+", metavar="SET", help="names, .npz files, or LIBSVM files as TRAIN,TEST")
    add("--repeats", type=positive, default=1, help="how many runs a time is the median of")
    add("--profile", type=Path, metavar="DIR", help="write JAX traces here, which slows the runs")
    add("--json", type=Path, metavar="FILE", help="where the results go; by default to bench/results")
    getattr(benchmark, "add_options", lambda _: None)(parser)
    options = parser.parse_args(arguments)
    if unknown := [part for part in options.parts if part not in benchmark.PARTS]:
        parser.error(f"there is no part {unknown[0]!r}. Choose among {', '.join(benchmark.PARTS)}.")
    return options


def _parts(benchmark: ModuleType) -> list[str]:
    return [f"  {name:<13}{part.__doc__.splitlines()[0]}" for name, part in benchmark.PARTS.items()]


def _list() -> None:
    from jaxml.datasets.fetching import catalogue, data_folder

    print(__doc__)
    for name, path in BENCHMARKS.items():
        benchmark = importlib.import_module(path)
        print(f"{name}: {benchmark.__doc__.splitlines()[0]}", *_parts(benchmark), "", sep="\n")
    print(f"The sets, which are kept in {data_folder()}:\n  {', '.join(sorted(catalogue()))}")
