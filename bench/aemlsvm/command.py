"""AEMLSVM and AEMLSVM-DEC beside the exact solver, their paper's baselines and a random control.

Parts:
  paper   the paper's experiment on --sets, at its own settings
  keep    a kept fraction and the paper's epsilon against the exact solver and LIBSVM
  dec     DEC over a range of alpha
  memory  AEMLSVM in 2 GiB
  scale   ten times the rows, synthetic, with a fixed max_rows in 4 GiB
  curve   quality against time as the kept fraction varies, with a plot

All but the first run on --set. Repeats apply to keep, memory and scale, and --reuse-peers to keep.
"""

import argparse
from pathlib import Path

from bench import data
from bench.aemlsvm import figures, paper
from bench.svm import runner

_PARTS = {
    "paper": paper.run,
    "keep": figures.keep,
    "dec": figures.dec,
    "memory": figures.memory,
    "scale": figures.scale,
    "curve": figures.curve,
}


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    for name in {
        name for part in options.parts for name in (options.sets if part == "paper" else [options.set])
    }:
        data.load(name)  # a wrong name should fail now, not after an hour
    bench = runner.Runner("aemlsvm", options)
    for part in options.parts:
        _PARTS[part](bench)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench.aemlsvm", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    add("--methods", nargs="+", choices=paper.METHODS, default=list(paper.METHODS))
    add("--keep", type=float, help="the kept fraction: 0.1 by default, and the paper's epsilon in its part")
    runner.add_options(parser)
    add = parser.add_argument_group("the paper's experiment").add_argument
    add("--sets", nargs="+", default=paper.SETS, metavar="SET", help="names, .npz files, or TRAIN,TEST")
    add("--kernels", nargs="+", choices=["rbf", "poly"], default=["rbf", "poly"])
    add("--C", nargs="+", type=float, default=[1, 2, 4, 6, 8])
    add("--slow-C", nargs="+", type=float, default=[1], metavar="C", help="for LIBSVM, CVM and BVM")
    add(
        "--seconds-per-method",
        type=float,
        default=8.0,
        metavar="S",
        help="jaxml starts no further C after it",
    )
    add("--cap", type=float, default=2.0, metavar="S", help="the most seconds for a label in CVM and BVM")
    add("--alpha", type=float, default=1.0, help="for AEMLSVM-DEC")
    add(
        "--dtype", choices=["auto", "float32", "float64"], default="auto", help="auto: the first to reach tol"
    )
    add = parser.add_argument_group("the other parts").add_argument
    add("--set", default="mediamill")
    add("--alphas", nargs="+", type=float, default=[1, 2, 4, 8, 16])
    add("--fractions", nargs="+", type=float, default=[0.02, 0.05, 0.1, 0.2])
    add("--max-rows", type=runner.positive, default=3000)
    add("--synthetic-rows", type=runner.positive, default=310_000)
    add("--plot", type=Path, metavar="FILE", help="by default beside the JSON file")
    return parser.parse_args(arguments)
