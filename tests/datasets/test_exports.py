"""One table as other tools write it."""

import csv
import io

import pytest

from jaxml.cli.messages import worded
from jaxml.datasets import Preparation, prepare, read, read_blocks

BOTH_THEN_EACH = [[1, 1], [1, 0], [0, 1]]


@pytest.fixture
def tagged(file):
    def write(*cells):
        csv.writer(text := io.StringIO()).writerows([("x", "tags"), *enumerate(cells)])
        return file(text.getvalue())

    return write


@pytest.mark.parametrize(
    "cells",
    [
        ("billing#refund", "billing", "refund"),
        ("#billing #refund", "#billing", "#refund"),
        (";#billing;#refund;#", ";#billing;#", "refund"),
        ("'billing'|'refund'", "'billing'", "refund"),
        ("['billing', nan, 'refund']", "{billing,NULL}", 'c(NA, "refund")'),
        ('[[0, 4, "billing"], [5, 9, "refund"]]', '[[0, 4, "billing"]]', "[(5, 9, 'refund')]"),
        ("<billing><refund>", "<billing>", "<refund>"),
        ("[billing][refund]", "[billing]", "[refund]"),
        ("|billing|refund|", "|billing|", "|refund|"),
        ("billing\u3001refund", "billing", "refund"),
        ("billing\uff0crefund", "billing", "refund"),
        ("- billing\n- refund", "- billing", "- refund"),
        ("__label__billing __label__refund", "__label__billing", "__label__refund"),
        ('{"choices": ["billing", "refund"]}', "billing", "refund"),
        ('[{"value": {"choices": ["billing", "refund"]}}]', '{"labels": "billing"}', '["refund", null]'),
        (
            "[{'id': 10, 'name': 'billing'}, {'id': 12, 'name': 'refund'}]",
            "[{'id': 1, 'name': 'billing'}]",
            "refund",
        ),
        (
            '{"billing": true, "refund": true}',
            "{'billing': 1, 'refund': 0}",
            '{"billing": 0.0, "refund": 1.0}',
        ),
        ("('billing', 'refund')", "('billing',)", "{'refund'}"),
        ("'billing', 'refund'", "'billing'", '"refund"'),
        ('c("billing", "refund")', "ARRAY['billing']", "frozenset({'refund'})"),
        ("array(['billing', 'refund'], dtype=object)", "['billing']", '{"refund"}'),
        ("[billing; refund]", "[billing]", "{refund}"),
    ],
    ids=lambda cells: cells[0],
)
def test_a_cell_gives_the_tags_of_the_clean_file(tagged, rows, cells):
    clean = read(tagged("billing|refund", "billing", "refund"), labels="tags")
    for data in (read(tagged(*cells), labels="tags"), read(tagged(*cells), like=clean)):
        assert (data.label_names, rows(data.Y)) == (("billing", "refund"), BOTH_THEN_EACH)


@pytest.mark.parametrize("joint", ["/", " ", "+", " & ", " and ", "^", "~", ":", " \u00b7 "])
def test_tags_joined_by_another_mark_get_the_option_that_reads_them(tagged, rows, joint):
    path, separator = tagged(f"billing{joint}refund", "billing", "refund"), joint.strip() or " "
    assert f'tag_separator="{separator}' in read(path, labels="tags").notes[0].replace('=" and', '="and')
    with pytest.raises(ValueError, match="tag_separator=") as refusal:
        read(tagged("a", "b", "c", *(joint.join(pair) for pair in ("ab", "bc", "ac"))), labels="tags")
    assert separator in str(refusal.value).partition("tag_separator=")[2][:8]
    assert rows(read(path, labels="tags", tag_separator=joint).Y) == BOTH_THEN_EACH


@pytest.mark.parametrize(
    "names",
    [
        ("learning", "machine", "machine learning"),
        ("ip", "tcp", "tcp/ip"),
        ("1", "1-2", "1-3", "2", "2-3", "3"),
        ("Room #1", "Room #2"),
        ("C#Developer", "Java"),
        ("('80s) music", "- a", "* b"),
    ],
)
def test_a_tag_that_only_looks_like_several_stays_whole(tagged, names):
    assert read(tagged(*names), labels="tags").label_names == names[:1] + tuple(sorted(names[1:]))


def test_a_hashtag_after_a_semicolon_is_kept_and_pointed_out(tagged):
    data = read(tagged("java;#help;sql", "help"), labels="tags")
    assert data.label_names == ("#help", "help", "java", "sql")
    assert '"#help" as one tag' in data.notes[0]


@pytest.mark.parametrize("name", ["[0-10]", "1 2"])
def test_a_header_may_have_a_name_that_looks_like_a_list(file, name):
    assert read(file(f"x,{name},y\n1,2,0\n2,3,1\n"), labels=-1).feature_names == ("x", name)


def test_a_line_separator_stays_in_a_category(file):
    assert read(file("x,y\na\u2028b,1\n"), labels="y").X["x"][0] == "a\u2028b"


def test_sorted_indicators_are_not_taken_for_tags(tagged):
    with pytest.raises(ValueError, match="seems to hold indicators"):
        read(tagged(*["[0, 1]"] * 5000, "[1, 0]"), labels="tags")


@pytest.mark.parametrize("cell", ["billing/refund", "billing:0.9,refund:0.8", "<t>a</t><t>b</t>", "0101"])
def test_an_odd_tag_is_never_silent(tagged, cell):
    assert "tag" in read(tagged(cell, "other"), labels="tags").notes[0]


@pytest.mark.parametrize(
    "cell", ["['billing', 'ref", "[{'id': 10}]", '[["a", "b"], ["c", "d"]]', '{"a": 0.7}', "[[0, 1], [2, 3]]"]
)
def test_a_list_whose_tags_are_unclear_is_refused(tagged, cell):
    with pytest.raises(ValueError, match='line 3, column "tags"'):
        read(tagged("a", cell), labels="tags")


def test_marks_that_belong_to_a_tag_stay(tagged):
    data = read(tagged("c#|c++", "c#", "c#4", "f#|tcp/ip", "<50"), labels="tags")
    assert data.label_names == ("<50", "c#", "c#4", "c++", "f#", "tcp/ip")
    assert read(tagged("c##java", "c#"), labels="tags").label_names == ("c#", "java")
    assert read(tagged("#a", "<b>"), labels="tags").label_names == ("#a", "<b>")


def test_a_model_whose_tag_is_a_whole_cell_keeps_it(tagged, rows):
    trained = prepare(read(tagged("a", "b"), labels="tags")).with_labels(["<a><b>", "<a>"])
    assert rows(read(tagged("<a>", "<a><b>"), like=trained).Y) == [[0, 1], [1, 0]]


def test_numbers_as_numpy_prints_them_are_tags(tagged, rows):
    data = read(tagged("[0 2]", "[ 2 10]", "[]", "[0. 2.]"), labels="tags")
    assert (data.label_names, rows(data.Y)) == (
        ("0", "2", "10"),
        [[1, 1, 0], [0, 1, 1], [0, 0, 0], [1, 1, 0]],
    )


@pytest.mark.parametrize(
    "form", ["[{}, {}, {}]", "[{} {} {}]", "[{}. {}. {}.]", "{},{},{}", "({}.0, {}.0, {}.0)"]
)
@pytest.mark.parametrize("option", ["labels", "tags"])
def test_lists_of_zeros_and_ones_are_indicators(tagged, rows, form, option):
    Y = [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
    path = tagged(*(form.format(*row) for row in Y), "?")
    data = read(path, **{option: "tags"})
    assert (data.label_names, rows(data.Y)) == (("0", "1", "2"), [*Y, [None] * 3])
    assert (
        rows(read(path, like=prepare(data)).Y)
        == rows(next(read_blocks(path, labels="tags")).Y)
        == rows(data.Y)
    )


def test_indicators_of_two_lengths_are_refused(tagged):
    with pytest.raises(ValueError, match=r"line 3.*is not 3 values"):
        read(tagged("[1, 0, 1]", "[1, 0, 1, 1]"), labels="tags")


@pytest.mark.parametrize("word", ["null", "NA"])
def test_a_word_for_a_gap_is_a_tag_if_it_occurs_beside_others(tagged, rows, word):
    data = read(tagged(word, f"java;{word}", "java", "?"), labels="tags")
    columns = [data.label_names.index(tag) for tag in ("java", word)]
    assert rows(data.Y[:, columns]) == [[0, 1], [1, 1], [1, 0], [None, None]]


@pytest.mark.parametrize(
    ("first", "second"), [("0, 2, 3", "1"), ("0, 2, 3", "1, 2, 3"), ("a,b", "b"), ("['a']", "['b']")]
)
@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_the_first_row_of_a_tsv_with_no_header_is_data(file, first, second, name):
    data = read(file(f"a sentence to read\t{first}\nand one more here\t{second}\n", name), labels=-1)
    assert data.X.iloc[:, 0].tolist() == ["a sentence to read", "and one more here"]


@pytest.mark.parametrize("line", ["{}\t{}\n", "{1}\t{0}\n"])
def test_stray_quotes_in_a_tsv_swallow_no_row(file, line):
    texts = ['"it starts with one', "and goes on here", 'it ends with one"', '"and is never closed']
    content = line.format("text", "tags") + "".join(line.format(text, "a") for text in texts)
    assert read(file(content, "a.tsv"), labels="tags").X["text"].tolist() == texts


def test_a_quoted_cell_of_a_tsv_may_still_span_lines(file):
    data = read(file('tags\ttext\na\t"one two\nthree four"\nb\tfive six seven\n', "a.tsv"), labels="tags")
    assert data.X["text"].tolist() == ["one two\nthree four", "five six seven"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "\u0432\u0435\u0440\u043d\u0438\u0442\u0435 \u0434\u0435\u043d\u044c\u0433\u0438"),
        ("gb18030", "我想申请退款"),
        ("cp932", "返金をお願いします"),
        *(("cp1252", text) for text in ("où est la clé", "€5 net", "Väinö Äijälä")),
        *((encoding, "déjà 退款") for encoding in ("utf-8", "utf-16", "utf-16-be", "utf-32")),
    ],
)
def test_letters_come_out_right_however_the_bytes_arrive(file, trickle, encoding, text):
    content = ("text,y\n" + "plain,0\n" * 20 + f"{text},1\n" * 3).encode(encoding)
    for source in (
        file(content),
        trickle([content[:8], *(content[i : i + 1] for i in range(8, len(content)))]),
    ):
        assert read(source, labels="y", text="text").X["text"].tolist()[-1] == text


def test_further_words_for_a_gap_are_named_and_remembered(file, rows):
    path = file("x,town,tags\n1,Lyon,a\n2,unknown,b\nBlank,Oslo,blank\n3,Oslo,a\n-999,Oslo,a\n")
    with pytest.raises(ValueError, match='missing="Blank"') as caught:
        read(path, labels="tags")
    assert "--missing Blank" in worded(caught.value)
    data = read(path, labels="tags", missing=["blank", "unknown", -999])
    assert rows(data.X) == [[1, "Lyon"], [2, None], [None, "Oslo"], [3, "Oslo"], [None, "Oslo"]]
    assert rows(data.Y)[2] == [None, None]
    preparation = Preparation.from_data(*prepare(data).to_data())
    assert rows(read(path, like=preparation).X) == rows(data.X)
    assert rows(preparation.transform({"x": -999, "town": "unknown"})) == [[0, 0, 0]]


def test_dates_that_became_numbers_are_pointed_out(file):
    assert 'pass dates="Due date"' in read(file("Due date,y\n45361,1\n"), labels="y").notes[0]


def test_an_arff_attribute_may_list_its_values_with_spaces(file):
    text = "@relation 'r: -C 1'\n@attribute y {0 1}\n@attribute x {a 'b c'}\n@data\n1,a\n0,'b c'\n"
    assert prepare(read(file(text, "a.arff"))).feature_names == ("x=a", "x=b c")


@pytest.mark.parametrize("value", ["0.5", "some words of text"])
def test_label_columns_headed_by_numbers_are_matched_by_name(file, rows, value):
    train = read(file(f"x,1,2,3\n{value},1,0,0\n"), labels=-3)
    with pytest.warns(UserWarning, match='did not have: "4"|not known: "2"') as caught:
        later = read(file(f"x,1,3,4\n{value},0,1,1\n"), labels=-3, like=train)
    assert (rows(later.Y), len(caught)) == ([[0, None, 1]], 2)
