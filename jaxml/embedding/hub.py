"""An embedder's files, from the Hugging Face cache where possible, and otherwise from the hub.

A name may end in `@` and a commit, a branch or a tag.
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from tqdm import tqdm

from jaxml.errors import InputError, Option
from jaxml.runtime.progress import is_quiet

FILES = ["config.json", "tokenizer.json", "model.safetensors"]
OPTIONAL_FILES = [
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "tokenizer_config.json",
]
# How long a usable snapshot waits to hear whether the hub has further settings for it.
_PATIENCE_SECONDS = 2


class Bar(tqdm):
    """Shown on a terminal, once the work has taken a second."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)  # which the hub's client passes
        super().__init__(*arguments, **options | {"delay": 1, "leave": False, "disable": is_quiet() or None})


def pinned(name: str, snapshot: Path) -> str:
    """Return the name that will always mean this snapshot. Its folder is named after its commit."""
    return f"{name.partition('@')[0]}@{snapshot.name}"


def cached(name: str) -> Path | None:
    """Return the snapshot if the cache has its weights and its tokenizer. This never uses the network."""
    with contextlib.suppress(OSError, ValueError):
        snapshot = _snapshot(name, allow_patterns=FILES, local_files_only=True)
        if all((snapshot / file).is_file() for file in FILES):
            return snapshot
    return None


def complete(name: str) -> Path:
    """Return the snapshot with all its settings. One that transformers cached lacks those of its pooling."""
    import huggingface_hub

    if (snapshot := cached(name)) is None:
        return downloaded(name)
    if "modules.json" in (absent := {file for file in OPTIONAL_FILES if not (snapshot / file).is_file()}):
        try:
            listing = huggingface_hub.model_info(
                name.partition("@")[0], revision=snapshot.name, timeout=_PATIENCE_SECONDS
            )
        except Exception:  # of the hub's client, and of the HTTP library under it
            return snapshot
        if absent & {file.rfilename for file in listing.siblings or ()}:
            return downloaded(pinned(name, snapshot))
    return snapshot


def downloaded(name: str) -> Path:
    """Return the snapshot, after fetching whatever the cache lacks of it."""
    try:
        return _snapshot(name, allow_patterns=FILES + OPTIONAL_FILES, tqdm_class=Bar)
    except Exception as error:  # of the hub's client, and of the HTTP library under it
        raise InputError(
            f"The embedder {name} is no folder, and cannot be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check its name and the network, or download it elsewhere and pass "
            "its folder as ",
            Option("embedder"),
            ".",
        ) from None


def _snapshot(name: str, **options: Any) -> Path:
    import huggingface_hub

    repository, _, revision = name.partition("@")
    return Path(huggingface_hub.snapshot_download(repository, revision=revision or None, **options))
