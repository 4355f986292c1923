"""`jaxml evaluate`: its intervals, its comparison of two models, and what it shows of drift."""

import json

import numpy as np
import pytest
from scipy import sparse

from jaxml import metrics
from jaxml.metrics import intervals
from jaxml.metrics.blocks import Truth


def simulated(rows, rng):
    """True labels, and the predictions of two models whose errors are related."""
    signal = rng.normal(size=(rows, 5)) + rng.normal(size=(rows, 1)) / 2 - np.linspace(0, 1.2, 5)
    shared = signal + rng.normal(size=signal.shape) / 2
    return signal > 0, *(shared + spread * rng.normal(size=signal.shape) > 0 for spread in (0.3, 0.6))


def drawn(Y, predicted, mulan=False):
    return intervals.drawn(Truth(sparse.csr_array(Y), None), sparse.csr_array(predicted), {}, mulan)


@pytest.mark.slow
def test_95_percent_intervals_cover_the_truth_about_that_often():
    rng = np.random.default_rng(0)
    Y, *models = simulated(500_000, rng)
    truth, covered = [metrics.evaluate(Y, one) for one in models], []
    for _ in range(400):
        Y, first, second = simulated(300, rng)
        ours, theirs = drawn(Y, first), drawn(Y, second)
        pairs = [(ours[key], truth[0][key]) for key in ours]
        pairs += [(ours[key] - theirs[key], truth[0][key] - truth[1][key]) for key in ours]
        covered.append(
            [(one := intervals.Interval.of(draws)).low <= value <= one.high for draws, value in pairs]
        )
    print(np.mean(covered, axis=0))
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)


@pytest.mark.parametrize("convention", ["sklearn", "mulan"])
def test_the_first_draw_is_the_metric_itself_also_when_rows_are_pooled(convention):
    Y, predicted, _ = (np.pad(part, ((0, 0), (0, 1))) for part in simulated(5000, np.random.default_rng(0)))
    Y = np.where(np.arange(Y.size).reshape(Y.shape) % 7 == 0, np.nan, Y)
    found = {key: draws[0] for key, draws in drawn(Y, predicted, convention == "mulan").items()}
    assert found == pytest.approx(metrics.evaluate(Y, predicted, convention=convention))


def test_a_model_is_no_improvement_on_itself(command, here):
    found = json.loads(command("evaluate tuned.jaxml test.csv --against tuned.jaxml --json").stdout)
    assert (found["against"]["verdict"], found["against"]["gained"], found["against"]["lost"]) == (
        "no improvement",
        [],
        [],
    )
    assert {(row["low"], row["high"]) for row in found["against"]["metrics"]} == {(0, 0)}
    assert found["intervals"]["micro_f1"][0] < found["micro_f1"] < found["intervals"]["micro_f1"][1]


def test_a_model_that_lacks_a_label_is_worse_and_the_label_is_named(command, here, write_table):
    (here / "old.csv").write_text((here / "train.csv").read_text().replace("|warm", "").replace("warm", ""))
    write_table(here / "test.csv", 300, seed=1)
    command("train old.csv --labels tags -o old.jaxml")
    forward = json.loads(command("evaluate plain.jaxml test.csv --against old.jaxml --json").stdout)[
        "against"
    ]
    assert (forward["verdict"], forward["gained"][0]["label"], forward["gained"][0]["other_f1"]) == (
        "better",
        "warm",
        0,
    )
    backward = command("evaluate old.jaxml test.csv --against plain.jaxml --report r.html").stdout
    assert backward.splitlines()[-1].startswith("old.jaxml is worse than plain.jaxml: micro_f1")
    assert "old.jaxml is worse than plain.jaxml" in (here / "r.html").read_text(encoding="utf-8")
    assert "twice" in command("evaluate old.jaxml - --against plain.jaxml", status=2, input="").stderr


def test_drift_is_shown_and_emoji_and_joined_scripts_stay_as_written(command, here):
    family, joined = (
        "\U0001f468\u200d\U0001f469\u200d\U0001f467",
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
    )
    text = (here / "test.csv").read_text().replace("blue", family).replace("red", joined)
    (here / "test.csv").write_text(text, encoding="utf-8")
    printed = command("evaluate plain.jaxml test.csv --report r.html").stdout
    for shown in printed, (here / "r.html").read_text(encoding="utf-8"):
        assert all(part in shown for part in ("new categories", family, joined))
        assert "\\u200" not in shown


def test_the_linear_learner_trains_and_streams(command, here):
    for flags in "", "--tree -C 2":
        command(f"train train.csv --labels tags --linear {flags} -o linear.jaxml")
        assert json.loads(command("evaluate linear.jaxml test.csv --json").stdout)["micro_f1"] > 0.75
    command("stream train.csv --labels tags --linear --warm-up 16 --learning-rate 1 -o state.jaxml")
    summary = json.loads(
        command("stream test.csv --from state.jaxml -o state.jaxml --summary --jsonl").stdout
    )
    facts = json.loads(command("info state.jaxml --json").stdout)
    assert (summary["micro_f1"] > 0.7, facts["rows_seen"], facts["learning_rate"]) == (True, 88, 1)
    assert "--kernel belongs" in command("train train.csv --linear --kernel rbf -o m", status=2).stderr
    assert "--ridge belongs" in command("stream train.csv --linear --ridge 1", status=2).stderr


def test_a_hierarchy_alone_is_no_improvement_and_the_verdict_has_the_new_models_metric(command, here):
    (here / "parents.json").write_text('{"big": "notable", "fast": "notable"}')
    command("fit train.csv --labels tags -o old.jaxml")
    command("fit train.csv --labels tags --hierarchy parents.json -o new.jaxml")
    found = json.loads(command("evaluate new.jaxml test.csv --against old.jaxml --json").stdout)["against"]
    assert found["verdict"] == "no improvement"
    assert 'Only new.jaxml has 1 label: "notable"' in found["summary"]
    command("fit train.csv --labels tags --metric precision@1 -o first.jaxml")
    found = json.loads(command("evaluate first.jaxml test.csv --against old.jaxml --json").stdout)["against"]
    assert found["metric"] == "precision@1"


def test_a_comparison_that_cannot_be_fair_or_made_is_refused(command, here):
    line = "evaluate plain.jaxml test.csv --against"
    assert "do not compare" in command(f"{line} elm.jaxml --threshold 0.5", status=2).stderr
    (here / "old.csv").write_text((here / "train.csv").read_text().replace("speed", "pace"))
    command("train old.csv --labels tags -o old.jaxml")
    assert "old.jaxml cannot be evaluated" in command(f"{line} old.jaxml", status=2).stderr
