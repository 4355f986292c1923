"""The commands and their flags. Each imports its work only when it runs, so that `--help` is quick."""

from __future__ import annotations

import time
from typing import Any

import click

from jaxml import __version__
from jaxml.cli import flags
from jaxml.cli.flags import Count, Numbers, flag, section
from jaxml.cli.messages import reporting

_KERNELS = (
    "rbf",
    "linear",
    "polynomial",
    "sigmoid",
    "laplacian",
    "exponential",
    "chi_squared",
    "precomputed",
)
_METRICS = ("micro_f1", "macro_f1", "example_f1", "hamming_loss")
_FIT_METRICS = (*_METRICS, "exact_match", "accuracy", "ranking_loss", "precision@5", "ndcg@5")
_PATH = click.Path(readable=False)
_file = click.argument("file", type=_PATH)
_SAVE_TO = flag("-o --output", "Where to save the model.", _PATH, "MODEL", required=True)
_WRITE_TO = flag(
    "-o --output",
    "Write here, as .csv, .tsv, .jsonl, .json, .parquet or .xlsx. Add .gz, .bz2, .xz or .zst to compress.",
    _PATH,
    "PATH",
)
_FITTING = (
    flag("--time-limit", "Seconds for it all. [until more time no longer helps]", Numbers(), "SECONDS"),
    flags.GROUPS,
    flags.EMBEDDER,
    flag("--like", "Reuse the choices of a model that jaxml fit made, with no search.", _PATH, "MODEL"),
    flag("--hierarchy", "Labels' parents: a table of child and parent, or Mulan's XML.", _PATH, "FILE"),
    flag("--label-descriptions", "A table of each label and its name in words.", _PATH, "FILE"),
    flags.SEED,
    flags.DTYPE,
    flags.DEVICE,
    flags.MEMORY,
)


def _scoring(function: Any) -> Any:
    """Add the arguments and flags of a command that applies a model to a file."""
    placing = section("Options", flags.DEVICE, flags.MEMORY, flags.QUIET)
    return click.argument("model", type=_PATH)(_file(placing(flags.thresholding(flags.reading(function)))))


class _Group(click.Group):
    command_class = flags.Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="jaxml %(version)s")
def jaxml() -> None:
    """Multi-label learning from CSV, JSON, Parquet, Excel, fastText, ARFF, LIBSVM, .npz and .mat files.

    \b
      jaxml fit tags.csv --labels tags -o tags.jaxml
      jaxml evaluate tags.jaxml test.csv --report report.html
      jaxml predict tags.jaxml new.csv

    FILE may be compressed, or - for standard input.
    """


@jaxml.command()
@_file
@section(
    "Options",
    _SAVE_TO,
    flag(
        "--metric",
        f"What to optimise: {', '.join(_FIT_METRICS)}. Any number may replace the 5. [micro_f1]",
        flags.Metric(_FIT_METRICS),
        "NAME",
    ),
    *flags.TARGETS,
    flag("--keep-rows", "Let the model hold training rows, which can make it a little better."),
    *_FITTING,
    flags.JSON,
    flags.QUIET,
)
@flags.reading
def fit(**given: Any) -> None:
    """Make the best model of FILE that there is time for. Ctrl-C keeps the best so far."""
    started = time.monotonic()
    with reporting():
        from jaxml.cli.fit import run

        run(given, started)


@jaxml.command()
@_file
@section(
    "Options",
    _SAVE_TO,
    *flags.LEARNING,
    flags.DEVICE,
    flags.MEMORY,
    flags.JSON,
    flags.QUIET,
)
@section(
    "SVM",
    flag("--kernel", "The kernel [rbf]", _KERNELS),
    flag("--gamma", "A number, scale or auto. [scale]", Numbers("scale", "auto", several=True)),
    flag("-C C", "The cost of an error. [1]", Numbers(several=True)),
    flag("--degree", "Of the polynomial kernel. [3]", Count()),
    flag("--coef0", "Of the polynomial and sigmoid kernels. [0]", Numbers()),
    flag("--dec", "Different error costs: a rare label's positives cost more."),
    flag("--dec-alpha", "As --dec; 1 balances the classes, and more corrects less. [1]", Numbers()),
    flag("--balanced", "scikit-learn's balanced class weights."),
    flag("--tol", "The stopping tolerance. [0.001]", Numbers()),
    flag("--max-steps", "The most steps for one label.", Count()),
)
@section(
    "Tuning the SVM",
    flag("--tune", "Search gamma, C and the costs, then fit thresholds and probabilities. "
         "--gamma and -C may be lists such as 1,10,100."),
    flag("--metric", "What to optimise [micro_f1]", _METRICS),
    flag("--folds cv", "Cross-validation folds. [3]", Count(2)),
    flags.GROUPS,
)  # fmt: skip
@section(
    "Reducing the SVM's rows (approximate)",
    flag("--keep", "The fraction of rows to keep for each label.", Numbers()),
    flag("--epsilon", "Or keep rows until the rest lie within this squared distance.", Numbers()),
    flag("--max-rows", "Or keep at most this many rows for each label.", Count(2)),
    flag("--group-size", "The most rows in a group of the first split.", Count()),
    flag("--block-size", "The most rows in a block of the second split.", Count()),
    flag("--polish", "Go on from the reduced solution to the exact one."),
)
@section(
    "Kernel ridge",
    flag("--ridge-regression", "Train kernel ridge in place of the SVM. It chooses what is not given of "
         "--kernel and --alpha, fits thresholds for --metric, and streams a large file."),
    flag("--alpha", "The regularisation strength. [chosen]", Numbers()),
    flag("--landmarks", "How many, none for the exact model, or auto. [auto]", Numbers("auto", "none"), "N"),
    flag("--for-serving", "Save it without what ridge.update needs, which makes the file far smaller."),
)  # fmt: skip
@section(
    "Linear",
    flag(
        "--linear", "Train linear SVMs in place of the kernel SVM, on words and pairs. It takes -C and --tol."
    ),
    flag("--tree/--no-tree", "Whether to group the labels in a tree. [past 1,024 labels]"),
)
@section("ELM", flag("--elm", "Train the stream learner in place of the SVM."), *flags.ELM)
@flags.reading
def train(**given: Any) -> None:
    """Train a model of your choice on FILE, and save it with its preparation."""
    with reporting():
        from jaxml.cli.train import run

        run(given)


@jaxml.command()
@section(
    "Options",
    _WRITE_TO,
    flag("--scores", "Add every label's raw score."),
    flag("--probabilities", "Add every label's probability, from fit, --tune or --ridge-regression."),
    flag("--jsonl", "Write JSON Lines in place of CSV."),
)
@_scoring
def predict(**given: Any) -> None:
    """Label each row of FILE, as CSV or in the format that -o names."""
    with reporting():
        from jaxml.cli.predict import run

        run(given)


@jaxml.command()
@section(
    "Options",
    flags.JSON,
    flag("--report", "Also write one self-contained HTML page with plots.", _PATH, "PATH"),
    flag("--against", "Also say whether the model is better than this other one.", _PATH, "MODEL"),
    flag("--convention", "How empty rows and labels count [sklearn]", ("sklearn", "mulan")),
)
@_scoring
def evaluate(**given: Any) -> None:
    """Measure a model against the labels of FILE."""
    with reporting():
        from jaxml.cli.evaluate import run

        run(given)


@jaxml.command()
@_file
@section(
    "Options",
    _WRITE_TO,
    flag("--limit", "The most doubts to rank. [2000]", Count()),
    *_FITTING,
    flags.QUIET,
)
@flags.reading
def review(**given: Any) -> None:
    """List the tags of FILE that are likeliest to be missing or wrong."""
    started = time.monotonic()
    with reporting():
        from jaxml.cli.review import run

        run(given, started)


@jaxml.command()
@click.argument("model", type=_PATH)
@_file
@section(
    "Options",
    flag("--row", "The row of FILE, from 1. [1]", Count()),
    flag("--label", "A label to explain. [those predicted for the row]", str, "NAME", multiple=True),
    flag("--training", "The training file, to show the rows that did most.", _PATH, "FILE"),
    flag("--top", "How many to show for and against. [5]", Count()),
    flags.JSON,
    flags.QUIET,
)
@flags.reading
def explain(**given: Any) -> None:
    """Show the words, columns and training rows behind one row's labels."""
    with reporting():
        from jaxml.cli.explain import run

        run(given)


@jaxml.command()
@_file
@section(
    "Options",
    flag("-o --output", "Save the state here, on the way and at the end.", _PATH, "STATE"),
    flag("--resume", "Go on from the row at which STATE was saved, if it exists."),
    flag("--overwrite", "Replace the stream that STATE holds."),
    flag("--from start", "Start from this saved state, and learn FILE from its first row.", _PATH, "STATE"),
    flag("--checkpoint-every", "Rows between saves; a minute at most. [10000]", Count()),
    flag("--report-every", "Rows between lines of running metrics. [1000]", Count()),
    flag("--summary", "Print only the final metrics, and no answers."),
    flag("--scores", "Add every label's raw score. Needs --jsonl."),
    flag("--jsonl --json jsonl", "Write JSON Lines in place of CSV, or the --summary as one JSON object."),
    flags.DEVICE,
    flags.QUIET,
)
@section(
    "A new learner",
    flag("--warm-up", "The first rows, from which scales, categories and words are taken. [1024]", Count()),
    flag("--linear", "Learn by online logistic regression, which suits texts, in place of the ELM."),
    flag("--learning-rate", "The step size of --linear. [1.5]", Numbers()),
    *flags.ELM,
    *flags.LEARNING,
)
@flags.reading
def stream(**given: Any) -> None:
    """Answer each row of a file or pipe, then learn from it."""
    with reporting():
        from jaxml.cli.stream import run

        run(given)


@jaxml.command()
@click.argument("file", type=_PATH, metavar="FILE_OR_MODEL")
@section("Options", flags.JSON, flags.QUIET)
@flags.reading
def info(**given: Any) -> None:
    """Describe a data file or a model."""
    with reporting():
        from jaxml.cli.info import run

        run(given)


@jaxml.command()
@click.argument("model", type=_PATH)
@section(
    "Options",
    flag("--port", "The port to listen on, or 0 for any free one. [8000]", click.IntRange(0, 65535), "N"),
    flag("--host", "The address to listen on. 0.0.0.0 lets other machines in. [127.0.0.1]", str, "ADDRESS"),
    flag("--max-rows", "The most rows in a request. [1000]", Count()),
    flag("--max-bytes", "The largest request body. [4194304]", Count()),
    flags.QUIET,
)
def serve(**given: Any) -> None:
    """Answer POST /predict with a model's tags, over HTTP."""
    with reporting():
        from jaxml.cli.serve import run

        run(given)


@jaxml.command()
@section("Options", flags.JSON)
def devices(**given: Any) -> None:
    """List the devices that JAX finds, and the one that is used."""
    with reporting():
        from jaxml.cli.devices import run

        run(given)
