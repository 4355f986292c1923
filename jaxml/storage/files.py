"""Saving and loading."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import jax

import jaxml
from jaxml.errors import InputError
from jaxml.kernels.functions import Custom
from jaxml.runtime.devices import local, resolve
from jaxml.runtime.pytrees import is_traced, precision_scope
from jaxml.storage import atomic, auto, bookmark, container, elm, ridge, svm
from jaxml.storage.bookmark import Bookmark
from jaxml.storage.container import Damaged
from jaxml.storage.contents import Contents, mapping, one_of, or_none, text

# Each kind of model by its name in a file: its type, and the module that writes and restores it.
_KINDS: dict[str, tuple[type, Any]] = {
    "svm": (svm.Model, svm),
    "ridge": (ridge.Model, ridge),
    "elm": (elm.State, elm),
    "fit": (auto.Model, auto),
}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model or a stream state to one file, which every later release opens.

    The file holds numbers and names, and no code. An earlier file at `path` stays whole until the
    new one is complete.

    Parameters
    ----------
    model : a model of any learner, or an elm.State
        Of a fitted estimator, pass its `model_` or `state_`.
    path : str or path
        By custom its name ends in `.jaxml`.

    Raises
    ------
    OSError
        If the file cannot be written.
    """
    write(model, path)


def load(path: str | os.PathLike[str], *, kernel: Any = None, devices: Any = None) -> Any:
    """Read a file written by `save` or by the command. This runs no code from the file.

    Parameters
    ----------
    path : str or path
    kernel : function, optional
        The function of a model with a custom kernel. It is checked against stored values.
    devices : {"cpu", "gpu"} or list of JAX devices, optional
        A stream state is placed on the first, or by default on JAX's default device when it is first used.
        Any other model takes `devices` when it predicts.

    Returns
    -------
    The model or the state that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or has a newer format.
    OSError
        If it cannot be read.
    """
    return read(path, kernel=kernel, devices=devices)[0]


def write(model: Any, path: Any, mark: Bookmark | None = None) -> None:
    """`save`, with a stream's place in its input."""
    kind, path = _kind_of(model), _as_path(path)
    settings, arrays = _KINDS[kind][1].written(model)
    settings |= {"kind": kind, "written_by": jaxml.__version__}
    if kind == "elm":
        settings["stream"] = None if mark is None else mark._asdict()
    try:  # a file that would not load must never replace one that does
        _restored(Contents(settings, arrays), getattr(model, "kernel", None))
    except Damaged as fault:
        raise InputError(f"The model cannot be saved: {fault}. Pass one as training returned it.") from None
    content = container.packed(settings, arrays)
    with atomic.replacing(path) as stream:
        stream.write(content)


def read(path: Any, *, kernel: Any = None, devices: Any = None) -> tuple[Any, Bookmark | None]:
    """`load`, with a stream's place in its input."""
    path, device = _as_path(path), None if devices is None else local(resolve(devices))[0]
    try:
        model, mark = _restored(Contents(*container.unpacked(path)), kernel)
    except Damaged as fault:
        raise InputError(f"{path} is damaged: {fault}. Copy it again, or train again.") from None
    if kernel is not None and not isinstance(getattr(model, "kernel", None), Custom):
        raise InputError(f"{path} has no custom kernel, so kernel would be ignored. Leave it out.")
    if isinstance(model, elm.State) and device is not None:  # else JAX stays unstarted, to allow a fork
        with precision_scope(model._ridge.dtype):
            model = jax.device_put(model, device)
    return model, mark


def _restored(contents: Contents, kernel: Any) -> tuple[Any, Bookmark | None]:
    contents.setting("written_by", text)
    model: Any
    if (kind := contents.setting("kind", one_of(*_KINDS))) == "elm":
        model, mark = elm.restored(contents), contents.setting("stream", or_none(mapping))
    else:
        model, mark = _KINDS[kind][1].restored(contents, kernel), None
    contents.finish()
    return model, None if mark is None else bookmark.restored(mark)


def _kind_of(model: Any) -> str:
    kind = next((name for name, (kind, _) in _KINDS.items() if isinstance(model, kind)), None)
    if kind is None:
        inner = [name for name in ("model_", "state_", "state") if getattr(model, name, None) is not None]
        remedy = "Pass a trained model first, and then the path."
        if inner:
            remedy = f"Save its {inner[0]}, which jaxml.predict takes, or pickle it whole."
        raise InputError(f"A {type(model).__name__} cannot be saved as a model file. {remedy}")
    if is_traced(model):
        raise InputError("A model cannot be saved while it is traced. Call save outside jit.")
    per_label = model._layer.bias if kind == "elm" else getattr(model, "_thresholds", None)
    if per_label is not None and per_label.ndim != 1:
        raise InputError("This is a batch of models, as from vmap. Save each to a file of its own.")
    return kind


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}. Pass a file's name.")
    return Path(path).expanduser()
