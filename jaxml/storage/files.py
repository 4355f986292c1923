"""Saving and loading."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Literal

import jaxml
from jaxml.errors import InputError
from jaxml.kernels.functions import Custom
from jaxml.model.model import TakesRows
from jaxml.model.running import engines, is_cpu
from jaxml.model.stream import State, StreamState
from jaxml.runtime.fields import ArraySpec, Damaged, require
from jaxml.runtime.pytrees import is_traced
from jaxml.storage import atomic, container, migrations, objects
from jaxml.storage import kernel as kernels
from jaxml.storage.bookmark import Bookmark


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model or a stream state to one file, which every later release opens.

    The file holds numbers and names, and no code. An earlier file at `path` stays whole until the
    new one is complete. A file that holds training rows, as an SVM's does, is readable by its owner only.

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

    Examples
    --------
    >>> jaxml.save(model, "tags.jaxml")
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
        A stream state is placed on the first. By default it goes to JAX's default device when it learns.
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

    Examples
    --------
    >>> model = jaxml.load("tags.jaxml")
    """
    return read(path, kernel=kernel, devices=devices)[0]


def write(model: Any, path: Any, mark: Bookmark | None = None) -> None:
    """`save`, with a stream's place in its input.

    It computes on the host. A stream is saved after a signal, and JAX cannot repeat a compilation that
    a signal broke off.
    """
    _check_savable(model)
    model = model._to_save
    path, dtype = _as_path(path), model._model._scorer.dtype.name
    writer = objects.Writer(dtype)
    settings = {"written_by": jaxml.__version__, "dtype": dtype, "model": writer.value(model)}
    settings |= {"steps": writer.steps, "stream": mark and vars(mark)}
    if _has_custom_kernel(model):
        writer.arrays["probe"] = kernels.probe(model._scorer)
    try:  # a file that would not load must never replace one that does
        _restored(settings, writer.arrays, getattr(model, "kernel", None))
    except Damaged as fault:
        raise InputError(f"The model cannot be saved: {fault}. Pass one as training returned it.") from None
    content = container.packed(container.VERSION, settings, writer.arrays)
    with atomic.replacing(path, private=model._model._holds_rows) as stream:
        stream.write(content)


def read(path: Any, *, kernel: Any = None, devices: Any = None) -> tuple[Any, Bookmark | None]:
    """`load`, with a stream's place in its input."""
    path = _as_path(path)
    if not is_cpu(devices):
        engines().first_device(devices)  # which raises if there is none
    try:
        model, mark = _restored(*migrations.model(*container.unpacked(path)), kernel)
    except (Damaged, RecursionError) as fault:
        raise InputError(f"{path} is damaged: {fault}. Copy it again, or train again.") from None
    if kernel is not None and not _has_custom_kernel(model):
        raise InputError(f"{path} has no custom kernel, so kernel would be ignored. Leave it out.")
    if isinstance(model, State) and devices is not None:  # else JAX stays unstarted, which allows a fork
        model = engines().placed(model, engines().first_device(devices))
    return model, mark


def _restored(settings: Any, arrays: objects.Arrays, function: Any) -> tuple[Any, Bookmark | None]:
    objects.require_keys(settings, {"written_by", "dtype", "model", "steps", "stream"})
    objects.plain(settings["written_by"], str, "written_by")
    dtype = objects.plain(settings["dtype"], Literal["float32", "float64"], "dtype")
    reader = objects.Reader(arrays, settings["steps"], dtype, function)
    model, mark = reader.value(settings["model"], TakesRows), settings["stream"]
    require(
        mark is None or isinstance(model, StreamState), "only a stream state can have a place in its input"
    )
    if _has_custom_kernel(model):
        kernels.check_probe(model._scorer, reader.array("probe", ArraySpec("float64", "side side"), {}))
    reader.finish()
    return model, None if mark is None else Bookmark.restored(mark)


def _has_custom_kernel(model: Any) -> bool:
    return isinstance(getattr(model, "kernel", None), Custom)


def _check_savable(model: Any) -> None:
    if not isinstance(model, TakesRows):
        inner = [name for name in ("model_", "state_", "state") if getattr(model, name, None) is not None]
        remedy = "Pass a trained model first, and then the path."
        if inner:
            remedy = f"Save its {inner[0]}, which jaxml.predict takes, or pickle it whole."
        raise InputError(f"A {type(model).__name__} cannot be saved as a model file. {remedy}")
    if is_traced(model):
        raise InputError("A model cannot be saved while it is traced. Call save outside jit.")
    if model._is_batch:
        raise InputError("This is a batch of models, as from vmap. Save each to a file of its own.")


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}. Pass a file's name.")
    return Path(path).expanduser()
