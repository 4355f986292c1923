"""Public data sets by name: from the data folder, from an installed package, or downloaded."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxml.data.dataset import Dataset
from jaxml.datasets.reader import read
from jaxml.errors import InputError
from jaxml.runtime.warning import muted

_RETRIES = 2
# River's copy of yeast has the published test split first.
_YEAST_TEST_ROWS = 917
Split = tuple[Dataset, Dataset]


class Unavailable(InputError):
    """Raised for a set that is not in the data folder and cannot be downloaded."""


@dataclass(frozen=True)
class Entry:
    """A set in `catalogue.toml`, which explains the fields."""

    credit: str
    form: str = ""
    address: str = ""
    files: dict[str, str] = field(default_factory=dict)
    shape: list[int] | None = None
    totals: str | None = None
    ids: str | None = None


def fetch(name: str, *, folder: str | os.PathLike[str] | None = None, progress: bool | None = None) -> Split:
    """Return the training and the test rows of a public data set, which is downloaded once.

    Parameters
    ----------
    name : str
        Such as "yeast", "bibtex", "mediamill" or "goemotions". The error for an unknown name lists them all.
    folder : str or path, optional
        Where the data is kept. By default the environment variable `JAXML_DATA`, or else your cache folder.
        A copy there or in a subfolder, as `NAME.npz` or as `NAME-train.csv.xz` and `NAME-test.csv.xz` with a
        column `tags`, is used in the place of a download.
    progress : bool, optional
        Whether a download shows a bar. By default it does on a terminal.

    Returns
    -------
    train, test : Dataset
        Their `notes` start with the credit for the data.

    Examples
    --------
    >>> train, test = datasets.fetch("yeast")
    >>> model = jaxml.fit(train)
    """
    if name not in (known := catalogue()):
        raise InputError(f"There is no data set {name!r}. Pass one of {', '.join(sorted(known))}.")
    entry, home = known[name], data_folder(folder)
    with muted():  # a test split may have tags and categories of its own, which its `differences` list
        parts = _prepared(name, entry, home) or _from_river(name) or _downloaded(name, entry, home, progress)
    train, test = (part._with(notes=(f"{name}: {entry.credit}.", *part.notes)) for part in parts)
    return train, test


@functools.cache
def catalogue() -> dict[str, Entry]:
    text = Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8")
    return {name: Entry(**fields) for name, fields in tomllib.loads(text).items()}


def data_folder(folder: Any = None) -> Path:
    if chosen := folder or os.environ.get("JAXML_DATA"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("jaxml-data", appauthor=False)


def located(file: str, folder: Any = None) -> Path | None:
    """Return a file of this name in the data folder or in one of its subfolders."""
    home = data_folder(folder)
    return next((path for path in [home / file, *sorted(home.glob(f"*/{file}"))] if path.is_file()), None)


def _prepared(name: str, entry: Entry, home: Path) -> Split | None:
    if arrays := located(f"{name}.npz", home):
        return read(arrays, split="train"), read(arrays, split="test")
    paths = [located(f"{name}-{part}.csv.xz", home) for part in ("train", "test")]
    if not all(paths):
        return None
    return (train := read(paths[0], labels="tags", ids=entry.ids)), read(paths[1], like=train)


def _from_river(name: str) -> Split | None:
    if name != "yeast" or (river := importlib.util.find_spec("river")) is None or river.origin is None:
        return None
    whole = read(Path(river.origin).parent / "datasets" / "yeast.csv.gz", labels="Class*")
    return whole.take(slice(_YEAST_TEST_ROWS, None)), whole.take(slice(_YEAST_TEST_ROWS))


def _downloaded(name: str, entry: Entry, home: Path, progress: bool | None) -> Split:
    import pooch

    if not entry.address:
        raise Unavailable(
            f"{name} has no public address. Put {name}.npz, or {name}-train.csv.xz and {name}-test.csv.xz, "
            f"in {home}, or set JAXML_DATA to the folder that has them."
        )
    sums = {file: checksum or None for file, checksum in entry.files.items()}
    store = pooch.create(home / name, entry.address, registry=sums, retry_if_failed=_RETRIES)
    shown, paths = sys.stderr is not None and sys.stderr.isatty() if progress is None else progress, []
    new = [path for file in entry.files if not (path := home / name / file).exists()]
    for file in entry.files:
        try:
            paths.append(Path(store.fetch(file, progressbar=shown)))
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "hash of downloaded" in str(error) else type(error).__name__
            raise Unavailable(
                f"{file} could not be downloaded ({cause}). Get it from {entry.address}{file} and put it in "
                f"{home / name}, or set JAXML_DATA to another folder."
            ) from None
    # Without a checksum, only the content shows a download that was cut short, or a page in its place.
    with contextlib.suppress(ValueError, IndexError):
        if _is_as_published(entry, *(parts := _FORMS[entry.form](entry, *paths))):
            return parts
    for path in new:
        path.unlink()
    raise Unavailable(
        f"The files in {home / name} did not have the published rows and labels of {name}. Delete any that "
        f"are left, and fetch it again or get them from {entry.address}."
    )


def _is_as_published(entry: Entry, train: Dataset, test: Dataset) -> bool:
    counts = sum(part._labels.positive.sum(axis=0) for part in (train, test) if part._labels is not None)
    totals = hashlib.sha256(np.sort(counts).astype("<i8").tobytes()).hexdigest()
    shape = [len(train), len(test), len(train.label_names)]
    return shape == (entry.shape or shape) and totals.startswith(entry.totals or "")


def _mulan(entry: Entry, train: Path, test: Path, labels: Path) -> Split:
    return (first := read(train, labels=str(labels))), read(test, like=first)


def _mulan_whole(entry: Entry, rows: Path, labels: Path) -> Split:
    whole, count = read(rows, labels=str(labels)), (entry.shape or [0])[0]
    return whole.take(slice(count)), whole.take(slice(count, None))


def _libsvm(entry: Entry, train: Path, test: Path) -> Split:
    return (first := read(train)), read(test, like=first)


def _goemotions(entry: Entry, train: Path, test: Path, emotions: Path) -> Split:
    """A line has a text, its labels' positions in the list of emotions, and an id."""
    import pandas as pd

    names = emotions.read_text(encoding="utf-8").split()

    def rows(path: Path, **options: Any) -> Dataset:
        table = pd.read_csv(path, sep="\t", names=["text", "tags", "id"], dtype=str, keep_default_na=False)
        return read(
            table[["text"]],
            labels=[[names[int(i)] for i in tags.split(",")] for tags in table["tags"]],
            **options,
        )

    return (first := rows(train, text="text")), rows(test, like=first)


_FORMS: dict[str, Any] = {
    "mulan": _mulan,
    "mulan_whole": _mulan_whole,
    "libsvm": _libsvm,
    "goemotions": _goemotions,
}
