"""`jaxml info`. A data file is described without importing JAX."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy import sparse

from jaxml.cli.files import noted, options_of
from jaxml.cli.tables import print_facts, print_json, print_table, records
from jaxml.data.labels import Labels
from jaxml.datasets import Dataset, prepare, reader
from jaxml.errors import InputError
from jaxml.io.options import Options
from jaxml.storage.container import is_model_file

# With fewer positive rows than this, a label is hard to learn and its metrics are noisy.
_RARE_BELOW = 10
_FLOAT32_BYTES, _DEFAULT_HIDDEN = 4, 1000


def run(flags: dict[str, Any]) -> None:
    options, path = options_of(flags), Path(flags["file"]).expanduser()
    if path.suffix == ".jaxml" or is_model_file(path):
        if options != Options():
            raise InputError(f"{path} is a model, so the flags for reading data do nothing. Leave them out.")
        _print_model(path, flags["as_json"])
    else:
        data = noted(reader.whole(flags["file"], options, None))
        print_facts(_data_facts(data, flags["as_json"]), flags["as_json"])


def _print_model(path: Path, as_json: bool) -> None:
    from jaxml.cli.facts import model_facts
    from jaxml.storage import files

    model, bookmark = files.read(path)
    facts, results = model_facts(model), getattr(model, "results", None)
    if bookmark is not None:
        facts |= {"stream_rows": bookmark.rows, "stream_finished": bookmark.finished}
    search = sorted(records(results), key=lambda row: row.get("rank", 0)) if results else []
    if as_json:
        return print_json(facts | ({"search": search} if search else {}))
    print_facts(facts)
    if search:
        click.echo()
        print_table(search)
    return None


def _data_facts(data: Dataset, as_json: bool) -> dict[str, Any]:
    preparation = prepare(data, scale="none")
    X: Any = preparation.transform(data._table)
    (rows, width), is_sparse = X.shape, sparse.issparse(X)
    values = data.X.data if sparse.issparse(data.X) else data.X
    facts = {
        "rows": rows,
        "features": data.X.shape[1],
        "prepared_features": width,
        "feature_density": np.count_nonzero(X.data if is_sparse else X) / (rows * width),
        "missing_values": int(
            np.sum(np.asarray(values.isna() if hasattr(values, "isna") else np.isnan(values)))
        ),
        "id_columns": list(data.ids),
    }
    if data._labels is not None:
        facts |= _label_facts(data._labels, data.label_names, as_json)
    return facts | {
        "features_memory_bytes": 2 * _FLOAT32_BYTES * X.nnz if is_sparse else _FLOAT32_BYTES * X.size,
        "svm_matrix_memory_bytes": _FLOAT32_BYTES * rows**2,
        "elm_memory_bytes": _FLOAT32_BYTES
        * _DEFAULT_HIDDEN
        * (_DEFAULT_HIDDEN + width + 2 * len(data.label_names)),
    }


def _label_facts(Y: Labels, names: tuple[str, ...], as_json: bool) -> dict[str, Any]:
    counts, labelled, unknown = Y.positive.sum(axis=0), Y.labelled, Y.unknown.count_nonzero()
    relevant = Y.positive[labelled].sorted_indices()
    label_sets = [relevant.indices[start:end].tobytes() for start, end in itertools.pairwise(relevant.indptr)]
    facts = {
        "labels": len(names),
        "label_names": names,
        "cardinality": counts.sum() / max(labelled.sum(), 1),
        "density": counts.sum() / max(len(Y) * Y.n_labels - unknown, 1),
        "distinct_label_sets": len(set(label_sets)),
        "rows_without_labels": label_sets.count(b""),
        "unknown_labels": unknown,
    }
    rare = [j for j in np.argsort(counts, kind="stable") if counts[j] < _RARE_BELOW]
    if as_json:
        return facts | {"rare_labels": [names[j] for j in rare], "label_counts": counts}
    return facts | {"rare_labels": [f"{names[j]} ({counts[j]})" for j in rare]}
