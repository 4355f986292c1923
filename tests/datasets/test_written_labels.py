"""Labels as people write them give the clean file's tags, and each later row gets one answer."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from jaxml import InputError, elm, ridge, svm
from jaxml.datasets import prepare, read, read_blocks

NAN = np.nan


def of(text, /, **options):
    return read(io.StringIO(text), **options)


def tags_of(data):
    return [[data.label_names[j] for j in np.flatnonzero(row == 1)] for row in data.Y]


@pytest.mark.parametrize(
    ("yes", "no"), [("1", ""), ("x", ""), ("X ", " "), ("✓", ""), ("✔️", "✗"), ("yes", ""), ("☑", "☐")]
)
def test_ticks_and_blanks(yes, no):
    text = f"n,a,b\n1,{yes},{no}\n2,{no},{yes}\n3,{no},{no}\n4,{yes},?\n"
    data = of(text, labels="a,b")
    np.testing.assert_array_equal(data.Y, [[1, 0], [0, 1], [0, 0], [1, NAN]])
    np.testing.assert_array_equal(of(f"n,a,b\n1,{no},{no}\n", like=data).Y, [[0, 0]])
    np.testing.assert_array_equal(next(read_blocks(io.StringIO(text), labels="a,b", rows=1)).Y, [[1, 0]])


def test_a_blank_is_not_known_beside_a_written_no_or_on_request():
    np.testing.assert_array_equal((zeros := of("n,a,b\n1,1,\n2,0,1\n", labels="a,b")).Y, [[1, NAN], [0, 1]])
    for options in {"labels": "a,b", "missing": ""}, {"like": zeros}:
        np.testing.assert_array_equal(of("n,a,b\n1,1,\n", **options).Y, [[1, NAN]])
    with pytest.raises(InputError, match="blank ones above it were taken as no"):
        of("n,a,b\n" + "1,1,\n" * 5000 + "2,0,1\n", labels="a,b")


def test_a_frame_of_ticks_is_read_as_its_file_is():
    frame = pd.read_csv(io.StringIO("n,a,b\n1,1,\n2,,1\n"))
    for data in read(frame, labels=["a", "b"]), read(frame[["n"]], labels=frame[["a", "b"]]):
        assert data.Y.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("option", ["labels", "tags"])
def test_tags_in_several_columns(option):
    data = of("n,tag1,tag2,tag3\n1,fee,late,\n2,late,NA,NA\n3,,,\n4,?,,\n", **{option: "tag*"})
    np.testing.assert_array_equal(data.Y, [[1, 1], [0, 1], [0, 0], [NAN, NAN]])
    assert tags_of(of("tag1,n\nfee,1\n", like=data)) == [["fee"]]


def test_separate_targets_with_the_same_values_are_not_merged():
    with pytest.raises(InputError, match="separate targets"):
        of("n,risk,cost\n1,high,high\n2,low,high\n", labels="risk,cost")


@pytest.mark.parametrize(
    ("cell", "tags"),
    [
        ("Fees (bank, card)", ["Fees (bank, card)"]),
        ("Fees (bank, card), refund", ["Fees (bank, card)", "refund"]),
        ("Fees [a; b]|refund", ["Fees [a; b]", "refund"]),
        ('"Food, drink", refund', ["Food, drink", "refund"]),
        ([{"start": 0, "end": 4, "text": "Lyon", "label": 3}, {"label": 1}], ["1", "3"]),
    ],
)
def test_one_cells_tags(cell, tags):
    assert tags_of(read([{"n": 1, "tags": cell}], labels="tags")) == [tags]


def test_tags_that_never_occur_apart_are_pointed_out():
    assert "always occur together" in of("n;tags\n" + "1;Food, drink\n2;toys\n" * 5, labels="tags").notes[0]


@pytest.mark.parametrize(
    ("other", "options", "is_tag"), [("EU", {}, True), ("EU", {"missing": "NA"}, False), ("fee", {}, False)]
)
def test_na_is_a_tag_among_codes(other, options, is_tag):
    data = of(f"n,tags\n1,NA\n2,{other}\n", labels="tags", **options)
    assert ("NA" in data.label_names, np.isnan(data.Y[0]).all()) == (is_tag, not is_tag)


@pytest.mark.parametrize("write", [dict, json.dumps, repr])
def test_a_label_that_is_left_out_is_not_known_only_where_others_are_written_as_false(write):
    def labels(*cells):
        return read([{"n": 1, "cats": write(cell)} for cell in cells], labels="cats").Y

    np.testing.assert_array_equal(
        labels({"a": 1, "b": 0}, {"a": 1, "b": None}, {"a": 0}), [[1, 0], [1, NAN], [0, NAN]]
    )
    assert labels({"a": True}, {"a": None, "b": True}).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "start", ["__label__a,__label__b,", "__label__a __label__b; ", "__label__a__label__b "]
)
def test_fasttext_labels_that_are_glued_on(start):
    data = of(f"{start}my text, whole\n")
    assert (tags_of(data), data.X["text"][0]) == ([["a", "b"]], "my text, whole")


LINES = ["", "# not a comment", "hello, it is late", '"quoted" words', "  ", "% so", "a;b|c", "Total", ""]


@pytest.mark.parametrize("training", ["__label__a some text\n", "text,tags\nsome long text,a\n"])
@pytest.mark.parametrize("name", ["new.txt", "new"])
def test_each_plain_line_is_one_row(training, name, tmp_path):
    like = of(training, **({"labels": "tags", "text": "text"} if "tags" in training else {}))
    (tmp_path / name).write_text("\n".join(LINES) + "\n")
    assert read(tmp_path / name, like=like).X["text"].tolist() == [line.strip() or None for line in LINES]


def test_blank_rows_keep_their_place_unless_rows_have_ids_or_labels(tmp_path):
    one, two = of("a,y\n1,1\n", labels="y"), of("id,a,b,y\nr,1,2,1\n", labels="y")
    np.testing.assert_array_equal(of("a\n1\n\n3\n", like=one).X, [[1], [NAN], [3]])
    later = of("a,b\n1,2\n,\n\n3,4\n,\n", like=two)
    np.testing.assert_array_equal(later.X, [[1, 2], [NAN, NAN], [3, 4]])
    assert any("at the end, from line 6" in note for note in later.notes)
    pd.DataFrame(later.X, columns=["a", "b"]).to_excel(tmp_path / "t.xlsx", index=False)
    np.testing.assert_array_equal(read(tmp_path / "t.xlsx", like=two).X, later.X)
    for text in "id,a,b\nr,1,2\n,,\ns,3,4\n", "a,b,y\n1,2,1\n,,\n3,4,0\n":
        assert len(of(text, like=two)) == 2


@pytest.mark.parametrize("train", [svm.train, ridge.train, elm.train])
@pytest.mark.parametrize(("features", "labels"), [("pp", "ab"), ("pq", "aa")])
def test_every_learner_refuses_repeated_names(train, features, labels):
    X = np.random.default_rng(0).normal(size=(20, 2))
    with pytest.raises(InputError, match="more than one column named"):
        train(pd.DataFrame(X, columns=list(features)), pd.DataFrame(X > 0, columns=list(labels)))


@pytest.mark.parametrize(
    ("values", "is_constant"),
    [
        ([7.3, float(np.float32(7.3))], True),
        ([0.1, 0.10000000149, 0.099999994], True),
        ([1_700_000_000, 1_700_000_001], False),
        (10_000.5 + np.arange(10) / 1e4, False),
    ],
)
def test_a_column_that_varies_only_by_float32_rounding_is_constant(values, is_constant):
    X = np.array(values, np.float64)[:, None]
    assert (prepare(read(X, labels=False)).transform(X).std() < 1e-3) == is_constant
