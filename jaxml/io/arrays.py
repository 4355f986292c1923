"""NumPy's .npz and MATLAB's .mat files: which arrays hold the features and labels, and which way round."""

from __future__ import annotations

import contextlib
import io
import pickle
import struct
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, as_floats, as_reals, stacked
from jaxml.data.labels import Labels
from jaxml.data.schema import Schema, positions
from jaxml.errors import InputError, Message, Option, message_of, quoted, several
from jaxml.io.limits import ARRAY_ALLOWANCE, MAX_EXPANSION, MAX_FEATURES, MAX_LABELS
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found

_FEATURE_KEYS = ("x", "data", "features", "feature", "feat")
_LABEL_KEYS = ("y", "target", "targets", "labels", "label")
_CSR_PARTS = ("data", "indices", "indptr", "shape")
_MAT_HEADER, _MAT_COMPRESSED = 128, 15
_INFLATE_STEP = 2**14  # zlib expands at most about a thousandfold, so a step yields at most 16 MB
# One wrong byte can crash SciPy's reader, so it has a process of its own.
_LOAD_MAT = """
import io, pickle, sys, warnings, scipy.io
warnings.simplefilter("error", UserWarning)
arrays = scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()))
pickle.dump({key: value for key, value in arrays.items() if key[:2] != "__"}, sys.stdout.buffer)
"""


def parse(stream: BinaryIO, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    content = stream.read()
    try:
        arrays = _npz(content) if options.format == "npz" else _mat(content)
        X, Y = _matrices(arrays, options, found.notes)
        found.columns = _names(arrays, "feature_names", X.shape[1])
        found.named = found.columns is not None
        if Y is not None:
            found.label_names = _names(arrays, "label_names", Y.shape[1]) or positions(Y.shape[1])
    except ValueError as error:
        raise InputError(message_of(error), file=found.file) from None
    yield Block(X, {}, Y)


@contextlib.contextmanager
def _library_errors(kind: str) -> Iterator[None]:
    """Convert the many exceptions that NumPy and SciPy give for a damaged file."""
    try:
        yield
    except Exception as error:
        raise InputError(f"cannot be read as {kind} ({error}). Save it again, with plain arrays.") from None


def _check_expansion(expanded: int, size: int) -> None:
    if expanded > max(ARRAY_ALLOWANCE, MAX_EXPANSION * size):
        raise InputError(
            f"expands to more than {MAX_EXPANSION} times its size. Save it uncompressed or sparse."
        )


def _npz(content: bytes) -> dict[str, Any]:
    with _library_errors(".npz"):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
    if not any(member.filename.endswith(".npy") for member in members):
        raise InputError("is a zip archive, not .npz or .xlsx. Unpack it, or save the sheet as CSV.")
    _check_expansion(sum(member.file_size for member in members), len(content))
    with _library_errors(".npz"), np.load(io.BytesIO(content), allow_pickle=False) as archive:
        arrays = {key: np.asarray(archive[key]) for key in archive.files}
        for prefix in [key.removesuffix("indptr") for key in arrays if key.endswith("indptr")]:
            data, indices, starts, shape = (arrays.pop(prefix + part) for part in _CSR_PARTS)
            arrays.pop(prefix + "_is_array", None)
            by_column = arrays.pop(prefix + "format", None) in (b"csc", "csc")
            build = sparse.csc_array if by_column else sparse.csr_array
            arrays[prefix.rstrip("_") or "X"] = build((data, indices, starts), shape=tuple(shape))
    return arrays


def _mat(content: bytes) -> dict[str, Any]:
    if content.startswith(b"MATLAB 7.3"):
        raise InputError("is in MATLAB's HDF5 format. Save it again with save(..., '-v7').")
    if content[_MAT_HEADER - 2 : _MAT_HEADER] in (b"IM", b"MI"):
        _measure_mat(content)
    done = subprocess.run([sys.executable, "-P", "-c", _LOAD_MAT], input=content, capture_output=True)
    with _library_errors("a MATLAB file"):
        if done.returncode:
            said = done.stderr.decode(errors="replace").splitlines() if done.returncode == 1 else []
            raise InputError(said[-1] if said else "it is damaged")
    return pickle.loads(done.stdout)


def _measure_mat(content: bytes) -> None:
    """Check how far the compressed variables expand, before SciPy loads them without a limit."""
    order, at, expanded = "<" if content[_MAT_HEADER - 2 : _MAT_HEADER] == b"IM" else ">", _MAT_HEADER, 0
    while at + 8 <= len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        start, at = at + 8, at + 8 + size
        if at > len(content):
            raise InputError("is cut short. Copy it again.")
        inflater = zlib.decompressobj()
        for step in range(start, at, _INFLATE_STEP) if kind == _MAT_COMPRESSED else ():
            with _library_errors("a MATLAB file"):
                expanded += len(inflater.decompress(content[step : min(step + _INFLATE_STEP, at)]))
            _check_expansion(expanded, len(content))


def _keys(arrays: dict[str, Any], stems: tuple[str, ...], split: str) -> list[str]:
    forms = {form for stem in stems for form in (stem + split, split + stem)}
    return [key for key in arrays if key.lower().replace("_", "") in forms]


def _matrices(arrays: dict[str, Any], options: Options, notes: list[str]) -> tuple[Matrix, Labels | None]:
    present = [split for split in ("train", "test") if _keys(arrays, _FEATURE_KEYS, split)]
    if options.split and options.split not in present:
        raise InputError(
            f"has no {options.split} part, only {several(arrays)}. Leave out ", Option("split"), "."
        )
    splits = (
        [options.split] if options.split else [""] if _keys(arrays, _FEATURE_KEYS, "") else present or [""]
    )
    parts = [_pair(arrays, split, options) for split in splits]
    if len(parts) == 1:
        return parts[0]
    (X, Y), (X_test, Y_test) = parts
    if (
        X.shape[1] != X_test.shape[1]
        or len({None if part is None else part.n_labels for part in (Y, Y_test)}) > 1
    ):
        raise InputError("its train and test parts differ in width. Pass ", Option("split", "train"), ".")
    notes.append(
        Message("Read the train rows, then the test rows. Pass ", Option("split", "train"), " for one part.")
    )
    return stacked([X, X_test]), None if Y is None or Y_test is None else Labels.concatenate([Y, Y_test])


def _pair(arrays: dict[str, Any], split: str, options: Options) -> tuple[Matrix, Labels | None]:
    labels = options.labels
    if options.tags or (labels and not (isinstance(labels, tuple) and len(labels) == 1)):
        raise InputError("holds arrays, so ", Option("labels"), f" must name one of {several(arrays)}.")
    if isinstance(labels, tuple):
        label_keys = _keys(arrays, (labels[0].lower().replace("_", ""),), split)
    else:
        label_keys = _keys(arrays, _LABEL_KEYS, split)
    matrices = [key for key, value in arrays.items() if value.ndim == 2 and value.dtype.kind in "biuf"]
    feature_keys = _keys(arrays, _FEATURE_KEYS, split) or [key for key in matrices if key not in label_keys]
    only_features = not label_keys and len(matrices) <= 1 + bool(split)
    unlabelled = labels is False or (labels is None and only_features)
    if len(feature_keys) != 1 or not (unlabelled or len(label_keys) == 1):
        raise InputError(
            f"it is unclear which of {several(arrays)} are the features and the labels. Call them X "
            "and Y, or pass ",
            Option("labels"),
            " with the array's name, or ",
            Option("labels", False),
            ".",
        )
    X = _matrix(arrays[feature_keys[0]], feature_keys[0])
    X = np.ascontiguousarray(as_floats(X, quoted(feature_keys[0]))) if isinstance(X, np.ndarray) else X
    if np.isinf(X.data if sparse.issparse(X) else X).any():
        raise InputError(f"{quoted(feature_keys[0])} holds an infinite value. Replace it; NaN means missing.")
    return (X, None) if unlabelled else (X, _labels(arrays[label_keys[0]], label_keys[0], X, options))


def _matrix(value: Any, key: str) -> Matrix:
    """Check an array from the file. Dense integers are not cast, since labels need not be."""
    if value.ndim != 2 or max(value.shape) > MAX_FEATURES:
        raise InputError(
            f"{quoted(key)} has shape {value.shape}. Save a matrix at most {MAX_FEATURES:,} wide."
        )
    if not sparse.issparse(value):
        return as_reals(value, quoted(key))
    with _library_errors("a sparse matrix"):
        if hasattr(value, "check_format"):  # SciPy's routines trust the indices
            value.check_format(full_check=True)
        matrix = sparse.csr_array(value)
    matrix.data = as_floats(matrix.data, quoted(key))
    matrix.sum_duplicates()
    return matrix


def _labels(value: Any, key: str, X: Matrix, options: Options) -> Labels:
    Y, rows = _matrix(value.reshape(-1, 1) if value.ndim == 1 else value, key), X.shape[0]
    if Y.shape == (rows, rows) and rows > 1 and options.format == "mat" and "target" in key.lower():
        raise InputError(
            f"{quoted(key)} is square, so its labels may be its rows. Save it as Y, rows by labels."
        )
    if rows not in Y.shape:
        raise InputError(f"its features have {rows} rows, but {quoted(key)} has shape {Y.shape}. Match them.")
    Y = Y if Y.shape[0] == rows else Y.T
    if Y.shape[1] > MAX_LABELS:
        raise InputError(f"{quoted(key)} has more than {MAX_LABELS:,} labels. Keep fewer.")
    return Labels.of(Y, name=key)


def _names(arrays: dict[str, Any], key: str, count: int) -> tuple[str, ...] | None:
    if key not in arrays:
        return None
    items = [
        "".join(map(str, np.ravel(i))) if isinstance(i, np.ndarray) else i for i in np.ravel(arrays[key])
    ]
    names = tuple((i.decode(errors="replace") if isinstance(i, bytes) else str(i)).strip() for i in items)
    if not len(names) == len(set(names)) == count:
        raise InputError(f"{key} has {len(set(names))} different names for {count} columns. Give each one.")
    return names
