import csv
import re

import pytest

from jaxml.cli.messages import worded
from jaxml.datasets import read, read_blocks

CLEAN = "size,café,a,b\n1.5,2000,1,0\n-0.25,3,0,1\n4,,1,1\n"
X, Y = [[1.5, 2000], [-0.25, 3], [4, None]], [[1, 0], [0, 1], [1, 1]]
SAVED_AS = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
    "thousands": CLEAN.replace("2000", '"2,000"'),
    "continental thousands": CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
    "dressed numbers": CLEAN.replace("1.5", "150%").replace("-0.25", "\u22120.25").replace("2000", "$2 000"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": ("# Enquête réalisée à Genève\n" + CLEAN).encode("cp1252"),
    "split accents": CLEAN.replace("é", "e\u0301"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "title": "Survey, first wave\n\n" + CLEAN,
    "padded title": "Survey,,,\n,,,\n" + CLEAN,
    "comments": "# made today\n" + CLEAN + "# the end\n",
    "fenced": f"```csv\n{CLEAN}```\n",
    "full-width digits": CLEAN.replace("1.5", "\uff11\uff0e\uff15"),
    "long preamble": "# licence\n#\n" * 100 + CLEAN,
    "numpy header": "# " + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '" , "') + '"\n' for line in CLEAN.splitlines()),
    "margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "repeated header": CLEAN.replace("4,,", "size,café,a,b\n4,,"),
    "word labels": "size,café,a,b\n1.5,2000,yes,No\n-0.25,3,FALSE,TRUE\n4,N/A,1.0,Y\n",
    "signed labels": CLEAN.replace("1,0\n", "+1,-1\n").replace("0,1\n", "-1,+1\n"),
    "id": "".join(f"{i or 'ID'},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "pandas index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(file, rows, form):
    data = read(file(SAVED_AS[form]), labels=["a", "b"])
    assert (data.feature_names, data.label_names) == (("size", "café"), ("a", "b"))
    assert (rows(data.X), rows(data.Y)) == (X, Y)


@pytest.mark.parametrize("labels", [-2, "a,b", "[ab]", ["A", "B"], ["3", "4"]])
def test_labels_are_chosen_by_count_name_pattern_or_position(file, rows, labels):
    assert rows(read(file(CLEAN), labels=labels).Y) == Y


@pytest.mark.parametrize("title", ["", "Survey\n", "Survey,,\n,,\n"])
def test_a_file_with_no_header_keeps_its_first_row(file, rows, title):
    data = read(file(title + "1,0,5\n0,1,6\n"), labels=2)
    assert (rows(data.X), data.feature_names, data.label_names) == ([[5], [6]], None, ("0", "1"))


@pytest.mark.parametrize(
    "cell",
    ["cat,dog", "cat; dog", "cat|dog", "['cat', 'dog']", '["dog","cat"]', "{cat,dog}", "['cat' 'dog']"],
)
def test_a_cell_is_split_into_tags_and_never_into_characters(file, rows, cell):
    quoted = cell.replace('"', '""')
    data = read(file(f'x,tags\n1,"{quoted}"\n2,\n3,dog\n4,[]\n5,?\n'), labels="tags")
    assert data.label_names == ("cat", "dog")
    assert rows(data.Y) == [[1, 1], [0, 0], [0, 1], [0, 0], [None, None]]


@pytest.mark.parametrize(
    ("cell", "tags"),
    [
        ("[np.str_('cat'), np.str_('dog')]", ("cat", "dog")),
        ("[np.int64(3), np.int64(12)]", ("3", "12")),
        (ascii(["caf\u00e9", "\U0001f600"]), ("caf\u00e9", "\U0001f600")),
        (repr(["a\tb", "c\u00a0d"]), ("a\tb", "c d")),
        ("[children's, drama]", ("children's", "drama")),
        ("[x]|[y]", ("[x]", "[y]")),
        ("(a)|b (c)", ("(a)", "b (c)")),
        ("['a]', '[b']", ("[b", "a]")),
    ],
)
def test_tags_keep_their_spelling_however_a_list_is_written(file, cell, tags):
    assert read(file(f'x,tags\n1,"{cell}"\n'), labels="tags").label_names == tags


def test_digits_joined_by_an_underscore_are_no_number(file):
    with pytest.raises(ValueError, match='"2020_01" is not a number'):
        read(file("x,y\n1,1\n2,0\n2020_01,1\n"), labels="y")


def test_a_row_that_starts_with_a_hash_and_spans_lines_is_no_comment(file):
    text = (
        'id,text,tags\n#1,one two three,a\n#2,"first line\nsecond, line",b\n# a 5" note\n#3,four five six,a\n'
    )
    data = read(file(text), labels="tags")
    assert list(data.ids["id"]) == ["#1", "#2", "#3"]
    assert data.X["text"][1] == "first line\nsecond, line"


@pytest.fixture
def texts(file):
    return read(file("id,text,tags\n1,one two three,a\n2,four five six,b\n"), labels="tags")


@pytest.mark.parametrize("name", ["text", "Text"])
def test_a_later_file_of_only_the_text_column_is_not_split_at_commas(file, texts, name):
    data = read(file(f'{name}\nwell, one\nso, two\n"yes, ""three"""\n'), like=texts)
    assert list(data.X["text"]) == ["well, one", "so, two", 'yes, "three"']


def test_a_later_header_with_only_new_names_is_pointed_out(file, texts):
    assert "as data" in read(file("key,body\na1,one two\n"), like=texts).notes[0]
    assert not read(file("7,one two\n8,three\n"), like=texts).notes


def test_short_titles_taken_for_ids_come_with_the_way_to_learn_from_them(file):
    rows = [f"film {i},a\n" for i in range(30)]
    with pytest.raises(ValueError, match='pass text="title"'):
        read(file("title,tags\n" + "".join(rows)), labels="tags")
    data = read(file("x,title,tags\n" + "".join(f"1,{row}" for row in rows)), labels="tags")
    assert 'Pass text="title"' in data.notes[0]


def test_a_tag_may_hold_a_comma_once_the_separator_is_named(file):
    path = file('x,tags\n1,"Arts, Crafts|Home"\n')
    with pytest.raises(ValueError, match=r'line 2, column "tags".*tag_separator="\|"'):
        read(path, labels="tags")
    assert read(path, labels="tags", tag_separator="|").label_names == ("Arts, Crafts", "Home")


def test_one_column_of_zeros_and_ones_is_one_label_unless_called_tags(file):
    path = file("x,spam\n1,0\n2,1\n")
    assert read(path, labels="spam").label_names == ("spam",)
    assert read(path, tags="spam").label_names == ("0", "1")


def test_an_empty_label_cell_is_not_known(file, rows):
    assert rows(read(file("x,a,b\n1,,1\n2,0,1\n"), labels=-2).Y) == [[None, 1], [0, 1]]


def test_columns_are_sorted_into_ids_numbers_categories_and_text(file, rows):
    text = "song_id,shop_id,live,genre,title,y\n"
    text += "".join(f'00{i},7,{"yes" if i else "no"},g{i % 2},"song {i} of\nmany",1\n' for i in range(3))
    data = read(file(text), labels="y")
    assert data.ids["song_id"].tolist() == ["000", "001", "002"]
    assert rows(data.X)[0] == ["7", 0, "g0", "song 0 of\nmany"]
    assert [note.split(" as ")[1].split(".")[0] for note in data.notes] == [
        "an id, not a feature",
        "a category",
        "a category",
        "text",
    ]


@pytest.mark.parametrize(
    "date", ["2024-01-31", "31.01.2024", "1/31/24", "31 Jan 2024", "2024-01-31T09:30:00Z"]
)
def test_dates_are_features_unless_named_as_ids(file, date):
    path = file(f"day,x,y\n{date},1,1\n")
    assert str(read(path, labels="y").X["day"][0].date()) == "2024-01-31"
    data = read(path, labels="y", ids="day")
    assert (data.feature_names, data.ids["day"].tolist()) == (("x",), [date])


def test_spellings_that_may_be_slips_are_pointed_out(file):
    data = read(file("x,tags\n1,big cat|Dog\n2,big\u00a0cat|dog\n"), labels="tags")
    assert data.label_names == ("Dog", "big cat", "dog")
    assert data.notes == ('Tags such as "Dog" and "dog" count as different.',)


@pytest.mark.parametrize(
    ("body", "line"),
    [
        (",-,,\n1,2,red,a\n2,3,red,b\n", 2),
        ("-,-,-,-\n1,2,red,a\n2,3,red,b\n", 2),
        ("1,2,red,a\n2,,,b\n3,4,red,a\n4,NA,?,b\n", 3),
        ("1,2,,a\n2,,red,b\n3,,none,b\n", None),
    ],
)
def test_rows_without_any_feature_are_kept_and_pointed_out(file, trickle, body, line):
    def pointed_out(*parts):
        assert sum(map(len, parts)) == body.count("\n")
        return [int(n) for part in parts for n in re.findall(r"dashes, first on line (\d+)", str(part.notes))]

    text, lines = "id,x,colour,tags\n" + body, [line] if line else []
    data = read(file(text), labels="tags")
    assert pointed_out(data) == pointed_out(read(file(text), like=data)) == lines
    assert pointed_out(*read_blocks(trickle(text.splitlines(keepends=True)), like=data)) == lines


def test_options_overrule_what_a_column_looks_like(file, rows):
    path = file("id,zip,code,junk,y\n5,01,a,x,1\n6,02,b,3,0\n")
    data = read(path, labels="y", numeric="id", categorical="zip", ids="code", ignore="junk")
    assert (rows(data.X), list(data.ids)) == ([[5, "01"], [6, "02"]], ["code"])


def test_a_column_that_starts_empty_takes_its_kind_from_later_rows(file):
    data = read(file("x,late,y\n" + "1,,1\n" * 5000 + "1,red,0\n1,red,0\n"), labels="y")
    assert data.X["late"].tolist() == [None] * 5000 + ["red", "red"]


def test_a_long_quoted_cell_is_read_and_the_csv_module_is_left_as_it_was(file):
    limit = csv.field_size_limit()
    data = read(file(f'text,y\n"{"word, " * limit}end",1\n'), labels="y")
    assert (len(data.X["text"][0]), csv.field_size_limit()) == (6 * limit + 3, limit)


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_commas_in_numbers_or_texts_are_not_taken_for_the_delimiter(file, rows, delimiter):
    numbers = "23,94;1,5;1\n37,86;2,5;0\n".replace(";", delimiter)
    assert rows(read(file(numbers), labels=-1).X) == [[23.94, 1.5], [37.86, 2.5]]
    texts = "text;tags\nwell, one, two;a|b\nso, three, four;b|c\n".replace(";", delimiter)
    assert read(file(texts), labels="tags").X["text"].tolist() == ["well, one, two", "so, three, four"]


def test_a_quote_in_plain_tsv_is_a_character(file):
    data = read(file('text\ty\n"Hello" she said twice\t1\n', "a.tsv"), labels="y")
    assert data.X["text"][0] == '"Hello" she said twice'


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        (CLEAN, None, "does not say which of its 4 columns are labels"),
        (CLEAN, "c", 'no column matches labels="c"'),
        (CLEAN, 2, 'line 2, column "size": "1.5" is not a label value.*labels=-2'),
        (CLEAN, -4, "would leave no features"),
        (CLEAN + "fast,1,0,0\n", -2, 'line 5, column "size": "fast" is not a number.*categorical="size"'),
        (CLEAN + "inf,1,0,0\n", -2, "line 5.*not finite"),
        (CLEAN + "1,1,0\n", -2, "line 5: has 3 cells, but the table has 4"),
        (CLEAN + "1,1,0,0,7\n", -2, "line 5: has 5 cells"),
        (CLEAN + "1,1,-1,1\n", -2, 'line 5, column "a".*both -1 and 0'),
        (CLEAN + '"1,1,0,0\n1,1,0,0\n', -2, "line 5: has a quoted cell"),
        (CLEAN + '"1,5",1,0,0\n', -2, "line 5.*does not fit the decimal mark"),
        ("x;y\n1,234;1\n", -1, 'line 2.*"1,234".*decimal=","'),
        ("x,x,y\n1,2,1\n", -1, 'more than one column named "x"'),
        ("1,oops,3,1\n1,2,3,1\n", -1, "line 1: may be a header or data"),
        ("id,x,tags\n1,2,a\nTotal,2,\n", "tags", "line 3: is a row of totals"),
        ("x,tags\n1,a,b\n2,b,c\n", "tags", "line 2: has 3 cells.*quote any cell"),
        ("x,y\n", -1, "has no rows"),
        ("", -1, "is empty"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place_and_cause(file, text, labels, message):
    with pytest.raises(ValueError, match=f"(?s)data.csv.*{message}"):
        read(file(text), labels=labels)


def test_messages_can_name_the_commands_flags(file):
    with pytest.raises(ValueError, match='categorical="top speed"') as caught:
        read(file("top speed,y\n1,1\n2,1\nfast,0\n"), labels="y")
    assert "--categorical 'top speed'" in worded(caught.value)


def test_a_message_carries_no_control_characters(file):
    with pytest.raises(ValueError, match="is not a number") as refusal:
        read(file("x,y\n1,1\n2,1\n\x1b[2J\x9b,0\n"), labels="y")
    assert str(refusal.value).isprintable()
