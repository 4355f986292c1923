"""AEMLSVM and AEMLSVM-DEC beside their paper's figures, the exact solver and a random control."""

import argparse

from bench.aemlsvm import figures, paper
from bench.runs import positive
from bench.svm import runner

PARTS = {
    "paper": paper.experiment,
    "keep": figures.keep,
    "dec": figures.dec,
    "scale": figures.scale,
    "curve": figures.curve,
}
USUAL = ["paper"]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--methods", nargs="+", choices=paper.METHODS, default=list(paper.METHODS))
    add("--keep", type=float, help="the kept fraction: 0.1 by default, and the paper's epsilon in its part")
    runner.add_options(parser)
    add = parser.add_argument_group("the paper's experiment").add_argument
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
    add("--alphas", nargs="+", type=float, default=[1, 2, 4, 8, 16])
    add("--fractions", nargs="+", type=float, default=[0.02, 0.05, 0.1, 0.2])
    add("--max-rows", type=positive, default=3000)
    add("--synthetic-rows", type=positive, default=310_000)
