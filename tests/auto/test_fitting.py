import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import jaxml
from jaxml import metrics


def f1(model, rows):
    binariser = MultiLabelBinarizer(classes=model.label_names)
    given = binariser.fit_transform(jaxml.predict_tags(model, rows.drop(columns=["tags", "user"])))
    return f1_score(binariser.fit_transform(rows.tags), given, average=None)


def test_a_table_is_learnt_from_its_text_numbers_and_categories(table_model, later):
    assert f1(table_model, later).min() > 0.85
    assert table_model.estimate == pytest.approx(f1(table_model, later).mean(), abs=0.05)
    assert table_model.held_out.shape == (120, 5)
    assert "user" not in table_model._schema.columns


def test_one_row_scores_as_it_does_in_a_batch(table_model, later):
    row = later.iloc[3][["plan", "text", "amount"]].to_dict()
    np.testing.assert_allclose(
        jaxml.predict_proba(table_model, row), jaxml.predict_proba(table_model, later)[3:4], atol=1e-4
    )
    assert jaxml.predict(table_model, later[:0]).shape == (0, 5)


def test_results_list_what_was_tried_and_what_was_kept(numbers, without_trees):
    numbers_model = jaxml.fit(*numbers, keep_rows=True)
    results = pd.DataFrame(numbers_model.results)
    assert list(results) == ["member", "score", "together", "seconds", "kept"]
    assert results.member.is_unique
    assert 0 < results.kept.sum() == len(numbers_model._scorer.scorers) < len(results)
    assert any("feature relevance" in name for name in results.member[results.kept])


def test_a_seed_gives_one_model_and_progress_comes_in_plain_lines(numbers, numbers_model, capsys):
    again = jaxml.fit(*numbers, progress=True)
    np.testing.assert_array_equal(again.held_out, numbers_model.held_out)
    np.testing.assert_array_equal(*(jaxml.predict_proba(one, numbers[0]) for one in (again, numbers_model)))
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == len(again.results["member"]) + 1
    assert all(line.isprintable() and "micro_f1 0." in line for line in lines)


def test_units_and_storage_of_the_columns_do_not_matter(numbers, numbers_model):
    X, Y = numbers
    other = sparse.csr_array(X * 10.0 ** np.arange(-9, 9, 3) + [0, 0, 0, 1e6, 0, 0])
    model = jaxml.fit(other, Y, like=numbers_model)
    np.testing.assert_allclose(
        jaxml.predict_proba(model, other), jaxml.predict_proba(numbers_model, X), atol=5e-3
    )


@pytest.mark.parametrize("metric", ["macro_f1", "example_f1", "hamming_loss", "exact_match"])
def test_each_metric_is_estimated_in_its_own_units_and_survives_saving(
    numbers, numbers_model, metric, tmp_path
):
    X, Y = numbers
    model = jaxml.fit(X, Y, metric=metric, like=numbers_model)
    assert model.metric == metric
    assert model.estimate == pytest.approx(metrics.evaluate(Y, model.held_out > 0.5)[metric], abs=0.06)
    jaxml.save(model, tmp_path / "model.jaxml")
    np.testing.assert_array_equal(
        jaxml.predict(jaxml.load(tmp_path / "model.jaxml"), -X), jaxml.predict(model, -X)
    )


def test_the_caller_may_replace_the_rule(numbers, numbers_model):
    X, scores = numbers[0], jaxml.decision_function(numbers_model, numbers[0])
    np.testing.assert_array_equal(jaxml.predict(numbers_model, X, threshold=expit(1.0)), scores >= 1)
    np.testing.assert_array_equal(
        jaxml.predict(numbers_model, X, top_k=1).argmax(axis=1), scores.argmax(axis=1)
    )
    plain, topped = jaxml.predict(numbers_model, X), jaxml.predict(numbers_model, X, min_labels=1)
    assert plain.sum(axis=1).min() == 0
    np.testing.assert_array_equal(topped.sum(axis=1), np.maximum(plain.sum(axis=1), 1))


@pytest.mark.parametrize("threshold", [0, 0.05, 0.5, 0.9, 1, np.float32([0.9, 0.1, 0.5])])
def test_a_threshold_is_a_probability(numbers, numbers_model, threshold):
    X = numbers[0] / 4
    np.testing.assert_array_equal(
        jaxml.predict(numbers_model, X, threshold=threshold),
        jaxml.predict_proba(numbers_model, X) >= threshold,
    )


@pytest.mark.parametrize(
    ("threshold", "conversion"),
    [(2, "0.880797"), (-1, "0.268941"), (90, "pass 0.9"), ([0.5, -2, 0.5], "0.119203"), (np.inf, "ity 1")],
)
def test_a_threshold_that_is_no_probability_is_refused_with_its_conversion(
    numbers, numbers_model, threshold, conversion
):
    with pytest.raises(ValueError, match=f"from 0 to 1.*{conversion}"):
        jaxml.predict_tags(numbers_model, numbers[0], threshold=threshold)


def test_like_repeats_the_base_models_for_new_labels_and_categories(table_model, later):
    rows = later.assign(plan=later.plan.replace("paid", "gold"))
    rows["tags"] = [
        tags + ["vip"] * (plan == "gold") for tags, plan in zip(rows.tags, rows.plan, strict=True)
    ]
    model = jaxml.fit(rows, "tags", like=table_model)
    assert model.label_names == (*table_model.label_names, "vip")
    assert sorted(model.results["member"]) == sorted(
        table_model.results["member"][table_model.results["kept"]]
    )
    assert f1(model, rows).min() > 0.9


def test_like_takes_further_columns_of_y(numbers, numbers_model):
    X, Y = numbers
    assert jaxml.fit(X, np.column_stack([Y, 1 - Y[:, 0]]), like=numbers_model).n_labels == 4


def test_texts_may_be_empty_and_a_series_index_plays_no_part(table):
    texts, tags = ["", *table.text[1:]], list(table.tags)
    model, index = jaxml.fit(texts, tags), np.arange(120)[::-1] * 2
    assert jaxml.predict_tags(model, "my invoice was charged") == [["billing"]]
    again = jaxml.fit(pd.Series(texts, index), pd.Series(tags, index), like=model)
    np.testing.assert_allclose(again.held_out, model.held_out, atol=1e-4)


def test_a_row_of_weight_zero_teaches_no_label(numbers, numbers_model):
    (X, Y), weights = numbers, np.r_[np.zeros(20), np.full(80, 0.01)]
    models = [
        jaxml.fit(X, np.r_[first, Y[20:]], sample_weight=weights, like=numbers_model)
        for first in (Y[:20], 1 - Y[:20])
    ]
    np.testing.assert_array_equal(*(jaxml.predict_proba(model, X) for model in models))
    assert models[0].estimate > 0.8


def awkward(X, Y):
    lone, gaps, unknown = Y.copy(), X.copy(), Y.astype(float)
    lone[:, 2], gaps[::7, 0], gaps[:, 3], gaps[:, 4] = np.arange(100) == 5, np.nan, 7.0, np.nan
    unknown[::3, 0] = unknown[1::4, 1] = unknown[0] = np.nan
    return {
        "ten rows": (X[:10], Y[:10]),
        "one label": (X, Y[:, :1]),
        "one positive": (X, lone),
        "unknown cells": (X, unknown),
        "gaps and constant columns": (gaps, Y),
    }


@pytest.mark.parametrize("case", awkward(np.ones((100, 6)), np.ones((100, 3))))
@pytest.mark.filterwarnings("ignore:Nothing is learnt from .column 5. .empty.")
def test_awkward_data_gives_a_model(numbers, case):
    X, Y = awkward(*numbers)[case]
    model = jaxml.fit(X, Y)
    assert np.isfinite(model.held_out).all()
    assert metrics.evaluate(Y, jaxml.predict(model, X))["micro_f1"] > (0.5 if len(X) == 10 else 0.85)


def test_constant_labels_are_named_once_and_stay_constant(numbers, numbers_model):
    X, Y = numbers
    with pytest.warns(UserWarning, match="2 labels.*'no', 'yes'") as seen:
        model = jaxml.fit(X, pd.DataFrame({"some": Y[:, 0], "no": 0, "yes": 1}), metric="macro_f1")
    assert len(seen) == 1
    assert (jaxml.predict(model, -X)[:, 1:] == [0, 1]).all()


def test_a_table_of_a_few_repeated_rows_is_learnt_with_a_warning():
    towns = np.tile(["Lyon", "Oslo", "Graz", "Cork"], 25)
    with pytest.warns(UserWarning, match="duplicates of only 4"):
        model = jaxml.fit(pd.DataFrame({"town": towns}), [[town[0]] for town in towns])
    assert jaxml.predict_tags(model, {"town": ["Oslo", "Cork"]}) == [["O"], ["C"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metric": "f1"}, "exact_match"),
        ({"time_limit": 0}, "time_limit is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"like": "model.jaxml"}, "not a model that fit made"),
        ({"groups": np.arange(100) % 2}, "only 2 separate groups"),
        ({"groups": [1, 2]}, "one value per row"),
        ({"groups": np.r_[np.nan, np.arange(99)]}, "has missing values"),
        ({"X": np.ones((100, 6))}, "only 1 different row"),
        ({"Y": None}, "no labels"),
        ({"Y": np.full((100, 3), np.nan)}, "known label"),
        ({"embedder": "a-model"}, "No column is text"),
        ({"memory_budget": 1000}, "bytes"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(numbers, change, message):
    with pytest.raises(ValueError, match=message):
        jaxml.fit(**{"X": numbers[0], "Y": numbers[1]} | change)


def test_a_model_pickles_and_refuses_to_be_traced(numbers, numbers_model):
    X, copy = numbers[0], pickle.loads(pickle.dumps(numbers_model))
    np.testing.assert_array_equal(jaxml.predict_proba(copy, X), jaxml.predict_proba(numbers_model, X))
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(jaxml.predict)(numbers_model, X)


def test_tags_come_from_any_model(numbers):
    X, Y = numbers
    model = jaxml.ridge.train(X, Y, kernel=jaxml.kernels.RBF(), alpha=0.1)
    assert jaxml.predict_tags(model, X) == [
        [str(j) for j in np.flatnonzero(row)] for row in jaxml.predict(model, X)
    ]


def test_a_few_copies_of_each_category_are_learnt_and_noise_is_not():
    rng, own = np.random.default_rng(0), np.repeat(np.arange(20), 6)
    frame, decided = pd.DataFrame({"shop": [f"shop{i}" for i in own]}), (rng.random((20, 3)) < 0.4)[own]
    with pytest.warns(UserWarning, match="duplicates of only 20"):
        learnt, noise = (jaxml.fit(frame, Y) for Y in (decided, rng.random((120, 3)) < 0.4))
    np.testing.assert_array_equal(jaxml.predict(learnt, frame), decided)
    assert jaxml.predict_proba(noise, frame).std(axis=0).max() < 0.1


def test_rows_given_three_times_make_as_good_a_model_for_new_rows(numbers):
    X, Y = numbers
    model = jaxml.fit(np.tile(X[:40], (3, 1)), np.tile(Y[:40], (3, 1)))
    assert metrics.micro_f1(Y[40:], jaxml.predict(model, X[40:])) > 0.8


def test_equal_rows_that_chain_the_groups_are_named_as_the_cause(numbers, numbers_model):
    X, groups = numbers[0].copy(), np.arange(100) // 5
    X[:90:5] = 0
    with pytest.warns(UserWarning, match="join the 20 groups into 3"):
        jaxml.fit(X, numbers[1], groups=groups, like=numbers_model)
    X[::5] = 0
    with pytest.raises(ValueError, match="join the 20 groups into 1"):
        jaxml.fit(X, numbers[1], groups=groups)


def test_names_that_never_repeat_are_neither_copies_nor_featureless():
    letters = np.random.default_rng(0).choice(list("abcdefgh"), (110, 7))
    names = ["".join(row) + ("son", "ski")[i % 2] for i, row in enumerate(letters)]
    assert jaxml.fit(names, [[name[-3:]] for name in names]).estimate > 0.95


def test_a_huge_column_hides_no_other_and_an_unknown_label_ranks_last(numbers, numbers_model):
    X, Y = numbers[0] * [1, 1, 1, 1, 1, 1e25], np.column_stack([numbers[1], np.full(100, np.nan)])
    with pytest.warns(UserWarning, match="1 label"):
        model = jaxml.fit(X, Y, like=numbers_model)
    assert model.estimate == pytest.approx(numbers_model.estimate, abs=0.03)
    assert jaxml.predict_proba(model, X)[:, 3].max() < 1e-4


def test_groups_may_be_an_ignored_column_and_their_index_is_checked(table, table_model):
    assert jaxml.fit(table, "tags", groups="user", ignore="user", like=table_model).n_labels == 5
    with pytest.warns(UserWarning, match="that of groups"):
        jaxml.fit(table, "tags", groups=table.user[::-1], like=table_model)
