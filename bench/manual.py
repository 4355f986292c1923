"""Makes the manual's tables and plots from the results in bench/published.

    python -m bench.manual [bench/results/FILE.json]...

The files that are named first replace the published tables that they have. A page asks for tables with
`<!-- results: KEY KEY -->`, and all that follows up to `<!-- end -->` is replaced.
"""

import json
import re
import string
import sys
from pathlib import Path
from typing import Any

from bench import machine, plots
from bench.processes import ROOT
from bench.tables import cell

PUBLISHED = ROOT / "bench" / "published"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_REQUEST = re.compile(r"(<!-- results: ([\w -]+) -->\n).*?(<!-- end -->)", re.DOTALL)
# These help whoever runs a benchmark, and not a reader.
_LEFT_OUT = ("Target", "Notes")


def published(key: str) -> dict[str, Any]:
    return json.loads((PUBLISHED / f"{key}.json").read_text("utf-8"))


def publish(path: Path) -> None:
    """Keeps the tables that the manual uses, with only the values that they show."""
    result = json.loads(path.read_text("utf-8"))
    requests = (keys for page in PAGES for _, keys, _ in _REQUEST.findall(page.read_text("utf-8")))
    used = {*" ".join(requests).split(), *(key for key, _ in plots.PLOTS.values())}
    for key in used & result["tables"].keys():
        table = result["tables"][key]
        fields = [field for _, field, _, _ in string.Formatter().parse("".join(table["columns"].values()))]
        rows = [
            {name: _rounded(row[name]) for name in fields if row.get(name) is not None}
            for row in table["rows"]
        ]
        head = {"command": result["command"], "machine": result["machine"], "columns": table["columns"]}
        lines = [f" {json.dumps(name)}: {json.dumps(value)},\n" for name, value in head.items()]
        listed = ",\n".join(f"  {json.dumps(row)}" for row in rows)
        (PUBLISHED / f"{key}.json").write_text(f'{{\n{"".join(lines)} "rows": [\n{listed}\n ]\n}}\n', "utf-8")


def _rounded(value: Any) -> Any:
    return float(f"{value:.5g}") if isinstance(value, float) else value


def markdown(keys: list[str]) -> str:
    """One table of these keys' rows, and the commands that measured them."""
    if keys == ["machine"]:
        found = sorted(
            {machine.summary(published(path.stem)["machine"]) for path in PUBLISHED.glob("*.json")}
        )
        return "".join(f"- {line}\n" for line in found)
    tables = [published(key) for key in keys]
    rows, lines = [row for table in tables for row in table["rows"]], []
    for heading, pattern in tables[0]["columns"].items():
        if heading not in _LEFT_OUT and any(cells := [cell(pattern, row) for row in rows]):
            lines.append([heading, "---", *cells])
    commands = ", ".join(dict.fromkeys(f"`{table['command']}`" for table in tables))
    return (
        "\n"
        + "".join(f"| {' | '.join(line)} |\n" for line in zip(*lines, strict=True))
        + f"\nFrom {commands}.\n"
    )


def filled(text: str) -> str:
    return _REQUEST.sub(lambda found: found[1] + markdown(found[2].split()) + found[3], text)


def main() -> None:
    for path in sys.argv[1:]:
        publish(Path(path))
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
    for name, (key, draw) in plots.PLOTS.items():
        draw(published(key)["rows"]).savefig(ROOT / "docs" / name, dpi=110)


if __name__ == "__main__":
    main()
