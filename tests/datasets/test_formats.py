"""JSON Lines, JSON, Parquet, .xlsx and fastText's format."""

import datetime
import gzip
import io
import json
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from jaxml.data.dataset import joined
from jaxml.datasets import prepare, read, read_blocks

FRAME = pd.DataFrame(
    {
        "id": [7, 8, 9],
        "size": [1.234, None, 2000.0],
        "text": ["the caf\u00e9 is open", 'say "no", and\nleave now', "one more row here"],
        "label": [["billing", "refund"], [], ["refund"]],
    }
)
JOINED = FRAME.assign(label=FRAME["label"].map("|".join))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


SHEET = [list(JOINED), *JOINED.astype(object).where(JOINED.notna(), None).to_numpy().tolist()]
FILES = {
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    **{f"{form}.json": FRAME.to_json(orient=form) for form in ("records", "columns", "index", "split")},
    "indented.json": FRAME.to_json(orient="records", indent=2),
    "wrapped.json": FRAME.to_json(orient="table", index=False),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "lists.parquet": FRAME.to_parquet(row_group_size=2),
    "joined.parquet": JOINED.set_axis([5, 1, 3]).to_parquet(),
    "plain.xlsx": workbook(data=SHEET),
    "titled.xlsx": workbook(about=[["Read me"]], data=[["Tickets"], [], *([None, *row] for row in SHEET)]),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_what_the_csv_does(file, trickle, rows, name):
    clean = read(file(JOINED.to_csv(index=False)), labels="label")
    path = file(FILES[name], name)
    content = path.read_bytes()
    for data in (
        read(path, labels="label"),
        read(trickle([gzip.compress(content)]), labels="label"),
        read(io.BytesIO(content), like=prepare(clean)),
        joined(list(read_blocks(path, labels="label", rows=2))),
    ):
        assert (rows(data.X), rows(data.Y)) == (rows(clean.X), [[1, 1], [0, 0], [0, 1]])
        assert (data.feature_names, data.label_names) == (("size", "text"), ("billing", "refund"))
        assert data.ids["id"].tolist() == ["7", "8", "9"]


def test_fasttext_is_read_with_no_option_and_so_are_later_lines_without_labels(file, rows):
    path = file("__label__billing __label__refund some, text\n\nmore __label__refund\nnone\n", "a.txt")
    data = read(path)
    assert (rows(data.X), data.label_names) == ([["some, text"], ["more"], ["none"]], ("billing", "refund"))
    assert rows(data.Y) == rows(read(path, like=data).Y) == [[1, 1], [0, 1], [0, 0]]
    for later in ("well, one\nso, two\n", 'text\n"well, one"\n"so, two"\n'):
        assert rows(read(file(later, "b.txt"), like=data).X) == [["well, one"], ["so, two"]]


def test_json_lines_come_from_a_pipe_one_by_one(pipe, rows):
    reading, writing = pipe
    blocks = read_blocks(reading, labels="tags")
    for x in range(3):
        writing.write(json.dumps({"x": x, "tags": ["a"]}).encode() + b"\n")
        assert rows(next(blocks).X) == [[x]]


LATE_KEY = ['{"x": 1, "tags": ["a"]}'] * 5000 + ['{"x": 2, "tags": null}', '{"z": 3, "tags": []}']


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.jsonl.gz"])
def test_null_among_lists_is_not_known_and_a_late_key_is_a_column(tmp_path, rows, name):
    text = f"[{','.join(LATE_KEY)}]" if name == "a.json" else "\n".join(LATE_KEY)
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    whole = read(tmp_path / name, labels="tags")
    for data in whole, joined(list(read_blocks(tmp_path / name, like=whole, rows=999))):
        assert (rows(data.X)[-2:], rows(data.Y)[-2:]) == ([[2, None], [None, 3]], [[None], [0]])
        assert (len(data), data.feature_names) == (5002, ("x", "z"))


def test_a_late_key_from_a_pipe_is_pointed_out():
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    data = read(Pipe("\n".join(LATE_KEY).encode()), labels="tags")
    assert 'Left out "z", which the first rows lack and line 5002 has' in data.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"x": 1, "y": 1}\n{"x": 2, "y"\n', "line 2: is not valid JSON"),
        ("a.jsonl", '{"x": 1, "y": 1}\n[2, 0]\n', "line 2: is not a JSON object"),
        ("a.jsonl", '{"x": 1, "x": 2, "y": 1}\n', 'line 1.*"x" comes twice'),
        ("a.jsonl", '{"x": 1e999, "y": 1}\n', "line 1.*not finite"),
        ("a.json", '[\n{"x": 1, "y": 1},\n{"x": 2 "y": 1}]', "line 3: is not valid JSON"),
        ("a.json", '[{"x": 1, "y": 1}, {"x": "big", "y": 1}]', 'row 2, column "x": "big" is not a number'),
        ("a.json", "[" * 100_000, "is not valid JSON"),
        ("a.json", "[]", "has no rows"),
        ("a.parquet", FILES["lists.parquet"][:-20], "cannot be read as Parquet"),
        ("a.xlsx", FILES["plain.xlsx"][:-50], "cannot be read as .xlsx"),
        ("a.xlsx", workbook(a=[["x", "y"], [1, 1]], b=[["x", "y"], [2, 0]]), 'sheets "a", "b".*sheet="a"'),
        ("a.xlsx", workbook(a=[["x", "y"], [1, 1], [], [2, 0], ["big", 0]]), 'row 5, column "x"'),
        ("a.xlsx", workbook(a=[["x", "y"], [1, 1], [2, 0], [3, 0, 7]]), "row 4.*column with no heading"),
        ("a.xlsx", workbook(a=[["x", "y"], [1, 1], ["Total", 1], [], [], [], ["End"]]), "row 3.*totals"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_faulty_file_is_refused_with_its_place(file, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(file(content, name), labels="y")


def test_formulas_that_were_never_calculated_are_pointed_out(file):
    path = file(workbook(a=[["x", "z", "y"], [1, "=A2*2", 1]]), "a.xlsx")
    assert "no value, as in B2" in read(path, labels="y").notes[0]


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_a_numeric_cell_keeps_its_value_beside_text_with_decimal_commas(file, rows, options):
    sheet = [["price", "kg", "y"], ["0,50 \u20ac", 1.234, 1], [2.345, "2,5", 0], ["1.000,5", 3.456, 1]]
    data = read(file(workbook(a=sheet), "a.xlsx"), labels="y", **options)
    assert rows(data.X) == [[0.5, 1.234], [2.345, 2.5], [1000.5, 3.456]]


def test_booleans_dates_and_durations_in_a_sheet_keep_their_meaning(file, rows):
    day, wait = datetime.datetime(2024, 1, 31), datetime.timedelta(minutes=90)
    sheet = [["day", "wait", "paid", "y"], [day, wait, True, False], [day, None, False, True]]
    data = read(file(workbook(a=sheet), "a.xlsx"), labels="y")
    assert (rows(data.X.drop(columns="day")), rows(data.Y)) == ([[5400, 1], [None, 0]], [[0], [1]])
    assert data.X["day"].tolist() == [day] * 2


def test_a_sheet_may_repeat_its_header_or_have_none(file, rows):
    repeated = [["x", "z", "y"], [1, 2, 1], [" "], ["x", "z", "y"], [2, 3, 0]]
    for sheet in (repeated, [["Survey"], [], [1, 2, 1], [2, 3, 0]]):
        data = read(file(workbook(a=sheet), "a.xlsx"), labels=-1)
        assert (rows(data.X), rows(data.Y)) == ([[1, 2], [2, 3]], [[1], [0]])


def test_a_workbook_that_expands_too_far_is_refused(file):
    buffer = io.BytesIO(FILES["plain.xlsx"])
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(65 * 2**20))
    with pytest.raises(ValueError, match="expands to more than 200 times"):
        read(file(buffer.getvalue(), "a.xlsx"), labels="label")


def test_a_sheet_can_be_chosen(file, rows):
    path = file(workbook(a=[["x", "y"], [1, 1]], b=[["x", "y"], [2, 0]]), "a.xlsx")
    assert rows(read(path, labels="y", sheet="b").X) == [[2]]


def test_a_parquet_file_that_expands_too_far_is_refused(tmp_path):
    table = pa.table({"y": np.zeros(2**20, np.int8)})
    with parquet.ParquetWriter(tmp_path / "a.parquet", table.schema) as writer:
        for _ in range(33):
            writer.write_table(table)
    with pytest.raises(ValueError, match="expands to more than 200 times"):
        read(tmp_path / "a.parquet", labels=False)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("a.jsonl", 35_000), ("a.parquet", 250_000)])
def test_blocks_take_no_more_memory_for_more_rows(file, name, count):
    def peak(count):
        frame = pd.DataFrame({"x": np.arange(count) / 7, "y": np.arange(count) % 2})
        path = file(
            frame.to_parquet() if "parquet" in name else frame.to_json(orient="records", lines=True), name
        )
        tracemalloc.start()
        try:
            assert sum(map(len, read_blocks(path, like=like))) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    like = read(file("x,y\n1,1\n"), labels="y")
    assert peak(3 * count) < 1.3 * peak(count)


@pytest.mark.parametrize("name", [None, "ticket"])
def test_a_pandas_index_is_no_feature_in_parquet_or_arrow(tmp_path, name):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "tags": ["a", "b", "a"]}, index=pd.Index([5, 3, 9], name=name))
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", pa.Table.from_pandas(frame)):
        assert read(source, labels="tags").feature_names == ("x",)


def test_json_whose_rows_share_no_keys_is_refused(file):
    first = json.dumps({f"k{j}": 1 for j in range(10_000)})
    with pytest.raises(ValueError, match="each row uses very few"):
        read(file(first + "\n{}" * 4000, "a.jsonl"), labels="k0")


@pytest.mark.parametrize(("name", "gap"), [("a.csv", " "), ("a.tsv", "\t")])
def test_fasttext_needs_no_option_under_the_name_of_a_table(file, name, gap):
    path = file(f"__label__a __label__b{gap}one, two\n__label__b{gap}three\n", name)
    for data in (read(path), read(path, like=read(path))):
        assert (data.label_names, data.X["text"].tolist()) == (("a", "b"), ["one, two", "three"])
