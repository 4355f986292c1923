"""`fit` on tables as people have them: it learns from each kind of column, and its estimate is honest."""

import warnings

import numpy as np
import pandas as pd
import pytest

import jaxml
from jaxml import metrics

N = 600


def columns():
    """For each kind of column, its cells and the label that only they decide."""
    rng = np.random.default_rng(0)
    size, pick = rng.lognormal(6, 1.2, N), rng.integers(40, size=N)
    when = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 500 * 86_400, N), "s")
    large, chosen, vectors = size > 400, (rng.random(40) < 0.4)[pick], rng.normal(size=(N, 4))
    items = [[w for w in ("red", "wool", "slim", "long") if rng.random() < 0.5] for _ in range(N)]
    return {
        "written date": (when.strftime("%d/%m/%Y"), when.day_of_week >= 5),
        "zoned timestamp": (when.tz_localize("Asia/Tokyo"), when.hour < 8),
        "time of day": (when.strftime("%I:%M %p"), when.hour >= 14),
        "currency": ([f"USD {v:,.2f}" for v in size], large),
        "two units": ([f"{v:.0f} g" if v < 1000 else f"{v / 1000:.2f} kg" for v in size], large),
        "duration": ([f"{int(v // 60)}h {int(v % 60)}m" for v in size], large),
        "numeric code": (rng.choice(90_000, 40, replace=False)[pick], chosen),
        "mixed code": ([f"V{k}" if k % 7 == 0 else f"{250 + k / 100:.2f}" for k in pick], chosen),
        "list": ([",".join(own) for own in items], ["wool" in own for own in items]),
        "vector": (list(vectors), vectors[:, 0] > vectors[:, 1]),
        "url": ([f"https://shop.example/{'ab'[int(c)]}ox/{i}" for i, c in enumerate(chosen)], chosen),
        "missing value": (np.where(large, np.nan, rng.normal(size=N)), large),
    }


@pytest.mark.filterwarnings("ignore:.*(almost perfectly|does not know)")
@pytest.mark.slow
@pytest.mark.parametrize("kind", columns())
def test_each_kind_of_column_is_learnt_from(kind, tmp_path):
    cells, label = columns()[kind]
    frame = pd.DataFrame({"own": cells, "noise": np.random.default_rng(1).normal(size=N)})
    Y = np.column_stack([label, frame.noise > 0])
    jaxml.save(jaxml.fit(frame[:450], Y[:450]), tmp_path / "model")
    assert np.mean(jaxml.predict(jaxml.load(tmp_path / "model"), frame[450:])[:, 0] == Y[450:, 0]) > 0.94


def test_a_value_outside_the_training_range_counts_as_the_nearest_one_seen(numbers, numbers_model):
    X = numbers[0]
    far, edge = X.copy(), X.copy()
    far[:, [2, 3]], edge[:, [2, 3]] = [1e9, -50], [X[:, 2].max(), X[:, 3].min()]
    np.testing.assert_array_equal(*(jaxml.predict_proba(numbers_model, rows) for rows in (far, edge)))


def test_the_model_says_what_it_made_of_every_column():
    rng, own = np.random.default_rng(0), {kind: cells for kind, (cells, _) in columns().items()}
    frame = pd.DataFrame({name: own[name] for name in ("written date", "currency", "list", "vector")})
    frame["tags"] = [["a", "b"][: rng.integers(3)] for _ in range(N)]
    frame = frame.assign(ticket=np.arange(N) + 5000, notes=np.nan, copy=frame.tags.str.join("; "), skipped=1)
    with pytest.warns(
        UserWarning, match='Nothing is learnt from "notes" .empty., "ticket" .a counter., "copy"'
    ):
        model = jaxml.fit(frame, "tags", ignore="skipped")
    assert model.columns == {
        "written date": "date",
        "currency": "amount in USD",
        "list": "list with 4 values",
        "vector": "vector of 4 numbers",
        "tags": "labels",
        "ticket": "left out: a counter",
        "notes": "left out: empty",
        "copy": "left out: it restates the labels",
        "skipped": "ignored",
    }
    later = frame.assign(notes="now filled in").drop(columns=["copy", "ticket", "tags"])
    np.testing.assert_array_equal(jaxml.predict(model, later), jaxml.predict(model, frame))


@pytest.mark.parametrize(
    ("name", "message"), [("is_urgent", "restates the labels"), ("plan", "almost perfectly")]
)
def test_a_switch_that_equals_a_label_is_left_out_only_if_it_is_its_copy(numbers, name, message):
    X, Y = pd.DataFrame(numbers[0]).add_prefix("x"), pd.DataFrame(numbers[1], columns=["urgent", "b", "c"])
    with pytest.warns(UserWarning, match=message):
        model = jaxml.fit(X.assign(**{name: Y.urgent}), Y)
    assert (model.columns[name] == "number") == (name == "plan")
    assert jaxml.fit(X.assign(**{name: Y.urgent}), Y, numeric=name).columns[name] == "number"


def without_signal(kind):
    """Rows whose labels only give themselves away through another training row."""
    rng, own = np.random.default_rng(0), np.arange(N) // 6
    Y, order = (rng.random((N // 6, 4)) < 0.3)[own], rng.permutation(N)
    if kind == "replies":
        texts = [" ".join(f"w{n}" for n in rng.integers(900, size=14)) for _ in range(N // 6)]
        return [f"{'RE: ' * (i % 2)}{texts[own[i]]} {i}" for i in order], Y[order]
    X = rng.normal(size=(N // 6, 8))[own]
    if kind == "repeated measurements":
        return (X + rng.normal(0, 0.01, X.shape))[order], Y[order]
    if kind == "shots in order":
        return X + rng.normal(0, 0.4, X.shape), Y
    return pd.DataFrame({"customer": [f"c{i}" for i in own], "amount": rng.normal(size=N)}).iloc[order], Y[
        order
    ]


@pytest.mark.parametrize("kind", ["replies", "repeated measurements", "shots in order", "customers"])
def test_rows_that_resemble_each_other_do_not_raise_the_estimate(kind):
    X, Y = without_signal(kind)
    with warnings.catch_warnings(record=True, action="always") as said:
        model = jaxml.fit(X, Y)
    assert model.estimate < metrics.evaluate(Y, np.ones_like(Y))["micro_f1"] + 0.05
    assert any('groups="customer"' in str(one.message) for one in said) == (kind == "customers")
