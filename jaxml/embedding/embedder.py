"""Sentence embeddings from a sentence-transformers model. Only its JSON and safetensors files are read."""

from __future__ import annotations

import collections
import functools
import importlib.util
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxml.embedding import hub
from jaxml.embedding.transformer import ARCHITECTURES, Transformer
from jaxml.errors import InputError
from jaxml.runtime import threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import local, resolve

_EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"
# Saved models hold this text's embedding, so it must never change.
_PROBE = (
    "The quick brown fox paid 12 invoices. \u00c7a co\u00fbte cher! \u0421\u0447\u0451\u0442 \u9000\u6b3e"
)
_PROBE_DISTANCE = 1e-3  # far above rounding, and below any fine-tuning that matters
# Longer rows waste attention on other texts, and larger batches leave the processor's cache.
_SHORTEST_ROW, _BATCH_TOKENS = 64, 512
_TEXTS_AT_ONCE = 8192
Window = tuple[int, list[int]]  # a text's number, and some of its tokens
Batch = tuple[int, list[list[Window]]]  # the length of its rows, and each row's windows


class Embedder:
    """Gives each text a vector of unit length, and a blank text zeros."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        try:
            self._load(folder)
        except Exception as error:  # the libraries that read these files raise many types
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"The embedder {name} cannot be used: {cause}. "
                f"Pass a sentence-transformers model, such as {_EXAMPLE}."
            ) from None

    def _load(self, folder: Path) -> None:
        if absent := [name for name in hub.FILES if not (folder / name).is_file()]:
            raise InputError(f"it has no {absent[0]}")
        config, modules, sentences, pooling, tokenizer = (
            _settings(folder / name) for name in [hub.FILES[0], *hub.OPTIONAL_FILES]
        )
        kind = (
            config["model_type"],
            config.get("hidden_act"),
            config.get("position_embedding_type", "absolute"),
        )
        if kind[0] not in ARCHITECTURES or kind[1:] != ("gelu", "absolute"):
            raise InputError(
                f"it is not a plain {' or '.join(ARCHITECTURES)}, but {', '.join(map(str, kind))}"
            )
        steps = {module["type"].rpartition(".")[2] for module in modules}
        steps |= {key.removeprefix("pooling_mode_") for key, on in pooling.items() if "mode_" in key and on}
        steps |= {str(pooling["pooling_mode"])} if "pooling_mode" in pooling else set()
        self._first_token = bool(steps & {"cls", "cls_token"})
        steps -= {"Transformer", "Pooling", "Normalize"}
        if steps - ({"cls", "cls_token"} if self._first_token else {"mean", "mean_tokens"}):
            raise InputError(f"it ends with {', '.join(sorted(steps))}, and only mean or CLS pooling is run")
        self._encode = _encoder(folder / "tokenizer.json")
        self._start, self._end = self._tokens([""], marked=True)[0]
        self._lower = bool(sentences.get("do_lower_case"))
        self._network = Transformer(config, safetensors.numpy.load_file(folder / "model.safetensors"))
        self.longest, stated = self._network.longest, sentences.get("max_seq_length")
        # The most tokens at once. Newer folders state it only with the tokenizer, where format 2 ignored it.
        self.window = int(min(stated or tokenizer.get("model_max_length") or self.longest, self.longest))
        self.window_of_format_2 = stated or self.longest

    def probe(self) -> np.ndarray:
        return self([_PROBE])[0].astype(np.float64)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """A text past the model's limit is embedded in windows, whose tokens all count alike."""
        number = {text: i for i, text in enumerate(dict.fromkeys(texts))}
        distinct, sums = list(number), np.zeros((len(number), self._network.width), np.float32)
        with hub.Bar(desc="Embedding", total=len(distinct), unit="text") as bar:
            for start in range(0, len(distinct), _TEXTS_AT_ONCE):
                some = distinct[start : start + _TEXTS_AT_ONCE]
                for i, vector in self._pooled(list(_batches(self._windows(some, start))), len(some), bar):
                    sums[i] += vector
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        return sums[[number[text] for text in texts]]

    def _tokens(self, texts: list[str], *, marked: bool) -> list[list[int]]:
        return [encoding.ids for encoding in self._encode(texts, add_special_tokens=marked)]

    def _windows(self, texts: list[str], first: int) -> Iterator[Window]:
        texts = [(t.lower() if self._lower else t).strip().encode(errors="replace").decode() for t in texts]
        for number, tokens in enumerate(self._tokens(texts, marked=False), first):
            for start in range(0, len(tokens), self.window - 2):
                yield number, [self._start, *tokens[start : start + self.window - 2], self._end]

    def _pooled(self, batches: list[Batch], n_texts: int, bar: hub.Bar) -> Iterator[tuple[int, np.ndarray]]:
        """Each window's text and vector. Every core takes whole batches, and so never waits for another."""
        done = {}

        def work(i: int, device: Any) -> None:
            done[i] = self._of_batch(*batches[i], device)
            bar.update(n_texts * (i + 1) // len(batches) - n_texts * i // len(batches))

        threads.each(work, range(len(batches)), Backend.on(local(resolve(None))[:1], 0).workers)
        return itertools.chain.from_iterable(done[i] for i in range(len(batches)))

    def _of_batch(self, length: int, rows: list[list[Window]], device: Any) -> list[tuple[int, np.ndarray]]:
        tokens, positions, texts = np.zeros((3, len(rows), length), np.int32)
        spans = []
        for i, row in enumerate(rows):
            end = 0
            for number, window in row:
                span, end = (i, slice(end, end + len(window))), end + len(window)
                tokens[span], positions[span], texts[span] = window, range(len(window)), end
                spans.append((number, span))
        vectors = self._network(tokens, positions, texts, device)
        windows = ((number, vectors[span]) for number, span in spans)
        return [(n, own[0] * len(own) if self._first_token else own.sum(axis=0)) for n, own in windows]


def for_training(name: str) -> Embedder:
    """Load the user's embedder. Its `name` is then a folder's full path, or has the hub's commit."""
    if (folder := _local_folder(name)) is not None:
        return Embedder(str(folder), folder)
    snapshot = hub.complete(name)
    return Embedder(hub.pinned(name, snapshot), snapshot)


def as_in_training(name: str, probe: np.ndarray, window: int | None) -> Embedder:
    """Load a model's embedder, and check that it gives the numbers that it gave in training."""
    for folder in _candidates(name):
        embedder = Embedder(name, folder)
        embedder.window = min(window or embedder.window_of_format_2, embedder.longest)
        now = embedder.probe()
        if now.shape == probe.shape and np.linalg.norm(now - probe) <= _PROBE_DISTANCE:
            return embedder
    raise InputError(
        f"The embedder {name} has changed: it gives other numbers than it did in training. "
        "Restore the version that was used then, or train again."
    )


def _candidates(name: str) -> Iterator[Path]:
    """Yield the places to try in turn. A folder that has moved is looked for in the working directory."""
    moved = Path(name).is_absolute() and not Path(name).is_dir() and Path(Path(name).name).is_dir()
    if (folder := _local_folder(Path(name).name if moved else name)) is not None:
        yield folder
        return
    if (snapshot := hub.cached(name)) is not None:
        yield snapshot
    yield hub.downloaded(name)


def _local_folder(name: str) -> Path | None:
    """Return the folder that a name means, or None if it means a model on the hub."""
    if not all(map(importlib.util.find_spec, ("tokenizers", "huggingface_hub"))):
        raise InputError(
            f'The embedder {name} needs an extra. In a jaxml checkout: pip install ".[embeddings]"'
        )
    if (folder := Path(name).expanduser()).is_dir():
        return folder.resolve()
    if folder.is_absolute() or name.startswith((".", "~")):
        raise InputError(
            f"The embedder's folder {name} does not exist. Check the path; "
            "for a saved model, put the folder there or in the working directory."
        )
    return None


def _encoder(path: Path) -> Callable[..., Any]:
    """Return a tokenizer's `encode_batch`, without the padding and truncation that its file may ask for."""
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # from version 1.0, which transformers does not accept
        return functools.partial(tokenizer.compile().encode_batch, padding=None, truncation=None)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer.encode_batch


def _batches(windows: Iterator[Window]) -> Iterator[Batch]:
    """Rows of a few lengths, each filled with the longest windows that fit, so that little is padding."""
    waiting: dict[int, list[Window]] = collections.defaultdict(list)
    rows: dict[int, list[list[Window]]] = collections.defaultdict(list)
    for window in windows:
        waiting[len(window[1])].append(window)
    while waiting:
        length = free = max(_SHORTEST_ROW, 1 << (max(waiting) - 1).bit_length())
        rows[length].append([])
        while size := max((size for size in waiting if size <= free), default=0):
            rows[length][-1].append(waiting[size].pop())
            free -= size
            if not waiting[size]:
                del waiting[size]
    for length, filled in rows.items():  # whole batches and then single rows, since each shape compiles
        step = max(1, _BATCH_TOKENS // length)
        whole = len(filled) - len(filled) % step
        for start, end in itertools.pairwise([*range(0, whole, step), *range(whole, len(filled) + 1)]):
            yield length, filled[start:end]


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}
