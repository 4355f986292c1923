"""`jaxml stream`: where it starts, what it prints and when it saves."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import jax

from jaxml import elm, linear
from jaxml.cli import models, signals
from jaxml.cli.answers import Answers
from jaxml.cli.destinations import claim_model
from jaxml.cli.files import is_same, name_of, need_labels, noted, options_of
from jaxml.cli.flags import given
from jaxml.cli.messages import flag, say
from jaxml.cli.stream_learner import StreamLearner, passed, quality
from jaxml.cli.tables import print_facts, shown
from jaxml.cli.writers import Csv, JsonLines
from jaxml.datasets import Dataset, reader
from jaxml.errors import InputError
from jaxml.model.scores import Scores
from jaxml.model.stream import StreamState
from jaxml.storage import files
from jaxml.storage.bookmark import SETUP, Bookmark
from jaxml.storage.container import is_model_file

_BLOCK_ROWS, _CHECKPOINT_ROWS, _REPORT_ROWS = 1024, 10_000, 1000
# On a slow pipe, a kill loses at most about this much learning.
_CHECKPOINT_SECONDS = 60


def run(flags: dict[str, Any]) -> None:
    options = options_of(flags)
    _check(flags)
    learner, saved = _start(flags)
    blocks = reader.blocks(
        flags["file"], options, reader.schema_of(learner.state), rows=_BLOCK_ROWS, add_labels=True
    )
    running = _Run(flags, learner, saved)
    try:
        for block in _after_learnt_rows(map(noted, blocks), learner.mark, flags):
            need_labels(block, flags["file"])
            for piece in running.learner.pieces(block):
                running.take(piece)
        running.finish()
    except BaseException:
        with signals.ignored():
            if running.save():  # rows from a pipe cannot be had again
                say(f"Saved {flags['output']} at row {running.learner.mark.rows:,}.")
        raise


def _check(flags: dict[str, Any]) -> None:
    if flags["output"]:
        claim_model(flags["output"], flags["file"], *flags["labels"])
    elif needy := given(flags, "resume", "overwrite", "checkpoint_every"):
        raise InputError(f"{flag(next(iter(needy)))} needs a file for the state. Name one with -o.")
    if flags["resume"] and flags["overwrite"]:
        raise InputError("--overwrite contradicts --resume. Pass one of them.")
    if flags["scores"] and (flags["summary"] or not flags["jsonl"]):
        raise InputError(
            "--scores needs --jsonl and no --summary, since a stream's labels can grow in number."
        )
    if flags["start"] and (idle := given(flags, *SETUP)):
        raise InputError(f"{flag(next(iter(idle)))} shapes a new learner, but --from has one. Leave one out.")
    if flags["linear"] and (idle := given(flags, "n_hidden", "ridge", "activation", "forgetting", "seed")):
        raise InputError(f"{flag(next(iter(idle)))} belongs to the ELM. Leave out either it or --linear.")
    if flags["learning_rate"] is not None:
        if not (flags["linear"] or flags["resume"]):
            raise InputError("--learning-rate belongs to the linear learner. Add --linear, or leave it out.")
        linear.init(1, 1, learning_rate=flags["learning_rate"])
    models.check_device(flags)
    # A learner of one unit has the settings checked now, and not after the warm-up.
    if doubtful := given(flags, "ridge", "forgetting", "threshold"):
        elm.init(jax.random.key(0), 1, 1, n_hidden=1, **doubtful, **given(flags, "dtype"))


def _start(flags: dict[str, Any]) -> tuple[StreamLearner, Bookmark]:
    """The learner to go on with, and the place up to which rows were answered before."""
    output, device, setup = flags["output"], flags["device"], given(flags, *SETUP)
    exists = bool(output) and Path(output).expanduser().is_file()
    continues = exists and is_same(output, flags["start"])
    if flags["resume"] and exists:
        state, mark = _state(output, device)
        if mark is not None:
            return _resumed(state, mark, setup, flags), mark
        if not continues:
            raise InputError(
                f"{output} was not saved by jaxml stream, so it has no row to resume at. Use --from."
            )
    elif exists and not (continues or flags["overwrite"]) and (earlier := _bookmark_in(output)):
        way = f"finished. Add --from {output} to go on" if earlier.finished else "stopped. Add --resume"
        raise InputError(f"{output} holds a stream that was {way}, or --overwrite to start again.")
    state = _state(flags["start"], device)[0] if flags["start"] else None
    mark = Bookmark(setup, warming_up=state is None)
    return StreamLearner(state, mark, device), mark


def _state(path: str, device: str | None) -> tuple[Any, Bookmark | None]:
    state, mark = files.read(path, devices=device)
    if not isinstance(state, StreamState):
        raise InputError(
            f"{path} is not a stream state, so it cannot go on learning. Pass a state from train --elm or "
            "stream."
        )
    return state, mark


def _bookmark_in(path: str) -> Bookmark | None:
    try:
        return files.read(path)[1] if is_model_file(Path(path).expanduser()) else None
    except ValueError:  # nothing that could be resumed
        return None


def _resumed(
    state: StreamState, mark: Bookmark, setup: dict[str, Any], flags: dict[str, Any]
) -> StreamLearner:
    for name, value in setup.items():
        if value != mark.setup.get(name):
            before = (
                f"with {flag(name)} {mark.setup[name]}" if name in mark.setup else f"without {flag(name)}"
            )
            raise InputError(
                f"{flags['output']} was started {before}. Resume with the same flags, or with none."
            )
    say(f"Resuming after row {mark.rows:,}.")
    if mark.warming_up:  # the held rows were not saved, so they are taken again, with no answers printed
        return StreamLearner(None, Bookmark(mark.setup, warming_up=True), flags["device"])
    return StreamLearner(state, replace(mark, finished=False), flags["device"])


def _after_learnt_rows(
    blocks: Iterator[Dataset], learnt: Bookmark, flags: dict[str, Any]
) -> Iterator[Dataset]:
    seen = Bookmark({})
    for block in blocks:
        if left := learnt.rows - seen.rows:
            need_labels(block, flags["file"])
            seen, block = passed(seen, block.take(slice(left))), block.take(slice(left, None))
            if seen.rows == learnt.rows:
                _check_same_rows(seen, learnt, flags)
        yield block
    _check_same_rows(seen, learnt, flags)


def _check_same_rows(seen: Bookmark, saved: Bookmark, flags: dict[str, Any]) -> None:
    if any(getattr(seen, name) != getattr(saved, name) for name in ("rows", "features_crc", "labels_crc")):
        raise InputError(
            f"{name_of(flags['file'])} does not start with the {saved.rows:,} rows that were learnt. "
            "Resume on the same input, or learn other rows with --from in place of --resume."
        )


class _Run:
    """Answers, reports and saves as the learner moves on."""

    def __init__(self, flags: dict[str, Any], learner: StreamLearner, saved: Bookmark) -> None:
        self.learner, self._flags, self._saved, self._reported = learner, flags, saved, saved
        self._saved_at = time.monotonic()
        self._answers = Answers((JsonLines if flags["jsonl"] else Csv)(sys.stdout.buffer))

    def take(self, piece: Dataset) -> None:
        replayed = self._saved.rows - self.learner.mark.rows
        if 0 < replayed < len(piece):
            self.take(piece.take(slice(replayed)))
            return self.take(piece.take(slice(replayed, None)))
        after, scores, labels = self.learner.step(piece)
        if replayed == len(piece):
            _check_same_rows(after.mark, self._saved, self._flags)
        if replayed <= 0 and not self._flags["summary"]:
            extra = {"scores": scores} if self._flags["scores"] else {}
            self._answers.write(self.learner.mark.rows, piece, labels, Scores(scores), extra)
        self.learner, every = after, self._flags["report_every"] or _REPORT_ROWS
        if after.mark.rows // every > self._reported.rows // every:
            self._report(labels.shape[1])
        due = after.mark.rows - self._saved.rows >= (self._flags["checkpoint_every"] or _CHECKPOINT_ROWS)
        if due or time.monotonic() - self._saved_at >= _CHECKPOINT_SECONDS:
            self.save()
        return None

    def _report(self, n_labels: int) -> None:
        mark = self.learner.mark
        overall, lately = quality(mark, n_labels), quality(mark, n_labels, self._reported)
        figures = (
            f"{name} {shown(overall[name], '.4f')} (lately {shown(lately[name], '.4f')})" for name in overall
        )
        say(f"{mark.rows:,} rows: {', '.join(figures)}")
        self._reported = mark

    def save(self) -> bool:
        """Whether there was anything new to save."""
        state, mark = self.learner.state, self.learner.mark
        if not self._flags["output"] or state is None or mark.rows <= self._saved.rows:
            return False
        files.write(state, self._flags["output"], mark)
        self._saved, self._saved_at = mark, time.monotonic()
        return True

    def finish(self) -> None:
        learner, flags = self.learner, self._flags
        if learner.mark.rows < self._saved.rows:
            _check_same_rows(learner.mark, self._saved, flags)
        if not learner.mark.rows and learner.state is None:
            raise InputError(f"{name_of(flags['file'])} has no rows. Check that it is the right file.")
        state: Any = learner.refitted().state if learner.held else learner.state
        if flags["output"]:
            with signals.ignored():
                files.write(state, flags["output"], replace(learner.mark, finished=True))
                self._saved = learner.mark
        mark = learner.mark
        if not flags["summary"]:
            return self._report(state.n_labels) if mark.rows > self._reported.rows else None
        counts = {
            name: getattr(mark, name) for name in ("true_positives", "false_positives", "false_negatives")
        }
        facts = {"rows": mark.rows, "labels": state.n_labels, **quality(mark, state.n_labels), **counts}
        if flags["jsonl"]:
            return click.echo(
                json.dumps({name: None if value != value else value for name, value in facts.items()})
            )
        return print_facts(facts, digits=".4f")
