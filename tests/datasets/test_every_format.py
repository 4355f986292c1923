"""One table with every type of column means the same in every format."""

import json
from datetime import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, ipc, parquet

import jaxml
from jaxml import InputError
from jaxml.datasets import prepare, read, read_blocks
from jaxml.runtime.arrays import dense

ROWS = 60


def table(seed):
    rng = np.random.default_rng(seed)

    def gappy(values, kind=None):
        return pa.array(list(values), kind, mask=rng.random(ROWS) < 0.1)

    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**8, size=ROWS), "s")
    size, words = rng.normal(size=ROWS).round(3), np.array(["red", "wool", "slim", "long", "soft"])
    return pa.table(
        {
            "size": gappy(size),
            "count": gappy(rng.integers(2000, size=ROWS), pa.int16()),
            "price": gappy(Decimal(int(n)) / 100 for n in rng.integers(10**6, size=ROWS)),
            "paid": gappy((rng.random(ROWS) < 0.5).tolist()),
            "weight": gappy(f"{n} kg" for n in rng.integers(90, size=ROWS)),
            "day": gappy(moments.date),
            "moment": gappy(moments.to_pydatetime()),
            "opens": gappy(time(int(n) // 60, int(n) % 60) for n in rng.integers(1440, size=ROWS)),
            "took": gappy(pd.to_timedelta(rng.integers(10**6, size=ROWS), "s").to_pytimedelta()),
            "town": gappy(rng.choice(["Lyon", "Köln", "Bath"], ROWS)).dictionary_encode(),
            "code": gappy(rng.choice(["250.83", "V45", "428", "E81"], ROWS)),
            "traits": gappy(rng.choice(words, rng.integers(1, 4), replace=False).tolist() for _ in size),
            "place": gappy(rng.normal(size=(ROWS, 2)).round(4).tolist()),
            "note": gappy(" ".join(rng.choice(words, 7)) for _ in size),
            "tags": [["big"] * int(value > 0) + ["odd"] * int(rng.random() < 0.5) for value in size],
        }
    )


def sources(arrow, folder):
    frame = arrow.to_pandas()
    plain = frame.map(lambda cell: json.dumps(cell.tolist()) if isinstance(cell, np.ndarray) else cell)
    plain.to_csv(folder / "t.csv", index=False)
    plain.to_csv(folder / "t.tsv.gz", index=False, sep="\t")
    for name, lines in ("t.json", False), ("t.jsonl", True):
        frame.to_json(folder / name, orient="records", lines=lines, date_format="iso")
    parquet.write_table(arrow, folder / "t.parquet")
    feather.write_feather(arrow, folder / "t.feather", chunksize=25)
    with ipc.new_stream(folder / "t.arrow", arrow.schema) as stream:
        stream.write_table(arrow)
    (folder / "parts").mkdir()
    (folder / "parts" / "_SUCCESS").touch()
    for i in range(12):
        parquet.write_table(arrow.slice(5 * i, 5), folder / "parts" / f"part-{i}.parquet")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [arrow.column_names, *(row.values() for row in arrow.to_pylist())]:
        book.active.append([json.dumps(cell) if isinstance(cell, list) else cell for cell in row])
    book.save(folder / "t.xlsx")
    in_memory = {"pandas": frame, "polars": pl.from_arrow(arrow), "arrow": arrow, "dicts": arrow.to_pylist()}
    return {path.name: path for path in sorted(folder.iterdir())} | in_memory


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_model_from_any_format_predicts_the_same_from_any_other(seed, tmp_path):
    all_sources, expected = sources(table(seed), tmp_path), None
    for trained_from, source in all_sources.items():
        preparation = prepare(data := read(source, labels="tags"))
        features = dense(preparation.transform(data))
        model = preparation.attach(jaxml.elm.train(features, data.Y, n_hidden=12))
        expected = expected or (features, data.Y, jaxml.decision_function(model, data))
        np.testing.assert_allclose(features, expected[0], atol=1e-9, err_msg=trained_from)
        np.testing.assert_array_equal(data.Y, expected[1])
        for name, later in all_sources.items():
            rows = later if name in ("pandas", "polars", "arrow", "dicts") else read(later, like=model)
            scores = jaxml.decision_function(model, rows)
            np.testing.assert_allclose(scores, expected[2], atol=1e-5, err_msg=f"{trained_from}, {name}")


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (pa.array([1, 2], pa.uint64()), [1, 2]),
        (pa.array(np.float16([0.5, 2])), [0.5, 2]),
        (pa.array([Decimal("1.234"), None], pa.decimal256(40, 3)), [1.234, np.nan]),
        (pa.array([1500, 0], pa.duration("ms")), [1.5, 0]),
        (pa.array([90, 7200], pa.time32("s")), [90, 7200]),
        (pa.array([1_500_000_000, 0], pa.time64("ns")), [1.5, 0]),
        (pa.array(["1.5", "2"], pa.large_string()), [1.5, 2]),
        (pa.array([None, None]), [np.nan, np.nan]),
    ],
)
def test_arrows_types_keep_their_value(column, values, tmp_path):
    feather.write_feather(arrow := pa.table({"x": column}), tmp_path / "t.feather")
    for source in arrow, tmp_path / "t.feather":
        np.testing.assert_array_equal(read(source, labels=False).X[:, 0], values)


def test_periods_are_their_first_days(tmp_path):
    frame = pd.DataFrame({"x": pd.period_range("2024Q1", periods=3, freq="Q")})
    frame.to_parquet(tmp_path / "t.parquet")
    for source in frame, tmp_path / "t.parquet":
        assert read(source, labels=False).X["x"].tolist() == frame.x.dt.start_time.tolist()


@pytest.mark.parametrize(
    "column",
    [
        pa.array([{"a": 1.5}]),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array([pa.MonthDayNano([1, 2, 3])]),
        np.array([1 + 2j]),
    ],
)
def test_a_type_with_no_one_value_is_refused_by_its_columns_name(column):
    rows = {"odd": column, "x": [1.0]}
    with pytest.raises(InputError, match=r'column "odd".*ignore="odd"'):
        read(rows, labels=False)
    assert read(rows, labels=False, ignore="odd").feature_names == ("x",)


def test_a_partitioned_folder_has_its_partition_as_a_column(tmp_path):
    frame = pd.DataFrame({"x": range(6), "town": list("aabbcc"), "y": [0, 1] * 3})
    frame.to_parquet(tmp_path / "t", partition_cols=["town"])
    assert read(tmp_path / "t", labels="y").X.to_dict("list") == frame[["x", "town"]].to_dict("list")
    assert [len(block) for block in read_blocks(tmp_path / "t", labels="y", rows=4)] == [4, 2]
    frame.assign(more=1).to_parquet(tmp_path / "t" / "town=c" / "z.parquet")
    with pytest.raises(InputError, match=r"z\.parquet has other columns"):
        read(tmp_path / "t", labels="y")
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="no Parquet files"):
        read(tmp_path / "empty")


def sheet(folder, rows, merged=()):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def test_merged_cells_show_their_value_throughout_but_a_title_stays_a_title(tmp_path):
    rows = [["Sales"], ["x", "z", "w", "tags"], [1, 2, 3, "a"], [4, 5], [7, 8, 9], [1, 1, 1, "b"]]
    data = read(sheet(tmp_path, rows, ["A1:D1", "D3:D5", "B4:C4"]), labels="tags")
    assert data.X.tolist() == [[1, 2, 3], [4, 5, 5], [7, 8, 9], [1, 1, 1]]
    assert data.Y.tolist() == [[1, 0]] * 3 + [[0, 1]]


def test_errors_and_uncalculated_formulas_are_missing_with_a_note(tmp_path):
    data = read(
        sheet(tmp_path, [["x", "z", "tags"], [1, "#DIV/0!", "a"], ["=1+1", 2, '=IF(1,"a")']]), labels="tags"
    )
    np.testing.assert_array_equal(data.X, [[1, np.nan], [np.nan, 2]])
    np.testing.assert_array_equal(data.Y, [[1], [np.nan]])
    assert all(any(cell in note for note in data.notes) for cell in ("A3", "B2"))
