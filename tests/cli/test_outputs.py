import csv
import errno
import io
import json
import os
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape
from xopen import xopen

import jaxml
from jaxml.auto.search import Search
from jaxml.cli import models, tables, writers

PREDICT = "predict tuned.jaxml test.csv"
MAGICS = {"gz": b"\x1f\x8b", "bz2": b"BZh", "xz": b"\xfd7zXZ", "zst": b"\x28\xb5\x2f\xfd"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def table_in(name):
    """As pandas reads it, told only the format that the name promises."""
    suffix = name.lower().split(".")[1]
    if suffix == "parquet":
        return pd.read_parquet(name)
    if suffix == "xlsx":
        return pd.read_excel(name, dtype={"id": str}, keep_default_na=False)
    with xopen(name, "rt", threads=0, encoding="utf-8") as stream:
        if suffix in ("csv", "tsv"):
            return pd.read_csv(stream, sep=",\t"[suffix == "tsv"], dtype={"id": str}, keep_default_na=False)
        rows = json.load(stream) if suffix == "json" else list(map(json.loads, stream))
    return pd.json_normalize(rows, sep=":").rename(columns=lambda name: name.replace("scores:", "score:"))


@pytest.fixture(scope="module")
def like(command, trained, tmp_path_factory):
    """The flag that makes a fit quick."""
    path = (tmp_path_factory.mktemp("like") / "like.jaxml").as_posix()
    command(f"fit {trained.as_posix()}/train.csv --labels tags -o {path}")
    return f"--like {path}"


@pytest.mark.parametrize(
    "name",
    [
        *(f"out.{suffix}" for suffix in ("csv", "tsv", "jsonl", "ndjson", "json", "parquet", "xlsx", "TSV")),
        *("out.csv.gz", "out.tsv.bz2", "out.jsonl.xz", "out.json.zst"),
    ],
)
def test_the_extension_decides_the_format_and_the_compression(name, command, here, monkeypatch):
    monkeypatch.setattr(models, "_BLOCK_ROWS", 16)
    for _ in range(2):  # the second replaces the first
        command(f"{PREDICT} --scores -o {name}")
    assert Path(name).read_bytes().startswith(MAGICS.get(name.rpartition(".")[2], b""))
    found, model, rows = table_in(name), jaxml.load("tuned.jaxml"), pd.read_csv("test.csv", dtype={"id": str})
    assert list(found) == ["row", "id", "labels", "score:big", "score:fast", "score:warm"]
    assert (found["row"].tolist(), found["id"].tolist()) == (list(range(1, 41)), rows["id"].tolist())
    tags = [cell if isinstance(cell, str) else "|".join(cell) for cell in found["labels"]]
    assert tags == list(map("|".join, jaxml.predict_tags(model, rows)))
    np.testing.assert_allclose(found.iloc[:, 3:], jaxml.decision_function(model, rows), atol=1e-5)
    command(f"predict tuned.jaxml - -o {name}", input="id,size,speed,colour\n")
    assert len(table_in(name)) == 0


@pytest.mark.parametrize("name", ["doubts.xlsx", "doubts.parquet", "doubts.jsonl.gz"])
def test_review_writes_the_same_table_in_each_format(name, command, here, like):
    for each in name, "doubts.csv":
        command(f"review test.csv {like} -o {each}")
    found, expected = table_in(name), table_in("doubts.csv")
    assert (list(found), len(found) > 0) == (list(expected), True)
    for column in "row", "id", "label", "probability", "tags", "text":
        assert found[column].tolist() == expected[column].tolist()


def test_text_stays_text_in_a_workbook(command, here, write_table):
    ids = [
        "=1+1",
        "@SUM(A1)",
        "+49 30",
        "-2",
        "007",
        "#REF!",
        "1e5",
        "2024-01-02",
        "TRUE",
        "a\x01b",
        "_x0041_",
    ]
    write_table("odd.csv", 48, tags=("=cmd()", "#DIV/0!", "01"))
    command("train odd.csv --labels tags -o odd.jaxml")
    with open("new.csv", "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(
            [["id", "size", "speed", "colour"], *([i, 620, -1, "blue"] for i in ids)]
        )
    command("predict odd.jaxml new.csv --scores -o out.xlsx")
    head, *rows = openpyxl.load_workbook("out.xlsx").active.rows
    assert [cell.value for cell in head[3:]] == ["score:#DIV/0!", "score:01", "score:=cmd()"]
    assert [unescape(row[1].value) for row in rows] == ids
    assert {row[2].value for row in rows} == {"=cmd()"}
    assert {"".join(cell.data_type for cell in row) for row in rows} == {"nssnnn"}
    with zipfile.ZipFile("out.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    ("limit", "value"), [("_SHEET_ROWS", 40), ("_SHEET_COLUMNS", 2), ("_CELL_CHARACTERS", 6)]
)
def test_a_table_that_a_workbook_would_cut_is_refused(limit, value, command, here, monkeypatch):
    monkeypatch.setattr(writers, limit, value)
    before = contents(here)
    assert f"at most {value} " in command(f"{PREDICT} -o out.xlsx", 2).stderr
    assert contents(here) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict absent.jaxml absent.csv -o out.xls", "ends in .xls"),
        ("predict absent.jaxml absent.csv -o out.txt.gz", "ends in .txt"),
        ("predict absent.jaxml absent.csv -o out.xlsx.gz", "compressed already"),
        ("predict absent.jaxml absent.csv -o out.csv --jsonl", "--jsonl contradicts"),
        ("predict absent.jaxml absent.csv -o plain.jaxml", "ends in .jaxml"),
        ("review absent.csv -o out.html", "ends in .html"),
        ("evaluate absent.jaxml absent.csv --report out.pdf", "ends in .pdf"),
        ("evaluate absent.jaxml absent.csv --report train.csv", "ends in .csv"),
        ("fit absent.csv -o test.csv", "no .csv file"),
        ("train absent.csv -o new.jaxml.gz", "no .gz file"),
        ("stream absent.csv -o answers.jsonl", "no .jsonl file"),
    ],
)
def test_a_name_that_promises_another_format_is_refused_before_any_work(line, message, command, here):
    before = contents(here)
    assert message in command(line, 2).stderr
    assert contents(here) == before


@pytest.mark.parametrize(
    ("line", "name", "own"),
    [
        ("fit absent.csv -o", "m.jaxml", "model"),
        ("train absent.csv -o", "m", "model"),
        ("stream absent.csv --overwrite -o", "m", "model"),
        ("predict absent.jaxml absent.csv -o", "out", "text"),
        ("predict absent.jaxml absent.csv -o", "out.xlsx", "workbook"),
        ("predict absent.jaxml absent.csv -o", "out.csv.gz", "gzip"),
        ("review absent.csv -o", "out.parquet", "parquet"),
        ("evaluate absent.jaxml absent.csv --report", "out", "page"),
    ],
)
def test_only_an_empty_file_or_one_of_the_same_kind_may_be_replaced(line, name, own, command, here):
    table, book = pd.DataFrame({"a": [1]}), io.BytesIO()
    table.to_excel(book)
    table.to_csv("table.gz")
    kinds = {
        "model": Path("plain.jaxml").read_bytes(),
        "text": Path("test.csv").read_bytes(),
        "workbook": book.getvalue(),
        "parquet": table.to_parquet(),
        "gzip": Path("table.gz").read_bytes(),
        "page": b"<!DOCTYPE html>\n<p>",
        "picture": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        "empty": b"",
    }
    for kind, content in kinds.items():
        Path(name).write_bytes(content)
        expected = "absent." if kind in (own, "empty") else "would be replaced"
        assert expected in command(f"{line} {name}", 2).stderr, kind
        assert Path(name).read_bytes() == content


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.parquet", "out.xlsx", "out.tsv.gz"])
def test_predict_that_meets_a_bad_row_after_many_good_ones_replaces_nothing(name, command, here, monkeypatch):
    command(f"{PREDICT} -o {name}")
    monkeypatch.setattr(models, "_BLOCK_ROWS", 8)
    Path("bad.csv").write_text(Path("train.csv").read_text() + "9999,huge,0,red,\n")
    before = contents(here)
    assert "huge" in command(f"predict tuned.jaxml bad.csv -o {name}", 2).stderr
    assert contents(here) == before


def full_disk(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


WRITING = {
    "fit": "fit {} {} -o out.jaxml",
    "train": "train {} --labels tags -o out.jaxml",
    "stream": "stream {} --labels tags --n-hidden 8 --overwrite -o out.jaxml",
    "predict": "predict tuned.jaxml {} -o out.xlsx",
    "review": "review {} {} -o out.csv.gz",
    "evaluate": "evaluate tuned.jaxml {} --report out.html",
}


@pytest.mark.parametrize("name", WRITING)
def test_a_command_whose_disk_fills_up_replaces_nothing(name, command, here, like, monkeypatch):
    command(WRITING[name].format("train.csv", like))
    before = contents(here)
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in command(WRITING[name].format("test.csv", like), 1).stderr
    assert contents(here) == before


@pytest.mark.parametrize("name", ["fit", "train", "evaluate"])
def test_results_that_cannot_be_printed_replace_nothing_unless_the_reader_left(
    name, command, here, like, monkeypatch
):
    def reader_left(*arguments):
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")

    command(WRITING[name].format("train.csv", like))
    before, line = contents(here), WRITING[name].format("test.csv", like)
    monkeypatch.setattr(tables, "_print_aligned", full_disk)
    said = command(line, 1).stderr
    assert contents(here).items() >= before.items()
    if name != "evaluate":
        assert jaxml.load(re.search(r"saved to (\S+),", said)[1]).n_labels == 3
    monkeypatch.setattr(tables, "_print_aligned", reader_left)
    command(line, 1)
    assert not contents(here).items() >= before.items()


def test_a_missed_target_keeps_the_new_model_beside_the_earlier_one(command, here, like):
    line = f"fit test.csv {like} --precision 1 -q -o"
    assert "saved to new.jaxml." in command(f"{line} new.jaxml", 2).stderr
    before = contents(here)
    for name in "plain-1.jaxml", "plain-2.jaxml":
        assert f"saved to {name}, and plain.jaxml is as it was" in command(f"{line} plain.jaxml", 2).stderr
        assert jaxml.load(name).target is None
    assert contents(here).items() >= before.items()


def test_ctrl_c_keeps_the_best_so_far_beside_the_earlier_model(command, here, like, monkeypatch):
    def interrupted(*arguments, repeat=Search.repeat):
        repeat(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Search, "repeat", interrupted)
    before = contents(here)
    assert "saved to plain-1.jaxml" in command(f"fit test.csv {like} -o plain.jaxml", 130).stderr
    assert contents(here).items() >= before.items()
    assert jaxml.load("plain-1.jaxml").estimate > 0.5
