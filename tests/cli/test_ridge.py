import json

import numpy as np
import pytest

import jaxml
from jaxml import datasets, ridge

TRAIN = "train train.csv --labels tags --ridge-regression -o r.jaxml"


def test_the_commands_give_what_the_library_does(command, here, cells):
    facts = json.loads(command(f"{TRAIN} --json").stdout)
    data = datasets.read("train.csv", labels="tags")
    preparation = datasets.prepare(data)
    model = preparation.attach(ridge.train(preparation.transform(data.X), data.Y))
    assert (facts["model"], facts["alpha"], facts["exact"], facts["updatable"]) == (
        "ridge",
        model.alpha,
        True,
        True,
    )
    assert json.loads(command("info r.jaxml --json").stdout) == facts
    test = datasets.read("test.csv", like=model)
    rows = cells(command("predict r.jaxml test.csv --probabilities").stdout)
    found = [[float(row[f"probability:{name}"]) for name in model.label_names] for row in rows]
    np.testing.assert_allclose(found, jaxml.predict_proba(model, test.X), atol=1e-3)
    measured = json.loads(command("evaluate r.jaxml test.csv --json").stdout)
    assert measured["micro_f1"] == pytest.approx(jaxml.metrics.micro_f1(test.Y, jaxml.predict(model, test.X)))
    assert ridge.update(jaxml.load("r.jaxml"), test.X, test.Y).held_out.shape == (88, 3)


def test_a_large_file_is_streamed_to_the_same_model(command, here, monkeypatch):
    line = f"{TRAIN} --gamma 0.3 --alpha 0.5 --landmarks 20 --scale none --ignore size --for-serving"
    command(line)
    whole = jaxml.load("r.jaxml")
    for name, value in {"LARGE_BYTES": 100, "_BLOCK_ROWS": 7, "_SAMPLE_ROWS": 30}.items():
        monkeypatch.setattr(f"jaxml.cli.large.{name}", value)
    monkeypatch.delattr("jaxml.datasets.reader.whole")
    said = command(line).stderr
    monkeypatch.undo()
    streamed, X = jaxml.load(here / "r.jaxml"), datasets.read(here / "test.csv", like=whole).X
    assert "Read 48 rows" in said
    assert "fitted to a sample" in said
    assert (streamed.landmarks, streamed.updatable, streamed.label_names) == (20, False, whole.label_names)
    np.testing.assert_allclose(*(jaxml.decision_function(m, X) for m in (streamed, whole)), atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ridge-regression --ridge 1", "is --alpha"),
        ("--ridge-regression --tune", "--tune belongs to another learner"),
        ("--ridge-regression --gamma 1,2", "several values"),
        ("--ridge-regression --alpha 0", "--alpha is 0"),
        ("--ridge-regression --landmarks 2.5", "--landmarks is 2.5"),
        ("--ridge-regression --kernel sigmoid --gamma 2 --alpha 0.01", "raise --alpha"),
        ("--landmarks 5", "Add --ridge-regression"),
    ],
)
def test_mistaken_flags_are_refused(command, here, flags, message):
    assert message in command(f"train train.csv --labels tags -o r.jaxml {flags}", status=2).stderr
    assert not (here / "r.jaxml").exists()
