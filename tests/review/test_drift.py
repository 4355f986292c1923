import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxml
from jaxml import datasets, linear, review


def orders(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": rng.lognormal(size=rows),
            "express": rng.integers(0, 2, rows),
            "town": rng.choice(["Lyon", "Oslo", "Graz"], rows, p=[0.6, 0.3, 0.1]),
            "note": [" ".join(f"word{n}" for n in rng.zipf(1.3, 9)) for _ in range(rows)],
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rows, path = orders(1500, 0), tmp_path_factory.mktemp("drift") / "model.jaxml"
    jaxml.save(
        jaxml.fit(
            rows,
            pd.DataFrame({"heavy": rows["weight"] > 1.5, "far": rows["town"] == "Oslo"}),
            numeric="weight",
            categorical="town",
            text="note",
        ),
        path,
    )
    return jaxml.load(path)


@pytest.mark.parametrize("rows", [1, 8, 60, 3000])
def test_rows_like_the_training_rows_show_none(model, rows):
    assert sum(len(review.drift(model, orders(rows, seed))) for seed in range(1, 9)) == 0


@pytest.mark.parametrize(
    ("change", "first", "shown"),
    [
        ({"weight": lambda t: 1000 * t["weight"]}, ("shifted", "weight"), "in training"),
        ({"express": lambda t: t["express"] / 100}, ("shifted", "express"), "100% are below 1"),
        (
            {"weight": lambda t: t["weight"].where(t["express"] > 0)},
            ("missing values", "weight"),
            "are missing",
        ),
        ({"town": lambda t: t["town"].replace("Lyon", "Bern")}, ("new categories", "town"), '"Bern"'),
        ({"town": "Graz"}, ("shifted", "town"), '100% are "Graz"'),
        ({"note": lambda t: t["note"].str.replace("word", "mot")}, ("unknown words", "note"), '"mot1"'),
        ({"note": lambda t: t["note"] + " word1"}, ("shifted", "note: word count"), "in training"),
    ],
)
def test_a_change_comes_first(model, change, first, shown):
    found = review.drift(model, orders(400, 1).assign(**change))
    assert (found["kind"][0], found["name"][0]) == first
    assert shown in found["detail"][0]
    assert found["change"].is_monotonic_decreasing


def test_a_tag_that_becomes_commoner_is_listed(model):
    found = review.drift(model, orders(400, 1).assign(town="Oslo"))
    assert found[found["kind"] == "tag rate"]["name"].tolist() == ["far"]


def test_the_summary_holds_no_rows_own_value(model):
    weights = orders(1500, 0)["weight"].to_numpy(np.float32)
    assert not np.isin(model._features.summary.edges, weights).any()


def test_a_prepared_model_has_a_summary_and_an_older_or_plain_one_says_that_it_has_none():
    data = datasets.read(orders(300, 0), labels=np.eye(2)[np.arange(300) % 2], text="note")
    preparation = datasets.prepare(data)
    plain = linear.train(preparation.transform(data), data.Y)
    assert review.drift(preparation.attach(plain), orders(99, 1).assign(weight=99))["name"].tolist() == [
        "weight"
    ]
    older = jaxml.load(Path(__file__).parents[1] / "storage/fixtures/format-2/fit_dense.jaxml")
    for one in plain, older:
        with pytest.raises(ValueError, match="no summary"):
            review.drift(one, np.zeros((1, one.n_features)))


@pytest.mark.slow
def test_real_changes_are_found_and_a_test_split_is_not(shared):
    (train, test), (packages, _) = (datasets.fetch(name, folder=shared) for name in ("goemotions", "debtags"))
    with warnings.catch_warnings(action="ignore"):
        emotions = jaxml.fit(train, time_limit=10)
        homes, new = datasets.fetch("airbnb", folder=shared)
        amenities = jaxml.fit(homes, time_limit=8)
    assert review.drift(emotions, test).empty
    assert {"unknown words", "tag rate"} <= set(review.drift(emotions, packages.X[["text"]])["kind"])
    for column in "price", "accommodates":
        assert review.drift(amenities, new.X.assign(**{column: new.X[column] * 100}))["name"][0] == column


def test_one_of_many_categories_that_takes_over_is_found_with_its_share():
    rng = np.random.default_rng(0)

    def cities(rows):
        return pd.DataFrame({"city": [f"city{n}" for n in rng.integers(0, 200, rows)]})

    train = datasets.read(
        rows := cities(3000), labels=(rows[["city"]] < "city15").to_numpy(), categorical="city"
    )
    preparation = datasets.prepare(train)
    model = preparation.attach(linear.train(preparation.transform(train), train.Y))
    assert [len(review.drift(model, cities(count))) for count in (5, 20, 100, 3000)] == [0] * 4
    for share in 0.3, 1.0:
        new = cities(1000)
        new.loc[: 1000 * share - 1, "city"] = rows["city"].value_counts().index[100]
        assert review.drift(model, new)["change"].tolist() == [pytest.approx(share, abs=0.08)]
