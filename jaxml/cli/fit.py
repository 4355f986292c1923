"""`jaxml fit`"""

from __future__ import annotations

import functools
import time
from dataclasses import replace
from typing import Any

import click

from jaxml.auto import inputs
from jaxml.auto.fitting import Request
from jaxml.cli import models
from jaxml.cli.destinations import claim_model, rescue_model, save_model
from jaxml.cli.facts import model_facts
from jaxml.cli.files import need_labels, noted, options_of, say_size
from jaxml.cli.flags import given
from jaxml.cli.messages import say, warn
from jaxml.cli.tables import print_facts
from jaxml.datasets import Dataset, reader
from jaxml.model.auto import AutoModel
from jaxml.model.targets import check_shares
from jaxml.storage import files

_INTERRUPTED = 130


def run(flags: dict[str, Any], started: float) -> None:
    """The time limit counts from `started`, before the imports."""
    claim_model(
        flags["output"], flags["file"], flags["hierarchy"], flags["label_descriptions"], *flags["labels"]
    )
    check_shares(**(wanted := given(flags, "precision", "recall")))
    _, model, stopped = fitted(flags, started, earlier(flags, keeps_target=not wanted))
    try:
        model = models.targeted(model, flags)
    except BaseException:
        rescue_model(model, flags["output"], "The model without the target")
        raise
    show = functools.partial(print_facts, model_facts(model), flags["as_json"])
    if stopped:
        rescue_model(model, flags["output"], "The best model so far")
        show()
        raise click.exceptions.Exit(_INTERRUPTED)
    save_model(model, flags["output"], show=show, note=f"Fitted in {time.monotonic() - started:.1f} s")


def earlier(flags: dict[str, Any], *, keeps_target: bool) -> Any:
    """The model in --like, if there is one."""
    like = None if flags["like"] is None else files.load(flags["like"])
    if isinstance(like, AutoModel) and not keeps_target:
        like = replace(like, _rule=replace(like._rule, target=None))
    return like


def fitted(flags: dict[str, Any], started: float, like: Any) -> tuple[Dataset, AutoModel, bool]:
    """The file's rows, their model, and whether Ctrl-C ended the search."""
    options = options_of(flags)
    settings = given(flags, "metric", "time_limit", "seed", "embedder", "hierarchy", "dtype", "memory_budget")
    request = Request.checked(**settings, **given(flags, "keep_rows"), like=like, devices=flags["device"])
    request = replace(request, clock=replace(request.clock, started=started))
    schema, implied = inputs.schema_for(like), models.added_parents(like) if like else []
    data = noted(reader.whole(flags["file"], options, schema, add_labels=True, implied=implied))
    need_labels(data, flags["file"])
    say_size(len(data), data)
    stopped = []

    def on_ctrl_c() -> None:
        stopped.append(True)
        warn(["Stopped. Finishing the best model so far; Ctrl-C again gives it up."])

    model = request.fit(
        data, inputs.groups_of(data, flags["groups"]), None, say, on_ctrl_c, flags["label_descriptions"]
    )
    return data, model, bool(stopped)
