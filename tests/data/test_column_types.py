"""The values decide what a column is, and later rows are read in the same way however they are written."""

import io
from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest

from jaxml import InputError
from jaxml.datasets import prepare, read, read_blocks


def column(cells, **options):
    return read(pd.DataFrame({"x": cells}), labels=False, **options)


def csv(cells):
    return io.BytesIO(pd.DataFrame({"x": cells, "y": 1}).to_csv(index=False).encode())


@pytest.mark.parametrize(
    ("cells", "values", "described"),
    [
        (["USD 12.50", "USD 1,300.00", "$7", "(USD 2.00)"], [12.5, 1300, 7, -2], "amount in USD"),
        (["12,50 €", "1.300,00 €", "7 EUR", ""], [12.5, 1300, 7, np.nan], "amount in €"),
        (["$1.5M", "$20k", "$300"], [1.5e6, 2e4, 300], "amount in $"),
        (["3.20 kg", "1 kg", "500 g", "0"], [3.2, 1, 0.5, 0], "amount in kg"),
        (["45%", "7.5 %", "0.2", "100%"], [0.45, 0.075, 0.2, 1], "percentage"),
        (["950", "1.2k", "3M", "40k"], [950, 1200, 3e6, 4e4], "number"),
        (["2 rooms", "1 room", "14 rooms"], [2, 1, 14], "amount in rooms"),
        (["1h 30m", "45 min", "PT2H", "1 days 00:00:05"], [5400, 2700, 7200, 86_405], "duration in seconds"),
        (["3:45", "1:02:03", "59:59"], [225, 3723, 3599], "duration in seconds"),
        (["09:30", "2:15 PM", "00:00"], [34_200, 51_300, 0], "time of day"),
    ],
)
def test_amounts_become_numbers_in_one_unit(cells, values, described):
    for data in column(cells), read(csv(cells), labels="y"):
        np.testing.assert_allclose(data.X[:, 0], values)
        assert data._schema.describe_columns()["x"] == described


def test_later_amounts_are_brought_to_the_training_unit():
    weights, waits = column(["3.2 kg", "1 kg", "2 kg"]), column(["5 min", "20 min", "90 min"])
    clocks = column([time(9, 30), time(14, 0)])
    for like, later, values in [
        (weights, ["500 g", "2", "1 lb"], [0.5, 2, 0.45359237]),
        (waits, pd.to_timedelta([2, 30], "h"), [120, 1800]),
        (waits, [timedelta(seconds=30), None, "1:00:00"], [0.5, np.nan, 60]),
        (clocks, ["10:00", "10:00:30"], [36_000, 36_030]),
    ]:
        np.testing.assert_allclose(column(later, like=like).X[:, 0], values)
    unscaled = prepare(weights, scale="none")
    for later in {"x": "500 g"}, [["500 g"]], column(["500 g", "20 g", "1 g"]):
        assert unscaled.transform(later)[0, 0] == 0.5


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$1", "$2", "$3", "€4"], 'row 4.*is in "€", but the column is in "\\$"'),
        (["1 kg", "2 kg", "3 kg", "4 km"], 'is in "km"'),
        (["10%", "20%", "30%", "40"], "has no % sign"),
        (["1.5", "2.5", "3.5", "1O5"], "is not a number"),
        (["01/02/2024", "03/04/2024"], 'date_order="dmy"'),
        (["31/01/2024", "30/01/2024", "01/29/2024"], "row 3.*does not have the day first"),
        ([f"2024-01-{day:02}" for day in range(1, 9)] + ["soon"], 'row 9.*missing="soon"'),
        ([[0.5, 1.5]] * 4 + [[2.5, 1, 0.5]], "row 5.*not a vector of 2"),
    ],
)
def test_what_cannot_be_read_in_one_way_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(cells)


@pytest.mark.parametrize(
    "written",
    [
        "%Y-%m-%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%a, %d %b %Y %H:%M",
        "%B %d, %Y at %H:%M",
    ],
)
def test_dates_are_read_in_any_usual_form_and_match_typed_ones(written):
    dates = pd.date_range("2023-12-01 03:20", periods=60, freq="29h")
    data = read(csv([*dates.strftime(written), ""]), labels="y")
    assert data.X["x"][:-1].tolist() == dates.tolist()
    assert pd.isna(data.X["x"].iloc[-1])
    preparation = prepare(data)
    np.testing.assert_array_equal(preparation.transform({"x": dates}), preparation.transform(data)[:-1])
    assert (
        preparation.transform({"x": dates[1].strftime(written)}).tolist()
        == preparation.transform(data)[[1]].tolist()
    )


def test_the_order_of_day_and_month_may_show_late_or_be_given():
    cells = ["01/02/2024"] * 5000 + ["01/13/2024"]
    assert read(csv(cells), labels="y").X["x"][0] == datetime(2024, 1, 2)
    assert next(read_blocks(csv(cells), labels="y", rows=2)).X["x"][0] == datetime(2024, 1, 2)
    assert read(csv(cells[:2]), labels="y", date_order="dmy").X["x"][0] == datetime(2024, 2, 1)


def test_numbers_are_dates_by_their_form_or_on_request():
    days = pd.date_range("2024-01-25", periods=12)
    assert column(days.strftime("%Y%m%d").astype(int)).X["x"].tolist() == days.tolist()
    assert column([45_316, 1_706_140_800], dates="x").X["x"].tolist() == [days[0]] * 2


def test_later_dates_are_brought_to_the_training_time_zone():
    paris = pd.date_range("2024-03-20 09:00", periods=20, tz="Europe/Paris")
    later = column(paris.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ"), like=column(paris))
    assert set(later.X["x"].dt.hour) == {9}


def test_date_parts_are_those_of_pandas():
    dates = pd.date_range("1965-01-01 05:00", periods=200, freq="3001h")
    frame = pd.DataFrame({"ordered": dates, "sent": dates + pd.to_timedelta(np.arange(200) % 9, "D")})
    preparation = prepare(read(frame, labels=False))
    parts = dict(zip(preparation.feature_names, preparation.transform(frame).T, strict=True))
    for name, values in {
        "ordered: month": dates.month,
        "ordered: day of the month": dates.day,
        "ordered: weekday": dates.day_of_week,
        "ordered: hour": dates.hour,
        "sent: days since ordered": np.arange(200) % 9,
    }.items():
        np.testing.assert_allclose(
            parts[name], (values - np.mean(np.array(values))) / np.std(np.array(values)), atol=1e-9
        )


@pytest.mark.parametrize("write", [list, str, ",".join, "|".join, "; ".join])
def test_lists_become_a_column_for_each_item(write):
    lists = [["red", "wool"], ["wool"], ["slim", "red"], ["slim", "wool", "red"]] * 3
    preparation = prepare(data := column([write(items) for items in lists]))
    assert preparation.feature_names == ("x=red", "x=slim", "x=wool")
    assert preparation.transform(data.X)[:3].tolist() == [[1, 0, 1], [0, 0, 1], [1, 1, 0]]
    assert preparation.transform([{"x": ["wool", "slim"]}, {"x": None}]).tolist() == [[0, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize("write", [np.array, list, str, lambda values: str(np.array(values))])
def test_vectors_become_a_column_for_each_number(write):
    preparation = prepare(data := column([write([0.5, 1.0]), None, write([1.5, -3.0])]))
    assert preparation.transform(data.X).tolist() == [[0.5, 1], [1, -1], [1.5, -3]]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["250.83", "V45", "428", "38"] * 9, "category"),
        (["12", "12A", "14B", "7", "9C", "3", "5"] * 9, "category"),
        (["1 year", "2 years", "10+ years", "< 1 year"] * 9, "category"),
        (["1.2.10", "1.3.0", "2.0.1"] * 9, "category"),
        (pd.Categorical([f"the parcel {n} came far too late" for n in range(30)]), "text"),
        (
            [
                f"{a} {b}"
                for a in ("Acme", "Bolt", "Core", "Dyna", "Echo")
                for b in ("saw", "axe", "pot", "pan", "cup")
            ],
            "text",
        ),
        ([f"well, item {n} was fine, but a bit slow" for n in range(30)], "text"),
    ],
)
def test_the_values_decide_between_category_and_text(cells, kind):
    assert column(cells)._schema.non_numeric[0].kind == kind


def test_a_category_is_found_again_in_another_spelling():
    preparation = prepare(column(["038", "V45", "250.8", "Lyon"] * 5, categorical="x"))
    expected = preparation.transform({"x": ["038", "038", "V45", "250.8", "Lyon"]})
    for later in (
        {"x": [38, "38.0", "v45", 250.8, "LYON "]},
        read(csv(["38", "38.0", "v45", "250.8", "LYON"]), like=preparation, ignore="y"),
    ):
        np.testing.assert_array_equal(preparation.transform(later), expected)
    with pytest.warns(UserWarning, match='does not know: "250.80"'):
        preparation.transform({"x": ["250.80"]})
