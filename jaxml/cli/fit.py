"""`jaxml fit`"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from jaxml.auto import reading
from jaxml.auto.fitting import Request
from jaxml.cli import models
from jaxml.cli.files import check_output, need_labels, noted, options_of
from jaxml.cli.flags import given
from jaxml.cli.messages import say, translated, warn
from jaxml.cli.tables import print_facts
from jaxml.datasets import reader
from jaxml.datasets.wording import counted
from jaxml.storage import files

_INTERRUPTED = 130


def run(flags: dict[str, Any], started: float) -> None:
    """The time limit counts from `started`, before the imports."""
    options = options_of(flags)
    check_output(flags["output"], flags["file"], *flags["labels"])
    like = None if flags["like"] is None else files.load(flags["like"])
    settings = given(flags, "metric", "time_limit", "seed", "embedder", "dtype", "memory_budget")
    with translated():
        request = Request.checked(**settings, like=like, devices=flags["device"])
    request = replace(request, clock=replace(request.clock, started=started))
    data = noted(reader.whole(flags["file"], options, reading.layout_for(like), add_labels=True))
    Y = need_labels(data, flags["file"])
    sizes = map(counted, (*data.X.shape, Y.shape[1]), ("row", "feature", "label"))
    say("Read {}, {} and {}.".format(*sizes))
    stopped = []

    def on_ctrl_c() -> None:
        stopped.append(True)
        warn(["Stopped. Finishing the best model so far; Ctrl-C again gives it up."])

    with translated():
        model = request.fit(data, reading.groups_of(data, flags["groups"]), None, say, on_ctrl_c)
    files.save(model, flags["output"])
    say(f"Fitted in {request.clock.elapsed:.1f} s and saved to {flags['output']}.")
    print_facts(models.facts(model), flags["as_json"])
    if stopped:
        raise click.exceptions.Exit(_INTERRUPTED)
