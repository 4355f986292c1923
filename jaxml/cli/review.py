"""`jaxml review`"""

from __future__ import annotations

from typing import Any

from jaxml import review
from jaxml.cli import fit
from jaxml.cli.answers import id_heading
from jaxml.cli.destinations import Destination
from jaxml.cli.flags import given
from jaxml.cli.messages import say
from jaxml.cli.rows import summary, tags
from jaxml.errors import counted
from jaxml.review.doubting import refuse_trees

_COLUMNS = {
    "label": str,
    "doubt": str,
    "probability": float,
    "differs_from_row": int,
    "tags": str,
    "text": str,
}


def run(flags: dict[str, Any], started: float) -> None:
    inputs = flags["file"], flags["like"], flags["hierarchy"], flags["label_descriptions"], *flags["labels"]
    output = Destination.of_table(flags["output"], *inputs)
    if like := fit.earlier(flags, keeps_target=False):  # before the time that fitting takes
        refuse_trees(like._model)
    data, model, _ = fit.fitted(flags, started, like)
    found = review.doubts(model, data, **given(flags, "limit"))
    ids = [(id_heading(name, ("row", *_COLUMNS)), str) for name in data.ids]
    lines = []
    for row, label, is_given, chance, other in found.itertuples(index=False):
        doubt = [label, "wrong" if is_given else "missing", round(chance, 4), other + 1 or None]
        own = [cells[row] for cells in data.ids.values()]
        lines.append([row + 1, *own, *doubt, "|".join(tags(data, row)), summary(data, row)])
    with output.table() as writer:
        writer.start([("row", int), *ids, *_COLUMNS.items()])
        writer.add(lines)
    where = f" in {output.name}" if output.name else ""
    say(f"Listed {counted(len(found), 'doubt')}{where}, the likeliest first.")
