"""Values with types keep them: only strings are parsed."""

from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from jaxml.datasets import prepare, read
from jaxml.io.columns import Converter
from jaxml.io.options import Options
from jaxml.io.parsed import Found


def test_a_block_takes_typed_cells_beside_strings(rows):
    names = ["price", "kg", "sold", "day", "zone", "a", "b"]
    converter = Converter.for_names(Found("f", []), names, Options(labels=-2, categorical=("zone",)), None)
    block = converter.block(
        [1, 2, 3],
        [
            ["2,50", 1.234, True, datetime(2024, 5, 1), 7, 1, "no"],
            [1.234, "1.234", False, None, "7", True, None],
            [None, 5, None, datetime(2024, 5, 2), 8.0, 0.0, "yes"],
        ],
    )
    assert rows(block.numbers[:, :3]) == [[2.5, 1.234, 1], [1.234, 1234, 0], [None, 5, None]]
    assert block.cells["day"].tolist() == [datetime(2024, 5, 1), None, datetime(2024, 5, 2)]
    assert block.cells["zone"].tolist() == ["7", "7", "8"]
    assert block.labels.signs.tolist() == [[1, -1], [1, 0], [-1, 1]]


@pytest.mark.parametrize("name", ["kg", "index"])
@pytest.mark.parametrize("value", [Decimal("1.234"), 1.234])
def test_a_decimal_comma_in_another_column_does_not_change_a_number(tmp_path, rows, name, value):
    table = pa.table({"price": ["2,50"] * 3, name: [value, None, value]})
    parquet.write_table(table, tmp_path / "a.parquet")
    for source in (table, table.to_pylist(), tmp_path / "a.parquet"):
        assert rows(read(source, labels=False).X) == [[2.5, 1.234], [2.5, None], [2.5, 1.234]]


def test_a_model_of_a_file_with_decimal_commas_takes_a_decimal_as_it_is(file):
    preparation = prepare(read(file("kg;y\n2,5;1\n"), labels="y"), scale="none")
    assert preparation.transform({"kg": Decimal("1.234")}).tolist() == [[1.234]]


TOOK = [timedelta(seconds=1.5), None, timedelta(days=1)]


@pytest.mark.parametrize(
    "table",
    [
        {"took": TOOK},
        {"took": np.array(TOOK, "m8[ns]")},
        pd.DataFrame({"took": pd.to_timedelta(TOOK)}),
        pl.DataFrame({"took": TOOK}),
        *(pa.table({"took": pa.array(TOOK, pa.duration(unit))}) for unit in ("ms", "ns")),
    ],
)
def test_a_duration_is_its_seconds_in_every_unit(rows, table):
    data = read(table, labels=False)
    assert rows(data.X) == [[1.5], [None], [86_400]]
    assert prepare(data, scale="none").transform(table)[[0, 2], 0].tolist() == [1.5, 86_400]


@pytest.mark.parametrize("codes", [["101", "205", "101"], [101, 205, 101]])
def test_categorical_codes_are_no_numbers(tmp_path, codes):
    frame = pd.DataFrame({"shop": pd.Categorical(codes)})
    frame.to_parquet(tmp_path / "a.parquet")
    polars = pl.DataFrame({"shop": pl.Series(list(map(str, codes)), dtype=pl.Categorical)})
    for source in (frame, tmp_path / "a.parquet", pa.Table.from_pandas(frame), polars):
        assert prepare(read(source, labels=False)).feature_names == ("shop=101", "shop=205")


def test_a_null_inside_a_list_is_no_tag(rows):
    data = read(["x", "y", "z"], labels=[["a"], [None], [np.nan]])
    assert (data.label_names, rows(data.Y)) == (("a",), [[1], [0], [0]])


def test_sparse_label_columns_keep_their_names_and_are_checked(rows):
    Y = pd.DataFrame({"a": [0, 1.0], "b": [np.nan, 0]}).astype(pd.SparseDtype(float, 0))
    data = read(["x", "y"], labels=Y)
    assert (data.label_names, rows(data.Y)) == (("a", "b"), [[0, None], [1, 0]])
    with pytest.raises(ValueError, match='row 2, column "a": "2" is not a label value'):
        read(["x", "y"], labels=Y * 2)


@pytest.mark.parametrize(("cell", "message"), [("2", "is not a label value"), ("-1", "both -1 and 0")])
def test_the_labels_of_sparse_arff_rows_are_checked(file, rows, cell, message):
    header = "@relation 'r: -C 2'\n@attribute a real\n@attribute b real\n@attribute x real\n@data\n"
    assert rows(read(file(header + "{0 1,1 ?}\n{2 5}\n", "a.arff")).Y) == [[1, None], [0, 0]]
    with pytest.raises(ValueError, match=f'line 7, column "b".*{message}'):
        read(file(header + f"{{0 1}}\n{{1 {cell}}}\n", "a.arff"))
