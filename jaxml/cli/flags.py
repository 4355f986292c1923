"""Flags that several commands share, and help that lists flags in sections."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]
_FORMATS = (
    "csv",
    "tsv",
    "jsonl",
    "json",
    "parquet",
    "feather",
    "xlsx",
    "fasttext",
    "arff",
    "libsvm",
    "npz",
    "mat",
)
_ACTIVATIONS = ("relu", "fourier", "sigmoid", "sine", "hard_limit", "triangular", "radial")


class Flag(click.Option):
    """An option that knows its section of the help."""

    def __init__(self, *arguments: Any, section: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.section = section


class Command(click.Command):
    """A command whose help lists its flags in sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)


class Numbers(click.ParamType):
    """A finite number or one of a few words; with `several`, a tuple of those from a list with commas."""

    name = "number"

    def __init__(self, *words: str, several: bool = False) -> None:
        self._words, self._several = words, several

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        return tuple(map(self._one, value.split(","))) if self._several else self._one(value)

    def _one(self, text: str) -> float | str:
        if text.strip() in self._words:
            return text.strip()
        with contextlib.suppress(ValueError):
            if math.isfinite(number := float(text)):
                return number
        raise click.BadParameter(f"{text!r} is not {' or '.join(['a finite number', *self._words])}.")


class Count(click.IntRange):
    """Whole numbers from `least`, with no range cluttering the help."""

    name = "n"

    def __init__(self, least: int = 1) -> None:
        super().__init__(least, 2**31 - 1)

    def _describe_range(self) -> str:
        return ""

    def fail(self, message: str, param: Any = None, ctx: Any = None) -> Any:
        super().fail(f"pass a whole number from {self.min} to {self.max:,}.", param, ctx)


class Metric(click.Choice):
    """A metric's name. One that ends in a number of labels may have any number, which `fit` checks."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return value if "@" in value else super().convert(value, param, ctx)


def flag(names: str, help: str, kind: Any = None, metavar: str | None = None, **options: Any) -> Any:
    """Declare a flag for `section`. With no `kind` it is a switch. Its value is None if it is not passed."""
    if isinstance(kind, tuple):
        meaning, bracket, default = help.partition(" [")
        kind, metavar, help = click.Choice(kind), "NAME", f"{meaning}: {', '.join(kind)}.{bracket}{default}"
    options |= {"is_flag": True, "default": None} if kind is None else {"type": kind, "metavar": metavar}
    return names.split(), options | {"help": help}


def section(title: str, *flags: Any) -> Decorator:
    """Return a decorator that adds `flags` to a command, listed under `title` in its help."""

    def decorate(function: Any) -> Any:
        for names, options in reversed(flags):
            function = click.option(*names, cls=Flag, section=title, **options)(function)
        return function

    return decorate


def _columns(name: str, help: str) -> Any:
    return flag(name, help, str, "COLUMNS", multiple=True)


reading = section(
    "Reading the file",
    _columns("--labels", "Label columns: a column of tags, names, a pattern such as 'Class*', 6 for the "
             "first six, -6 for the last six, or Mulan's XML file."),
    flag("--no-labels", "The file has no labels."),
    flag("--tags", "A column of tags, whatever it looks like.", str, "COLUMN"),
    _columns("--ids", "Ids: kept in the answers, never learnt from."),
    _columns("--ignore", "Columns to leave out."),
    _columns("--numeric", "Columns to take as numbers."),
    _columns("--categorical", "Columns to take as categories."),
    _columns("--text", "Columns to take as text."),
    _columns("--dates", "Columns to take as dates."),
    flag("--date-order", "The order of day, month and year", ("dmy", "mdy", "ymd")),
    flag("--missing", "A further word that means a missing value.", str, "WORD", multiple=True),
    flag("--format", "The input's format", _FORMATS),
    flag("--sheet", "The sheet of a workbook.", str, "NAME"),
    flag("--split", "The part of an .npz or .mat file", ("train", "test")),
    flag("--header/--no-header", "Whether the first row names the columns."),
    flag("--delimiter", "The character between cells.", str, "CHAR"),
    flag("--decimal", "The decimal mark, '.' or ','.", str, "CHAR"),
    flag("--tag-separator", "What stands between tags.", str, "TEXT"),
    flag("--encoding", "Such as utf-8 or cp1252.", str, "NAME"),
    flag("--index-base", "The first feature index of LIBSVM text.", int, "0|1"),
    flag("--n-features", "The number of features in LIBSVM text.", Count()),
)  # fmt: skip

ELM = (
    flag("--n-hidden", "Hidden units; memory and time grow with the square. [1000]", Count()),
    flag("--ridge", "The regularisation strength of the output weights. [0.5]", Numbers()),
    flag("--activation", "Of the hidden units [relu]", _ACTIVATIONS),
    flag("--forgetting", "The share of the past that each row keeps, such as 0.999. [1]", Numbers()),
    flag(
        "--threshold",
        "A fixed threshold, or learn it for micro_f1, hamming or separation. [micro_f1]",
        Numbers("micro_f1", "hamming", "separation"),
        "VALUE",
    ),
)
EMBEDDER = flag(
    "--embedder", "Also embed text, with this model from the Hugging Face hub or a folder.", str, "NAME"
)
SEED = flag("--seed", "Decides the folds, the landmarks and the hidden layer. [0]", Count(0))
DTYPE = flag("--dtype", "The precision [float32]", ("float32", "float64"))
GROUPS = flag("--groups", "Rows that share this column's value are held out together.", str, "COLUMN")
LEARNING = (
    flag("--scale", "How numeric columns are scaled [auto]", ("auto", "standard", "range", "none")),
    flag(
        "--terms", "What to count in text: any of words, pairs and characters, or none. [words]", str, "LIST"
    ),
    EMBEDDER,
    flag("--min-labels", "Add a row's best labels until it has this many.", Count(0)),
    SEED,
    DTYPE,
)
DEVICE = flag("--device", "Use all devices of a kind [the first GPU, else the CPU]", ("cpu", "gpu"))
MEMORY = flag(
    "--memory-budget", "The most that the work allocates, such as 2GiB. [most of what is free]", str, "SIZE"
)
JSON = flag("--json as_json", "Print JSON.")
QUIET = flag("-q --quiet", "Say only warnings and errors on standard error.")

TARGETS = (
    flag(
        "--precision",
        "Predict only tags of which this share, such as 0.9, will be right.",
        Numbers(),
        "SHARE",
    ),
    flag("--recall", "Predict enough tags to catch this share of the true ones.", Numbers(), "SHARE"),
)
thresholding = section(
    "From scores to labels",
    *TARGETS,
    flag("--top-k", "Predict exactly the k best labels, best first.", Count()),
    flag(
        "--threshold",
        "One threshold for all labels: a probability for a model of fit, else a score.",
        Numbers(),
    ),
    flag("--min-labels", "Add a row's best labels until it has this many.", Count(0)),
)


def given(flags: dict[str, Any], *names: str) -> dict[str, Any]:
    """Return the named flags that the user passed, so that the library's defaults apply to the rest."""
    return {name: flags[name] for name in names if flags.get(name) is not None}
