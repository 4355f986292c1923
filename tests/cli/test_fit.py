import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxml
from jaxml.auto.learners import KernelRidge


@pytest.fixture(scope="module")
def fitted(command, trained, tmp_path_factory):
    path = (tmp_path_factory.mktemp("fitted") / "fit.jaxml").as_posix()
    return path, command(
        f"fit {trained.as_posix()}/train.csv --labels tags --metric example_f1 -o {path} --json"
    )


def test_fit_reports_in_plain_lines_and_saves_the_model_that_python_makes(fitted, here):
    with pytest.warns(UserWarning, match='"colour" predicts labels almost perfectly'):
        facts, model = json.loads(fitted[1].stdout), jaxml.fit("train.csv", "tags", metric="example_f1")
    assert (facts["model"], facts["tuned_for"], facts["estimate"]) == ("fit", "example_f1", model.estimate)
    assert fitted[1].stderr.count("so far") == len(model.results["member"])
    assert "\r" not in fitted[1].stderr
    X = jaxml.datasets.read("test.csv", like=model).X
    np.testing.assert_array_equal(
        jaxml.predict_proba(jaxml.load(fitted[0]), X), jaxml.predict_proba(model, X)
    )


def test_the_other_commands_take_the_model_with_its_own_rule(fitted, here, command, cells):
    model = jaxml.load(fitted[0])
    data = jaxml.datasets.read("test.csv", like=model)
    rows = cells(command(f"predict {fitted[0]} test.csv --probabilities").stdout)
    assert [row["labels"].split("|") for row in rows] == jaxml.predict_tags(model, data.X)
    shown = [float(row["probability:big"]) for row in rows]
    np.testing.assert_allclose(shown, jaxml.predict_proba(model, data.X)[:, 0], atol=1e-4)
    measured = json.loads(command(f"evaluate {fitted[0]} test.csv --json --report report.html").stdout)
    assert measured["example_f1"] == pytest.approx(
        jaxml.metrics.example_f1(data.Y, jaxml.predict(model, data.X)), rel=1e-12
    )
    assert "Calibration" in (here / "report.html").read_text()
    search = json.loads(command(f"info {fitted[0]} --json").stdout)["search"]
    assert [row["member"] for row in search] == list(model.results["member"])


def test_a_threshold_is_a_probability(fitted, here, command, cells):
    for row in cells(command(f"predict {fitted[0]} test.csv --probabilities --threshold 0.9").stdout):
        likely = [tag for tag in ("big", "fast", "warm") if float(row[f"probability:{tag}"]) >= 0.9]
        assert row["labels"] == "|".join(likely)
    for name in "predict", "evaluate":
        message = command(f"{name} {fitted[0]} test.csv --threshold -1", status=2).stderr
        assert "--threshold is -1" in message
        assert "0.268941" in message


def test_a_column_of_classes_gives_one_class_in_each_answer(here, command, cells):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(48, 2)), columns=["x", "z"])
    table.assign(kind=np.where(table["x"] + rng.normal(size=48) > 0, "spam", "ham")).to_csv(
        "mail.csv", index=False
    )
    facts = json.loads(command("fit mail.csv --labels kind --metric accuracy --keep-rows -o m --json").stdout)
    assert (facts["tuned_for"], facts["one_class_per_row"]) == ("accuracy", True)
    assert {row["labels"] for row in cells(command("predict m mail.csv").stdout)} == {"spam", "ham"}


def test_like_keeps_a_target_unless_a_new_one_is_given(fitted, here, command):
    command(f"fit train.csv --like {fitted[0]} --recall 0.6 -o first")
    command("fit test.csv --like first -o second")
    assert jaxml.load("second").target == jaxml.with_target(jaxml.load("second"), recall=0.6).target
    command("fit test.csv --like first --recall 1 -o third")
    assert jaxml.load("third").target.recall == 1


def test_like_needs_no_labels_flag_and_makes_no_search(fitted, here, command):
    command(f"fit test.csv --like {fitted[0]} -o again.jaxml -q")
    again, model = jaxml.load("again.jaxml"), jaxml.load(fitted[0])
    assert len(again.results["member"]) == model.results["kept"].sum()
    assert again.metric == "example_f1"


def test_a_label_column_added_under_like_is_found_in_later_files(here, command):
    X = np.random.default_rng(0).normal(size=(48, 2))
    table = pd.DataFrame({"c": X.sum(axis=1) > 0, "x": X[:, 0], "z": X[:, 1], "a": X[:, 0] > 0}).astype(float)
    table.drop(columns="c").to_csv("old.csv", index=False)
    table.to_csv("new.csv", index=False)
    command("fit old.csv --labels a -o old")
    command("fit new.csv --like old --labels a,c -o new")
    measured = json.loads(command("evaluate new new.csv --json").stdout)
    assert measured["warnings"] == []
    assert [one["support"] for one in measured["per_label"]] == [table["a"].sum(), table["c"].sum()]


def test_only_a_column_that_training_had_is_missed(here, command):
    X = np.random.default_rng(0).normal(size=(48, 2))
    table = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "a": X[:, 0] > 0, "b": X[:, 1] > 0})
    table.to_csv("wide.csv", index=False)
    table.drop(columns="b").to_csv("narrow.csv", index=False)
    (here / "parents.csv").write_text("child,parent\na,top\n")
    command("fit wide.csv --labels a,b --hierarchy parents.csv -o m")
    measured = json.loads(command("evaluate m wide.csv --json").stdout)
    assert measured["warnings"] == []
    assert (measured["per_label"][2]["label"], measured["per_label"][2]["support"]) == (
        "top",
        table["a"].sum(),
    )
    assert json.loads(command("evaluate m narrow.csv --json").stdout)["warnings"] == [
        'narrow.csv: has no column for these labels, so they are not known: "b".'
    ]
    assert "no column" not in command("fit wide.csv --like m -o again").stderr


def test_a_stream_starts_from_no_other_kind_of_model(fitted, here, command):
    assert "is not a stream state" in command(f"stream train.csv --from {fitted[0]}", status=2).stderr


def test_ctrl_c_saves_the_best_so_far(here, command, monkeypatch):
    def interrupted(*given):
        raise KeyboardInterrupt

    monkeypatch.setattr(KernelRidge, "_relevance", interrupted)
    assert "Stopped" in command("fit train.csv --labels tags -o early.jaxml", status=130).stderr
    model = jaxml.load("early.jaxml")
    assert np.isnan(model.results["score"][-1])
    assert model.estimate > 0.7


@pytest.mark.parametrize("line", ["fit", "train --tune --gamma 0.3 -C 1", "train --ridge-regression"])
def test_a_column_of_groups_is_no_feature(here, command, line):
    command(f"{line} train.csv --labels tags --groups speed -o grouped.jaxml")
    assert jaxml.load("grouped.jaxml")._schema.columns == ("size", "colour")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit --time-limit 0", "--time-limit is 0"),
        ("fit --like tuned.jaxml", "--like is not a model that fit made"),
        ("review --like tuned.jaxml", "--like is not a model that fit made"),
        ("fit --groups colour", "2 separate groups"),
        ("train --tune --groups colour", "2 groups"),
        ("fit --groups nothing", "no column matches"),
        ("train --groups colour", "--tune"),
    ],
)
def test_a_mistake_is_one_message(here, command, line, message):
    output = "bad.csv" if line.startswith("review") else "bad.jaxml"
    assert message in command(f"{line} train.csv --labels tags -o {output}", status=2).stderr
    assert not (here / output).exists()


def test_a_row_with_dates_lists_and_vectors_is_shown(command):
    folder = Path(__file__).parents[1] / "storage" / "fixtures" / "format-3"
    shown = command(f"explain {folder.as_posix()}/fit_orders.jaxml {folder.as_posix()}/orders.csv").stdout
    assert re.search(r"ordered=2024-\d\d-\d\d.*traits=\[\w+, \w+\], place=\[-?\d", shown)
