import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from jaxml.datasets import prepare, read

SHAPES = {
    "mulan/emotions-train.arff": (391, 72, 6),
    "mulan/emotions-test.arff": (202, 72, 6),
    "mulan/medical-train.arff": (333, 1449, 45),
    "mulan/medical-test.arff": (645, 1449, 45),
    "mulan/flags-train.arff": (129, 19, 7),
    "mulan/flags-test.arff": (65, 19, 7),
    "mulan/hierarchical-train.arff": (800, 82, 364),
    "meka/Music.arff": (592, 71, 6),
    "meka/Music-train.arff": (491, 71, 6),
    "meka/Music-test.arff": (101, 71, 6),
    "meka/Enron.arff.bz2": (1702, 1001, 53),
    "libsvm/yeast_train.svm": (1500, 103, 14),
    "libsvm/yeast_test.svm": (917, 103, 14),
    "xc/bibtex_test.txt": (2515, 1836, 159),
    "csv/yeast.csv.gz": (2417, 103, 14),
    "csv/emotions.csv": (593, 72, 6),
    "mat/emotions.mat": (593, 72, 6),
    "mat/emotions_rbrl.mat": (593, 72, 6),
}
LABELS = {"csv/yeast.csv.gz": "Class*", "csv/emotions.csv": -6}


@pytest.fixture
def real(shared):
    return lambda name, **options: read(shared / "files" / name, labels=LABELS.get(name), **options)


def dense(X):
    return sparse.csr_array(X).toarray().astype(np.float32)


@pytest.mark.parametrize("name", SHAPES)
def test_a_public_file_has_its_published_shape(real, name):
    data = real(name)
    assert (*data.X.shape, data.Y.shape[1]) == SHAPES[name]
    assert set(np.unique(data.Y)) == {0, 1}


def test_targets_that_are_not_binary_are_refused(real):
    with pytest.raises(ValueError, match=r"c-class.*not binary"):
        real("meka/solar_flare.arff")


@pytest.mark.parametrize(
    ("name", "stored", "split"),
    [
        ("libsvm/yeast_train.svm", "yeast", "train"),
        ("libsvm/yeast_test.svm", "yeast", "test"),
        ("mulan/emotions-train.arff", "emotions", "train"),
        ("mulan/medical-test.arff", "medical", "test"),
    ],
)
def test_text_and_npz_give_the_same_data(real, real_data, shared, name, stored, split):
    X, Y = (getattr(real_data(stored), f"{part}_{split}") for part in "XY")
    for data in (real(name), read(shared / "data" / f"{stored}.npz", split=split)):
        np.testing.assert_array_equal(dense(data.X), dense(X))
        np.testing.assert_array_equal(data.Y, Y)


def test_yeast_as_csv_is_the_test_rows_then_the_training_rows(real, real_data):
    data, yeast = real("csv/yeast.csv.gz"), real_data("yeast")
    np.testing.assert_array_equal(dense(data.X), np.vstack([yeast.X_test, yeast.X_train]))
    np.testing.assert_array_equal(data.Y, np.vstack([yeast.Y_test, yeast.Y_train]))


def test_libsvm_values_equal_scikit_learns_to_the_last_bit(real, shared):
    X, _ = load_svmlight_file(shared / "files/libsvm/yeast_test.svm", multilabel=True)
    np.testing.assert_array_equal(real("libsvm/yeast_test.svm").X.toarray(), X.toarray())


def test_rows_below_a_header_line_equal_scikit_learns(real, shared):
    with open(shared / "files/xc/bibtex_test.txt", "rb") as stream:
        stream.readline()
        X, labels = load_svmlight_file(stream, multilabel=True, zero_based=True)
    data = real("xc/bibtex_test.txt")
    assert (data.X != X).nnz == 0
    assert [tuple(np.flatnonzero(row)) for row in data.Y] == labels


def test_nominal_features_of_a_test_file_get_the_training_columns(real):
    preparation = prepare(real("mulan/flags-train.arff"))
    X = preparation.transform(real("mulan/flags-test.arff", like=preparation).X)
    assert X.shape == (65, 43)
    assert (X[:, 15:].sum(axis=1) == 4).all()
