import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from jaxml import datasets
from jaxml.data.conform import conform, conform_matrix
from jaxml.data.schema import Column, Schema
from jaxml.datasets import read
from jaxml.errors import InputError

SCHEMA = Schema(
    4,
    ("town", "size", "note", "age"),
    named=True,
    non_numeric=(Column("town", "category", ("01", "Lyon")), Column("note", "text")),
    missing=("-999",),
)
COLUMNS = {
    "Age": [30, -999],
    "unused": [[1, 2], None],
    "note": [" a red fox", None],
    "size": [1.5, None],
    "town": ["Lyon", "NA"],
}
FORMS = {
    "columns": dict,
    "dicts": lambda columns: pa.table(columns).to_pylist(),
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "dicts with pandas' NA": lambda columns: [{k: v[i] or pd.NA for k, v in columns.items()} for i in (0, 1)],
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "by position": lambda _: [["Lyon", 1.5, "a red fox", 30], [None, None, None, np.nan]],
    "dataset": lambda columns: read(columns, labels=False, ignore="unused", missing=-999),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_table(form):
    table = conform(FORMS[form](COLUMNS), SCHEMA)
    np.testing.assert_array_equal(table.numbers, [[1.5, 30], [np.nan, np.nan]])
    strings = {name: cells.tolist() for name, cells in table.non_numeric.items()}
    assert strings == {"town": ["Lyon", None], "note": ["a red fox", None]}
    assert table.schema is SCHEMA


def test_a_number_takes_the_name_of_the_category_with_its_value():
    schema = Schema(1, ("zone",), named=True, non_numeric=(Column("zone", "category", ("01", "2", "2.0")),))
    assert conform({"zone": np.array([1, 2])}, schema).non_numeric["zone"].tolist() == ["01", "2"]


def test_unknown_categories_are_reported_once():
    rows = COLUMNS | {"town": ["Rome", "Lyon"], "unused": [0, 0]}
    for X in (rows, read(rows, labels=False)):
        with pytest.warns(UserWarning, match='"town" that the model does not know: "Rome"') as caught:
            table = conform(X, SCHEMA)
        assert len(caught) == 1
    assert conform(table, SCHEMA) is table
    checked = read(table.columns(), labels=False)._with(_schema=SCHEMA)  # as `like` leaves it
    assert conform(checked, SCHEMA).non_numeric["town"].tolist() == ["Rome", "Lyon"]


def test_an_error_has_its_row_column_and_option():
    with pytest.raises(InputError, match='"big" is not a number') as caught:
        conform(COLUMNS | {"size": [1, "big"]}, SCHEMA)
    error = caught.value
    assert (error.file, error.row, error.column, error.option) == ("X", 2, "size", "missing")


def test_a_matrix_and_its_copy_give_the_same_table():
    train, test = read(io.StringIO("0 0:1 2:5\n")), read(io.StringIO("0 3:7\n"))
    for X in (test.X, test.X.copy()):
        assert conform(X, train._schema).numbers.toarray().tolist() == [[0, 0, 7]]
    with pytest.warns(UserWarning, match="Left out 1 feature"):  # the Dataset knows its index base
        assert conform(test, train._schema).numbers.nnz == 0


def test_sparse_columns_are_matched_by_name_and_stay_sparse():
    frame = pd.DataFrame({"b": [0.0, 2], "a": [1.0, 0]}).astype(pd.SparseDtype(float, 0))
    schema = Schema.of_matrix(2, ("a", "b"))
    for X in (frame, read(frame)):
        for table in (conform(X, schema), conform_matrix(X, schema, np.dtype("float32"))):
            assert sparse.issparse(table.numbers)
            assert table.numbers.toarray().tolist() == [[1, 0], [0, 2]]


def test_a_model_of_a_plain_matrix_does_not_drop_text_in_silence():
    with pytest.raises(InputError, match='text, categories or the like in "town", "note"'):
        conform_matrix(conform(COLUMNS, SCHEMA), Schema.of_matrix(2), np.dtype("float32"))


def test_a_value_that_is_not_finite_is_located():
    with pytest.raises(InputError, match=r"X\[1, 0\] is NaN") as caught:
        conform_matrix([[1.0], [np.nan]], Schema.of_matrix(1), np.dtype("float32"))
    assert (caught.value.row, caught.value.column) == (1, 0)


def test_numbers_that_are_named_out_of_order_are_not_taken_by_position():
    with pytest.raises(InputError, match="numbered out of order"):
        conform_matrix({1: 5.0, 0: 2.0}, Schema.of_matrix(2), np.dtype("float32"))


def test_a_feature_that_passed_for_an_id_in_its_own_file_is_still_found():
    schema = replace(SCHEMA, missing=())
    data = read(COLUMNS | {"town": ["01", "Lyon"]}, labels=False, ids="town", ignore="unused")
    assert conform(data, schema).non_numeric["town"].tolist() == ["01", "Lyon"]


def test_texts_dicts_and_arrays_need_no_pandas_jax_or_file_readers():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "jax", "sklearn", "pyarrow", "jaxml.io"]))
import numpy as np
import jaxml.data.blank, jaxml.data.dataset
from jaxml.data.conform import conform, conform_matrix
from jaxml.data.schema import Column, Schema

text, numbers = (Column("t", "text"),), Schema.of_matrix(2, ("a", "b"))
mixed = Schema(2, ("x", "t"), True, text)
print(conform(["a b", None], Schema(1, ("t",), True, text)).texts("t"))
for X in ([{"t": "a", "x": 2}], {"t": ["a"], "x": ["2"]}, {"t": "a", "x": 2}, [[2, "a"]]):
    print(conform(X, mixed).numbers.tolist(), conform(X, mixed).texts("t"))
for X in ([{"b": 2, "a": 1}], np.array([[1.0, 2]])):
    print(conform_matrix(X, numbers, np.dtype("f")).numbers.tolist())
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert lines == ["['a b', '']", *["[[2.0]] ['a']"] * 4, *["[[1.0, 2.0]]"] * 2]


@pytest.mark.parametrize("other", [["u", "v"], [1, 2]])
def test_a_dataset_that_was_read_on_its_own_gets_the_training_words_for_a_missing_value(other):
    training = datasets.read({"x": [1, 3, -999, -999], "z": other * 2}, labels=False, missing=[-999])
    later = datasets.read({"x": [-999, 2], "z": other}, labels=False)
    assert datasets.prepare(training, scale="none").transform(later)[:, 0].tolist() == [2, 2]


def test_a_pandas_mask_takes_rows():
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0], "tags": ["a", "b", "a"]})
    assert datasets.read(frame, labels="tags").take(frame.x > 1).Y.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("decimal", "written", "expected"),
    [
        (".", ["2,500"], [2500]),
        (".", ["2,500", "2.500", "7.25"], [2500, 2.5, 7.25]),
        (",", ["2.500"], [2500]),
        (",", ["7.25"], [7.25]),
        (None, ["2,500", "7.25"], [2500, 7.25]),
        (".", ["2,500", "7,25"], "7,25"),
        (",", ["7.25", "2.500"], "7.25"),
        (None, ["7,25", "2,500"], "2,500"),
    ],
)
def test_another_row_never_changes_what_a_number_is_worth(decimal, written, expected):
    rows, schema = [{"price": cell} for cell in written], Schema(1, ("price",), named=True, decimal=decimal)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=f'"{expected}" (does not fit|may be)'):
            conform(rows, schema)
    else:
        assert conform(rows, schema).numbers.ravel().tolist() == expected


def test_a_files_name_is_not_taken_for_a_text(tmp_path):
    (path := tmp_path / "new.csv").write_text("note\nhello\n")
    schema = Schema(1, ("note",), non_numeric=(Column("note", "text"),))
    for name in path, str(path):
        with pytest.raises(InputError, match=r"name of the file.*datasets\.read"):
            conform(name, schema)
    assert conform([str(path)], schema).texts("note")[0] == str(path)
    assert len(conform("see the attached other.csv", schema)) == 1
