"""Loading a model, and scoring a file with it block by block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from scipy import sparse

from jaxml.cli.files import noted
from jaxml.cli.flags import given
from jaxml.cli.messages import flag, say
from jaxml.data.labels import Labels
from jaxml.datasets import Dataset, reader
from jaxml.errors import InputError, counting_rows_from
from jaxml.io.options import Options
from jaxml.model import prediction, running
from jaxml.model.model import Model
from jaxml.model.scorer import SearchingScorer
from jaxml.model.scores import Scores
from jaxml.model.targets import with_target
from jaxml.storage import files

# A block has at most this many rows, and this many scores or dense features. More would gain no speed.
_BLOCK_ROWS, _BLOCK_CELLS = 8192, 2**22


def check_device(flags: dict[str, Any]) -> None:
    if flags.get("device") is not None:
        running.engines().first_device(flags["device"])


def loaded(flags: dict[str, Any], name: str = "model") -> Any:
    """Return the model or the stream state that the flags name, with any target that they set."""
    if given(flags, "precision", "recall") and (other := given(flags, "top_k", "threshold", "min_labels")):
        raise InputError(f"{flag(next(iter(other)))} would undo --precision or --recall. Pass one of them.")
    return targeted(files.load(flags[name], devices=flags.get("device")), flags)


def targeted(model: Any, flags: dict[str, Any]) -> Any:
    if wanted := given(flags, "precision", "recall"):
        model = with_target(model, **wanted)
        say(
            "On held-out rows, a probability threshold of {:.3f} predicted tags of which {:.1%} were right, "
            "and caught {:.1%} of the true ones.".format(*model.target)
        )
    return model


def unlabelled(options: Options, schema: Any) -> Options:
    """For a command that only answers: whatever the label columns hold must not be able to fail."""
    unasked = schema.header and options.labels is None and options.tags is None
    return replace(options, labels=False) if unasked else options


class Scored(NamedTuple):
    """A block of a file with its scores, which a label tree has only for each row's best labels."""

    block: Dataset
    scores: Scores
    predicted: sparse.csr_array


def scored(model: Model, flags: dict[str, Any], options: Options, *, quiet: bool = False) -> Iterator[Scored]:
    schema: Any = reader.schema_of(model)
    best, searches = (
        prediction.first_searched(model, flags["min_labels"], flags["top_k"]),
        is_searching(model),
    )
    width = max(best if searches else model.n_labels, schema.n_features if schema.index_base is None else 0)
    rows = min(_BLOCK_ROWS, max(1, _BLOCK_CELLS // width))
    labelling, done = prediction.labelling(model, **given(flags, "top_k", "threshold", "min_labels")), 0
    placement = {"memory_budget": flags["memory_budget"], "devices": flags["device"]}
    blocks = reader.blocks(flags["file"], options, schema, rows=rows, implied=added_parents(model))
    for block in blocks if quiet else map(noted, blocks):
        with counting_rows_from(done):
            if searches:
                count: int | None = best
                while count:
                    scores = Scores(*prediction.top_labels(model, block._table, k=count, **placement)[::-1])
                    count = running.searched_next(model, scores, labelling)
            else:
                scores = Scores(prediction.decision_function(model, block._table, **placement))
        predicted = scores.as_sparse(labelling(scores), model.n_labels)
        yield Scored(block, scores, model._rule.hierarchy.closed(predicted) if searches else predicted)
        done += len(block)


def is_searching(model: Model) -> bool:
    return isinstance(model._scorer, SearchingScorer)


def added_parents(model: Model) -> list[str]:
    """Return the labels that came from the model's hierarchy, and from no column of its training file."""
    parents = (model._names[j] for j in model._rule.hierarchy.parents)
    return [name for name in parents if name not in model._schema.label_columns]


def with_parents(model: Model, labels: Labels) -> Labels:
    """Return a file's labels, with those that the model's hierarchy implies."""
    if not (hierarchy := model._rule.hierarchy):
        return labels
    return (
        hierarchy.implied(labels) if is_searching(model) else Labels.of_signs(hierarchy.signs(labels.signs))
    )
