"""What a schema says of its columns, and leaving some out."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jaxml import datasets
from jaxml.data.conform import conform
from jaxml.io.options import Options

FRAME = pd.DataFrame(
    {
        "id": ["a", "b", "c"],
        "count": [1, 2, 3],
        "colour": ["red", "red", "blue"],
        "size": [0.5, 0.25, 2.0],
        "shop": [7, 7, 8],
        "spare": [0, 0, 1],
        "tags": ["x", "y", "x,y"],
    }
)
REASONS = {"count": "a counter", "colour": "restates the labels"}


def table():
    return datasets.read(FRAME, labels="tags", categorical="shop", ignore="spare")._table


def test_every_column_is_described_in_the_order_of_the_input():
    schema = table().without({"count": "a counter"}).schema
    assert list(schema.describe_columns().items()) == [
        ("id", "left out: an id"),
        ("count", "left out: a counter"),
        ("colour", "category"),
        ("size", "number"),
        ("shop", "category"),
        ("spare", "ignored"),
        ("tags", "labels"),
    ]
    assert schema.declared == ("shop",)


@pytest.mark.parametrize("form", [lambda X: X, lambda X: X.to_numpy(), lambda X: X.to_dict("records")])
@pytest.mark.parametrize("lacking", [[], ["id"], ["id", *REASONS]])
def test_later_rows_may_have_the_columns_left_out_or_not(form, lacking):
    schema = table().without(REASONS).schema
    later = conform(form(FRAME.drop(columns=["tags", "spare", *lacking])), schema)
    assert later.numbers.tolist() == [[0.5], [0.25], [2.0]]
    assert {name: list(cells) for name, cells in later.non_numeric.items()} == {"shop": ["7", "7", "8"]}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix, pd.DataFrame])
def test_unnamed_columns_keep_their_numbers_when_others_are_left_out(form):
    X = np.arange(12.0).reshape(3, 4)
    fewer = datasets.read(X, labels=False)._table.without({"column 2": "a"}).without({"column 4": "b"})
    assert list(fewer.schema.describe_columns().values()) == [
        "number",
        "left out: a",
        "number",
        "left out: b",
    ]
    for later in X, X[:, [0, 2]]:
        read = datasets.reader.whole(datasets.reader.memory.Rows(form(later)), Options(), fewer.schema)
        for numbers in conform(form(later), fewer.schema).numbers, read.X, fewer.numbers:
            assert np.array_equal(sparse.csr_array(numbers).toarray(), X[:, [0, 2]])


def test_libsvm_indices_stay_in_place_when_a_column_is_left_out(tmp_path):
    (path := tmp_path / "a.svm").write_text("0 1:1 2:2 3:3\n1 1:4 3:6\n")
    data = datasets.read(path)
    schema = data._table.without({"column 2": "a counter"}).schema
    for later in data, datasets.reader.whole(path, Options(), schema):
        assert conform(later, schema).numbers.toarray().tolist() == [[1, 3], [4, 6]]
