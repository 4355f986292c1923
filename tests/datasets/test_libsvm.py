import numpy as np
import pytest

from jaxml.datasets import prepare, read


def test_no_kind_of_row_is_dropped(file, rows):
    text = "# a note\n" * 99 + " 1:1\n0,2\n1, 2 3:1\n0 qid:4 3:2 1:5 # unsorted\n \n2:7\n\n"
    data = read(file(text, "a.txt"))
    assert rows(data.X) == [[1, 0, 0], [0, 0, 0], [0, 0, 1], [5, 0, 2], [0, 0, 0], [0, 7, 0]]
    assert rows(data.Y) == [[0, 0, 0], [1, 0, 1], [0, 1, 1], [1, 0, 0], [0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("labels", "names"), [("0,2", "0 1 2"), ("3,1", "1 2 3"), ("900,70", "70 900"), ("+1,-1.0", "-1 1")]
)
def test_labels_are_named_by_their_numbers(file, labels, names):
    assert read(file(f"{labels} 1:1\n", "a.svm")).label_names == tuple(names.split())


def test_the_index_base_is_the_models(file, rows):
    train, test = read(file("0 0:1 2:5\n", "a.svm")), file("0 2:5\n", "b.svm")
    preparation = prepare(train)
    assert rows(read(test, like=train).X) == [[0, 0, 5]]
    assert rows(read(test, like=preparation).X) == [[0, 0, 5]]
    assert rows(preparation.transform(read(test))) == [[0, 0, 5]]
    with pytest.raises(ValueError, match=r"had 3 columns.*like="):  # a bare matrix has no index base
        preparation.transform(read(test).X)


def test_a_narrower_file_is_padded_and_a_wider_one_is_reported(file, rows):
    train = read(file("0,1 1:1 3:5\n", "a.svm"))
    narrow = read(file("0 1:2\n", "b.svm"), like=train)
    assert (rows(narrow.X), rows(narrow.Y), narrow.differences) == ([[2, 0, 0]], [[1, 0]], ())
    with pytest.warns(UserWarning, match="features that training did not have: 0, 9"):
        wide = read(file("1 0:4 1:2 9:1\n0 3:1\n", "b.svm"), like=train)
    assert rows(wide.X) == [[2, 0, 0], [0, 0, 1]]
    with pytest.warns(UserWarning, match="Left out 1 feature"):
        assert rows(prepare(train).transform(read(file("1 1:2 9:1\n", "b.svm")))) == [[2, 0, 0]]


def test_the_header_fixes_width_labels_and_base(file, rows):
    data = read(file("2 3 4\n1 1:2\n\n0\n", "a.txt"))
    assert (rows(data.X), rows(data.Y)) == ([[0, 2, 0], [0, 0, 0]], [[0, 1, 0, 0], [1, 0, 0, 0]])


def test_options_fix_base_and_width(file, rows):
    assert rows(read(file("0 1:2\n", "a.svm"), index_base=0, n_features=3).X) == [[0, 2, 0]]


def test_a_file_with_no_labels_has_no_y(file):
    assert read(file("1:2\n", "a.svm")).Y is None
    assert read(file("0 1:2\n", "a.svm"), labels=False).Y is None


def test_nan_is_a_missing_value(file):
    assert np.isnan(read(file("0 1:nan\n", "a.svm")).X[0, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2 2\n0 0:1\n1 1:1\n", "header says 3 rows, but it has 2"),
        ("3 2 2\n" + "0 0:1\n" * 4, "header says 3 rows, but it has 4"),
        ("3 2 2\n0 0:1\n0 4:1\n0\n", "line 3.*needs 5 features, but the header says 2"),
        ("3 2 2\n0 0:1\n2 1:1\n0\n", "line 3.*needs 3 labels, but the header says 2"),
        ("0 1:1\n0 1:1 2:x\n", 'line 2: "2:x" is not a feature'),
        ("0 1:1\n\n0 1:1 2\n", 'line 3: "2" is not a feature'),
        ("0 1.5:1\n", "line 1.*not a feature"),
        ("0 1:1:1\n", "line 1.*not a feature"),
        ("0 -1:1\n", "line 1.*index outside"),
        ("0 1:1\n0 2:1 1:1 2:3\n", "line 2: gives index 2 twice"),
        ("0 1:1e999\n", "line 1.*not finite"),
        ("0.5 1:1\n", "line 1.*not a list of labels"),
        ("0 1 1:1\n", "line 1.*not a list of labels"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place_and_cause(file, text, message):
    with pytest.raises(ValueError, match=message):
        read(file(text, "a.svm"))
