"""python -m bench.quality [PART]..."""

from pathlib import Path

import click

from bench.quality import plot
from bench.quality.parts import PEERS, Bench
from bench.tables import Record

PARTS = (
    "nine",
    "keep_rows",
    "tables",
    "large_table",
    "tune",
    "macro",
    "rows",
    "large",
    "embeddings",
    "linear",
    "shuffled",
    "overrun",
    "memory",
    "curve",
)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--set", "only", multiple=True, help="Only this set. It may be repeated.")
@click.option(
    "--limit", "limits", multiple=True, type=float, default=(10, 3, 30, 0), help="Seconds; 0 for none."
)
@click.option("--peer", "peers", multiple=True, type=click.Choice(PEERS), default=PEERS, help="Of the curve.")
@click.option("--no-peers", is_flag=True, help="Leave the peers out of the curve.")
@click.option(
    "--release", type=click.Path(exists=True, resolve_path=True), help="Take svm.tune from this checkout."
)
@click.option("--libmultilabel", metavar="PYTHON", help="An interpreter that can import LibMultiLabel.")
@click.option("--timeout", type=float, default=600, help="Seconds after which a peer is stopped.")
@click.option("--plot", "picture", type=click.Path(path_type=Path), help="Draw the curve to this file.")
@click.option(
    "--from", "earlier", multiple=True, type=_FILE, help="Saved results to draw too. With no part, only draw."
)
def main(
    parts: tuple[str, ...],
    only: tuple[str, ...],
    limits: tuple[float, ...],
    peers: tuple[str, ...],
    no_peers: bool,
    release: str | None,
    libmultilabel: str | None,
    timeout: float,
    picture: Path | None,
    earlier: tuple[Path, ...],
) -> None:
    """Measures jaxml.fit. Every run has a fresh process, and so compiles. By default all parts run."""
    if parts or not earlier:
        bench = Bench(
            Record("quality"), only, limits, () if no_peers else peers, release, libmultilabel, timeout
        )
        for part in parts or PARTS:
            getattr(bench, part)()
        earlier = (*earlier, bench.record.path)
    if picture:
        plot.draw(earlier, only, picture)
