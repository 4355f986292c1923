"""`jaxml review`"""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from jaxml import review
from jaxml.cli import fit
from jaxml.cli.answers import id_heading, write_csv
from jaxml.cli.files import check_output
from jaxml.cli.flags import given
from jaxml.cli.messages import say
from jaxml.cli.rows import summary, tags
from jaxml.errors import InputError, counted
from jaxml.storage.atomic import replacing

_COLUMNS = ("row", "label", "doubt", "probability", "differs_from_row", "tags", "text")


def run(flags: dict[str, Any], started: float) -> None:
    output = None if flags["output"] == "-" else flags["output"]
    if output:
        check_output(output, flags["file"], flags["like"], flags["hierarchy"], *flags["labels"])
        if output.lower().endswith((".xlsx", ".parquet", ".json", ".jsonl")):
            raise InputError(f"The table is CSV, so {output} would not open. Pass a name that ends in .csv.")
    data, model, _ = fit.fitted(flags, started, keeps_target=False)
    found = review.doubts(model, data, **given(flags, "limit"))
    ids = [id_heading(name, _COLUMNS) for name in data.ids]
    lines: list[list[Any]] = [[_COLUMNS[0], *ids, *_COLUMNS[1:]]]
    for row, label, is_given, chance, other in found.itertuples(index=False):
        doubt = [label, "wrong" if is_given else "missing", f"{chance:.4f}", other + 1 or ""]
        own = [cells[row] for cells in data.ids.values()]
        lines.append([row + 1, *own, *doubt, "|".join(tags(data, row)), summary(data, row)])
    with replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as stream:
        write_csv(stream, lines)
    say(f"Listed {counted(len(found), 'doubt')}{f' in {output}' if output else ''}, the likeliest first.")
