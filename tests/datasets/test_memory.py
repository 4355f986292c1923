import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import jaxml
from jaxml import elm, svm
from jaxml.data.checks import as_features
from jaxml.data.conform import conform_matrix
from jaxml.data.labels import as_signs
from jaxml.data.names import column_names, in_training_order
from jaxml.data.schema import Schema
from jaxml.datasets import prepare, read, read_blocks

CSV = """id,size,town,note,tags
1,1.5,Lyon,the red fox runs,fox|red
2,,Oslo,a blue bird sings,bird
3,4,Lyon,one red bird sleeps,bird|red
4,2,Oslo,no fox is here,
"""
TAGS = [["fox", "red"], ["bird"], ["bird", "red"], []]
Y = [[0, 1, 1], [1, 0, 0], [1, 0, 1], [0, 0, 0]]
COLUMNS = {
    "id": [1, 2, 3, 4],
    "size": [1.5, None, 4.0, 2.0],
    "town": ["Lyon", "Oslo"] * 2,
    "note": [line.split(",")[3] for line in CSV.splitlines()[1:]],
    "tags": TAGS,
}
FORMS = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns, index=[7, 0, 5, 2]).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow in pandas": lambda columns: pa.table(columns).to_pandas(),
    "dicts": lambda columns: pa.table(columns).to_pylist(),
    "columns": dict,
}


@pytest.fixture
def clean(file):
    return read(file(CSV), labels="tags")


@pytest.mark.parametrize("form", FORMS)
def test_a_table_in_memory_is_read_and_prepared_as_its_file_is(clean, rows, form):
    table = FORMS[form](COLUMNS)
    data, preparation = read(table, labels="tags"), prepare(clean)
    assert (rows(data.X), rows(data.Y), data.notes) == (rows(clean.X), Y, clean.notes)
    assert data.ids["id"].tolist() == ["1", "2", "3", "4"]
    assert rows(prepare(data).transform(clean.X)) == rows(preparation.transform(clean.X))
    assert rows(preparation.transform(table)) == rows(preparation.transform(clean.X))
    assert [len(block) for block in read_blocks(table, like=preparation, rows=3)] == [3, 1]


@pytest.mark.parametrize(
    "labels",
    [
        TAGS,
        list(map(set, TAGS)),
        list(map("|".join, TAGS)),
        pd.Series(TAGS),
        pl.Series(TAGS),
        pa.array(TAGS),
        pd.DataFrame(Y, columns=["bird", "fox", "red"]),
        pl.DataFrame(Y, schema=["bird", "fox", "red"], orient="row"),
    ],
)
@pytest.mark.parametrize(
    "X", [COLUMNS["note"], np.eye(4), sparse.eye_array(4), pd.DataFrame({"a": range(4)})]
)
def test_labels_may_be_given_apart(rows, X, labels):
    data = read(X, labels=labels)
    assert (rows(data.Y), data.label_names) == (Y, ("bird", "fox", "red"))


@pytest.mark.parametrize("form", [list, np.array, pl.Series, pa.array, lambda t: pd.Series(t, [2, 0, 1])])
def test_one_column_of_strings_is_text_however_short(rows, form):
    data = read(form(["aa", "bb", "aa"]), labels=[[1], [0], [1]])
    assert rows(prepare(data).transform(form(["bb", "aa", "bb"]))) == [[0, 1], [1, 0], [0, 1]]


def test_a_frame_gets_the_checks_of_a_file(clean, rows):
    preparation, row = prepare(clean, scale="none"), {"size": 2.5, "town": "Lyon", "note": "red"}
    assert rows(preparation.transform({"Size": "NA", "Town": " Lyon", "note": "red"})) == rows(
        preparation.transform(row)
    )
    with pytest.warns(UserWarning, match='"town" that the model does not know: "Rome"'):
        preparation.transform(clean.X.assign(town="Rome"))
    for value, message in (
        ("big", '"big" is not a number'),
        (np.inf, "not finite"),
        ([1, 2], "list among num"),
    ):
        with pytest.raises(ValueError, match=f'row 2, column "size".*{message}'):
            preparation.transform([row, row | {"size": value}])


def test_a_row_of_a_frame_is_one_row(clean, rows):
    preparation = prepare(clean)
    assert rows(preparation.transform(clean.X.iloc[1])) == rows(preparation.transform(clean.X))[1:2]


def test_tags_in_lists_are_never_taken_for_several():
    assert read(["a", "b", "c"], labels=[["red"], ["wine"], ["red wine"]]).label_names == (
        "red",
        "red wine",
        "wine",
    )


def test_patterns_name_columns_even_if_there_are_as_many_as_rows():
    frame = pd.DataFrame({"x": [1, 2], "a1": [0, 1], "b1": [1, 0]})
    assert read(frame, labels=["a*", "b*"]).label_names == ("a1", "b1")


def test_indexes_in_another_order_are_pointed_out():
    X, labels = pd.DataFrame({"a": [2, 1, 3]}), pd.DataFrame({"y": [1, 0, 0]})
    with pytest.warns(UserWarning, match="index"):
        read(X.sort_values("a"), labels=labels)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (["a b", "c d"], {"labels": [["x"]]}, "2 rows but Y has 1"),
        ([1.0, 2.0], {}, "not of texts"),
        ([], {}, "no rows"),
        (np.array([[np.inf]]), {}, "infinite"),
        (pd.DataFrame({"a": [1]}), {"labels": False, "delimiter": ";"}, "means nothing in data in memory"),
        (pd.DataFrame({"a": [1], "b": [1]}), {}, "which of its 2 columns are labels"),
        ([{"a": 1}, 3], {}, "among dicts"),
    ],
)
def test_mistaken_data_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        read(X, **options)


def test_a_model_made_in_python_takes_raw_rows_after_loading(clean, tmp_path):
    preparation = prepare(clean, terms="pairs,characters")
    X, row = preparation.transform(clean.X), pa.table(COLUMNS).to_pylist()[2]
    bare = elm.train(X, clean.Y, n_hidden=8)
    jaxml.save(preparation.attach(bare), tmp_path / "model")
    model = jaxml.load(tmp_path / "model")
    assert model.label_names == ("bird", "fox", "red")
    np.testing.assert_allclose(
        elm.decision_function(model, row, devices=jax.devices()[:1]), elm.decision_function(bare, X[[2]])
    )
    with pytest.raises(ValueError, match="Train it on"):
        prepare(clean).attach(bare)


def test_learners_take_lists_of_tags_and_other_libraries_tables():
    assert (as_signs(TAGS) > 0).tolist() == Y
    assert as_signs([[0, 10], None, [2]]).tolist() == [[1, -1, 1], [0, 0, 0], [-1, 1, -1]]
    assert in_training_order([["red"]], ("red", "fox"), "Y").tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="did not have: 'owl'"):
        in_training_order([["owl"]], ("red", "fox"), "Y")
    with pytest.raises(ValueError, match="rectangular"):
        svm.train([[0], [1]], [[1, 0], [1]])
    for form in ("polars", "arrow", "dicts", "columns"):
        table = FORMS[form]({"b": [2], "a": [1.5]})
        assert (column_names(table), as_features(table, np.dtype("f")).tolist()) == (("b", "a"), [[2, 1.5]])
        assert conform_matrix(table, Schema.of_matrix(2, ("a", "b")), np.dtype("f")).numbers.tolist() == [
            [1.5, 2]
        ]
