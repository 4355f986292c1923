import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import impute, pipeline, preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer

from jaxml.datasets import Preparation, prepare, read

MIXED = """id,size,colour,title,y
1,1,red,The cat sat on the mat,1
2,,blue,A dog met the café cat,0
3,5,red,Dogs and cats and mats,1
4,3,,,0
"""


@pytest.fixture
def mixed():
    return read(io.StringIO(MIXED), labels="y")


def numeric(X):
    parts = {f"X_{p}": getattr(X, p) for p in ("data", "indices", "indptr", "shape") if sparse.issparse(X)}
    np.savez(buffer := io.BytesIO(), **(parts or {"X": X}))
    return read(io.BytesIO(buffer.getvalue()))


@pytest.mark.parametrize(
    ("scale", "store", "oracle"),
    [
        ("standard", np.array, preprocessing.StandardScaler()),
        ("auto", np.array, preprocessing.StandardScaler()),
        ("range", np.array, preprocessing.MinMaxScaler()),
        ("none", np.array, None),
        ("standard", sparse.csr_array, preprocessing.StandardScaler(with_mean=False)),
        ("range", sparse.csr_array, preprocessing.MaxAbsScaler()),
        ("auto", sparse.csr_array, None),
    ],
)
def test_numbers_are_prepared_as_scikit_learn_does_from_training_rows_only(scale, store, oracle):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 5, (60, 5)) * rng.choice([0, 1, np.nan], (60, 5), p=[0.4, 0.5, 0.1])
    X[:, 4] = 0.1
    data = numeric(store(X))
    expected = pipeline.make_pipeline(oracle, impute.SimpleImputer()).fit(X[:40]).transform(X[40:])
    preparation = prepare(data.take(slice(40)), scale=scale)
    for later in (X[40:], sparse.csr_matrix(X[40:]), pd.DataFrame(X[40:]), X[40:].tolist()):
        result = preparation.transform(later)
        assert sparse.issparse(result) == (store is sparse.csr_array)
        np.testing.assert_allclose(sparse.csr_array(result).toarray(), expected, atol=1e-12)
    assert np.isnan(X[40:]).any(), "the input is left as it was"


def test_auto_leaves_binary_and_empty_columns_alone():
    X = np.array([[0, np.nan], [0, np.nan], [1, np.nan]])
    assert prepare(numeric(X)).transform(X).tolist() == [[0, 0], [0, 0], [1, 0]]


def test_categories_are_one_hot_and_text_is_tf_idf(mixed):
    preparation, oracle = prepare(mixed, scale="none"), TfidfVectorizer().fit(mixed.X["title"].fillna(""))
    later = pd.DataFrame({"title": ["The CAT, the bird", None], "colour": ["red", "new"], "size": [None, 2]})
    with pytest.warns(UserWarning, match='know: "new"|In 1 row the text is empty'):
        result = preparation.transform(later.assign(id=[8, 9]).convert_dtypes()).toarray()
    assert result[:, :3].tolist() == [[3, 0, 1], [2, 0, 0]]
    np.testing.assert_allclose(result[:, 3:], oracle.transform(later["title"].fillna("")).toarray())
    words = [f"title:{word}" for word in oracle.get_feature_names_out()]
    assert preparation.feature_names == ("size", "colour=blue", "colour=red", *words)
    assert preparation.n_features == result.shape[1]


def test_a_number_matches_the_category_that_spells_it():
    data = read(io.StringIO("zone,x,y\n01,0,1\n2,1,0\n"), labels="y", categorical="zone")
    assert prepare(data).transform(np.array([[1.0, 1], [2, 0]])).tolist() == [[1, 1, 0], [0, 0, 1]]


def test_it_says_what_it_does(mixed):
    assert prepare(mixed, scale="range").describe() == [
        'Leaves out the id column "id".',
        "Scales 1 numeric column to run from 0 to 1.",
        "Fills a missing number with its training mean.",
        'Turns "colour" into 2 one-hot columns.',
        'Turns "title" into TF-IDF of 12 words.',
    ]


def test_it_compares_by_content_and_no_rows_give_no_features(mixed):
    assert prepare(mixed).transform(mixed.X[:0]).shape == (0, 15)
    assert len({prepare(mixed), prepare(mixed), prepare(mixed, scale="none")}) == 2


def test_it_survives_plain_data_and_pickle(mixed):
    preparation = prepare(mixed).with_labels(["y", "new"])
    settings, arrays = preparation.to_data()
    restored = Preparation.from_data(json.loads(json.dumps(settings)), arrays)
    assert restored == preparation == pickle.loads(pickle.dumps(preparation))
    assert (restored.transform(mixed.X[:3]) != preparation.transform(mixed.X[:3])).nnz == 0
    assert restored.label_names == ("y", "new")


def test_damaged_data_is_refused(mixed):
    settings, arrays = prepare(mixed).to_data()
    damaged = [(settings | {name: junk}, arrays) for name in settings for junk in (1.5, [[1]], {"a": 1})]
    damaged += [({k: v for k, v in settings.items() if k != name}, arrays) for name in settings]
    damaged += [
        (settings, arrays | {name: v}) for name, a in arrays.items() for v in (a[1:], a * np.nan, "x")
    ]
    damaged += [
        (settings | {"schema": settings["schema"] | {"n_features": 9}}, arrays),
        (settings, {}),
        (None, arrays),
    ]
    for pair in damaged:
        with pytest.raises(ValueError, match="damaged"):
            Preparation.from_data(*pair)
    with pytest.raises(ValueError, match="newer jaxml"):
        Preparation.from_data(settings | {"version": 4}, arrays)


def test_other_columns_are_refused(mixed):
    with pytest.raises(ValueError, match='lacks "colour"'):
        prepare(mixed).transform(mixed.X.drop(columns="colour"))
    with pytest.raises(ValueError, match="had 3 columns"):
        prepare(mixed).transform(np.zeros((1, 2)))


def test_a_lone_text_column_can_be_given_as_a_list_or_a_series():
    texts = ["a red fox runs", "the blue fox sleeps", "a red bird sings"]
    rows = "".join(f"{text},tag{row}\n" for row, text in enumerate(texts))
    preparation = prepare(read(io.BytesIO(f"text,tags\n{rows}".encode()), labels="tags"))
    expected = TfidfVectorizer().fit_transform(texts).toarray()
    for given in (texts, np.array(texts), pd.Series(texts, name="text")):
        values = preparation.transform(given).toarray()
        np.testing.assert_allclose(values @ values.T, expected @ expected.T, atol=1e-6)
