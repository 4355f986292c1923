import pytest

from jaxml.datasets import read

HEADER = """% a comment
@RELATION 'songs: -C -2'
@attribute 'top speed' NUMERIC % km/h
@attribute "it's" {'dark, red', blue}
@attribute on {1,0}
@attribute x real
@attribute y {1,0}
@attribute z{0,1}
@DATA
"""
PLAIN = "@relation r\n@attribute a {0,1}\n@attribute x numeric\n@attribute b {0,1}\n@data\n1,5,0\n"
XML = '<labels xmlns="http://mulan.sourceforge.net/labels"><label name="b"><label name="a"/></label></labels>'


@pytest.mark.parametrize("first", ["{0 1,3 0.5}", "1,'dark, red',1,0.5,1,0"])
def test_an_omitted_value_is_the_first_declared_and_labels_map_by_value(file, rows, first):
    text = f"{first}\n{{}}\n{{0 ?, 1 'blue',2 0,4 0,5 1}} % note\n2,?,0,3,?,1\n"
    data = read(file(HEADER + text, "a.arff"))
    assert data.feature_names == ("top speed", "it's", "on", "x")
    assert rows(data.X) == [
        [1, "dark, red", 1, 0.5],
        [0, "dark, red", 1, 0],
        [None, "blue", 0, 0],
        [2, None, 0, 3],
    ]
    assert rows(data.Y) == [[1, 0], [1, 0], [0, 1], [None, 1]]


def test_strings_keep_their_commas_quotes_and_percent_signs(file):
    text = "@relation 'r: -C 1'\n@attribute y {0,1}\n@attribute s string\n@data\n1,'it\\'s 5%, or {so}'\n"
    assert read(file(text, "a.arff")).X["s"].tolist() == ["it's 5%, or {so}"]


@pytest.mark.parametrize("name", ["songs.arff", "songs-train.arff", "songs_test_1.arff"])
def test_the_xml_is_found_beside_the_file_and_outranks_the_relation(file, rows, name):
    path = file(PLAIN.replace("@relation r", "@relation 'r: -C 1'"), name)
    path.with_name("songs.xml").write_text(XML)
    data = read(path)
    assert (data.label_names, rows(data.X), rows(data.Y)) == (("a", "b"), [[5]], [[1, 0]])
    unlabelled = read(path, labels=False)
    assert (rows(unlabelled.X), unlabelled.Y) == ([[5]], None)


def test_the_xml_can_be_named(file):
    assert read(file(PLAIN, "a.arff"), labels=file(XML, "other.xml")).label_names == ("a", "b")


def test_a_later_file_needs_no_xml(file, rows):
    train = read(file(PLAIN, "a.arff"), labels="a,b")
    assert rows(read(file(PLAIN, "b.arff"), like=train).Y) == [[1, 0]]


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ('<!DOCTYPE l [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><l><label name="&b;"/></l>', "an entity"),
        ('<labels><label name="c"/></labels>', 'no attribute for "c"'),
        ("<labels/>", "names no labels"),
        ("<labels>", "cannot be read as a label file"),
    ],
)
def test_a_faulty_xml_is_refused(file, xml, message):
    with pytest.raises(ValueError, match=message):
        read(file(PLAIN, "a.arff"), labels=file(xml, "a.xml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN, "labels are not known"),
        (PLAIN.replace(" r\n", " 'r: -C 1-weka.filters.unsupervised.attribute.Reorder'\n"), "moved columns"),
        (HEADER.replace("z{0,1}", "z {0,1,2}"), 'column "z".*not binary'),
        (HEADER.replace("x real", "x relational"), "line 6.*cannot be read"),
        (HEADER.replace("@DATA\n", ""), "ends before its @data"),
        (HEADER + "1,blue,1,1,1\n", "line 10: has 5 values, but the header declares 6"),
        (HEADER + "1,green,1,1,1,1\n", "line 10.*not among the declared"),
        (HEADER + "{1 green}\n", "line 10.*not among the declared"),
        (HEADER + "{}\n{0 1,3 fast}\n", 'line 11, column "x": "fast" is not a number'),
        (HEADER + "{6 1}\n", "line 10: has index 6"),
        (HEADER + "{0 1,0 2}\n", "line 10: gives an index twice"),
        (HEADER + "{0 1\n", "line 10.*does not close"),
        (HEADER + "{0 1},{5}\n", "line 10.*row weight"),
        (HEADER + "1,'blue,1,1,1,1\n", "line 10.*quote that is not closed"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place_and_cause(file, text, message):
    with pytest.raises(ValueError, match=message):
        read(file(text, "a.arff"))
