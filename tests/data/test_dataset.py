import io
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jaxml.data.dataset import joined
from jaxml.data.labels import Labels
from jaxml.datasets import parents, read, read_blocks
from jaxml.io.memory import read_table

CSV = "id,town,size,a,b\n7,Lyon,1.5,1,\n8,,2,0,1\n9,Oslo,,0,0\n"
N_ROWS, N_LABELS = 2000, 20_000


@pytest.fixture
def data():
    return read(io.StringIO(CSV), labels="a,b")


def test_x_and_y_are_built_once_and_agree_with_the_table_and_the_labels(data):
    table, labels = data._table, data._labels
    assert (table.non_numeric["town"].tolist(), table.ids["id"].tolist()) == (
        ["Lyon", None, "Oslo"],
        list("789"),
    )
    assert (labels.names, labels.signs.tolist()) == (("a", "b"), [[1, 0], [-1, 1], [-1, -1]])
    expected = pd.DataFrame({"town": pd.Series(["Lyon", None, "Oslo"], dtype=object), "size": [1.5, 2, None]})
    pd.testing.assert_frame_equal(data.X, expected)
    np.testing.assert_array_equal(data.Y, np.float32([[1, np.nan], [0, 1], [0, 0]]), strict=True)
    assert (data.X is data.X, data.Y is data.Y) == (True, True)


def test_changes_to_x_and_y_reach_the_learners(data):
    data.Y[2, 0], data.X.loc[1, "town"] = 1, "Rome"
    assert (data._labels.signs[2, 0], data._table.non_numeric["town"][1]) == (1, "Rome")
    assert data.take([2])._labels.signs.tolist() == [[1, -1]]
    assert replace(data, Y=np.ones((3, 2)))._labels.positive.nnz == 6
    with pytest.raises(ValueError, match="Y has 3 columns, but the Dataset has 2 labels"):
        _ = replace(data, Y=np.ones((3, 3)))._labels


@pytest.mark.parametrize("rows", [slice(1, None), [1, 2], np.array([False, True, True])])
def test_rows_are_the_same_whether_or_not_x_and_y_were_built(data, rows):
    before = pickle.loads(pickle.dumps(data)).take(rows)
    after = replace(data).take(rows)
    pd.testing.assert_frame_equal(before.X, after.X)
    assert before.Y.tolist() == after.Y.tolist() == [[0, 1], [0, 0]]
    assert before.ids["id"].tolist() == after._table.ids["id"].tolist() == ["8", "9"]


def test_an_unlabelled_row_stays_unknown_for_tags_that_come_after_it():
    like = read(io.StringIO("x,tags\n1,a\n"), labels="tags")
    blocks = read_blocks(io.StringIO("x,tags\n1,?\n2,a\n3,b\n"), like=like, rows=1, add_labels=True)
    np.testing.assert_array_equal(joined(list(blocks)).Y, [[np.nan, np.nan], [1, 0], [0, 1]])


def test_labels_move_to_new_positions_and_the_others_are_unknown():
    moved = Labels.of(np.array([[1, np.nan, 1], [0, 1, 1]])).moved([2, 0, -1], 4)
    assert moved.signs.tolist() == [[0, 0, 1, 0], [1, 0, -1, 0]]


def test_a_training_table_is_read_from_memory_with_the_readers_options():
    table = read_table(
        {"zone": [1, 2], "size": [3, -999], "key": [5, 6]}, categorical="zone", ids="key", missing=-999
    )
    assert (table.schema.columns, table.non_numeric["zone"].tolist()) == (("zone", "size"), ["1", "2"])
    np.testing.assert_array_equal(table.numbers, [[3], [np.nan]])


def wide_sources():
    """Each gives row i the labels 10 i to 10 i + 9."""
    Y = sparse.csr_array((np.ones(N_LABELS), np.arange(N_LABELS), np.arange(0, N_LABELS + 1, 10)))
    tags = np.arange(N_LABELS).reshape(N_ROWS, 10).astype(str).tolist()
    X = np.ones((N_ROWS, 1))
    arff = f"@relation 'r: -C {N_LABELS}'\n" + "".join(f"@attribute {j} {{0,1}}\n" for j in range(N_LABELS))
    arff += "@attribute x real\n@data\n" + "".join("{" + " 1,".join(row) + " 1}\n" for row in tags)
    parts = {f"Y_{part}": getattr(Y, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez(npz := io.BytesIO(), X=X, **parts)
    return {
        "libsvm": lambda: read(io.StringIO("".join(",".join(row) + " 1:1\n" for row in tags))),
        "csv": lambda: read(io.StringIO("x,t\n" + "".join(f"1,{'|'.join(row)}\n" for row in tags)), tags="t"),
        "records": lambda: read([{"x": 1, "t": row} for row in tags], labels="t"),
        "arff": lambda: read(io.StringIO(arff)),
        "npz": lambda: read(io.BytesIO(npz.getvalue())),
        "matrix": lambda: read(X, labels=Y),
        "parents": lambda: parents.applied([("0", "top")], read(X, labels=Y))[0],
    }


@pytest.mark.parametrize("source", ["libsvm", "csv", "records", "arff", "npz", "matrix", "parents"])
def test_no_reader_makes_the_labels_dense(source):
    load = wide_sources()[source]
    tracemalloc.start()
    try:
        labels = load().take(slice(None))._labels
        assert tracemalloc.get_traced_memory()[1] < N_ROWS * N_LABELS / 2
    finally:
        tracemalloc.stop()
    assert labels.positive.indices.tolist() == list(range(N_LABELS))
    assert labels.unknown.nnz == (N_ROWS if source == "parents" else 0)
