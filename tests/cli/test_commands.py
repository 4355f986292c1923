import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle
from sklearn.svm import SVC

import jaxml
from jaxml import datasets, elm, kernels, svm
from jaxml.cli import models


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_scores_are_libsvms_on_columns_prepared_from_the_training_rows(command, here):
    train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    numbers = train[["size", "speed"]]

    def prepared(frame):
        scaled = (frame[["size", "speed"]] - numbers.mean()) / numbers.std(ddof=0)
        return np.column_stack([scaled, frame.colour == "blue", frame.colour == "red"])

    expected = SVC(tol=1e-6).fit(prepared(train), train.tags.fillna("").str.contains("big"))
    found = [row["scores"]["big"] for row in lines(command("predict plain.jaxml test.csv --scores --jsonl"))]
    np.testing.assert_allclose(found, expected.decision_function(prepared(test)), atol=5e-3)


@pytest.mark.parametrize("name", ["plain", "tuned", "elm"])
def test_the_command_and_the_library_give_the_same_labels(name, command, here, cells):
    model, module = jaxml.load(f"{name}.jaxml"), elm if name == "elm" else svm
    expected = module.predict(model, datasets.read("test.csv", labels="tags").X)
    np.testing.assert_array_equal(module.predict(model, pd.read_csv("test.csv")), expected)
    named = [[label for label, on in zip(model.label_names, row, strict=True) if on] for row in expected]
    rows = cells(command(f"predict {name}.jaxml test.csv").stdout)
    assert [(row["id"], row["labels"]) for row in rows] == [
        (f"{i:04}", "|".join(n)) for i, n in enumerate(named)
    ]
    piped = command(f"predict {name}.jaxml - --jsonl", input=(here / "test.csv").read_bytes())
    assert [row["labels"] for row in lines(piped)] == named


def test_tuned_thresholds_and_probabilities_equal_those_of_direct_use(command, here):
    train = datasets.read("train.csv", labels="tags")
    preparation = datasets.prepare(train)
    model = svm.tune(preparation.transform(train.X), train.Y, gamma=0.3, C=[1, 10])
    X = preparation.transform(datasets.read("test.csv", like=preparation).X)
    rows = lines(command("predict tuned.jaxml test.csv --probabilities --jsonl"))
    assert model.thresholds.any()
    assert [[n in row["labels"] for n in train.label_names] for row in rows] == svm.predict(model, X).tolist()
    found = [list(row["probabilities"].values()) for row in rows]
    np.testing.assert_allclose(found, svm.predict_proba(model, X), atol=1e-4)


def test_top_k_is_best_first_and_blocks_do_not_matter(command, here, monkeypatch):
    whole = lines(command("predict plain.jaxml test.csv --top-k 2 --scores --jsonl"))
    assert all(row["labels"] == sorted(row["scores"], key=row["scores"].get)[:0:-1] for row in whole)
    monkeypatch.setattr(models, "_BLOCK_ROWS", 36)
    command("predict plain.jaxml test.csv --top-k 2 -o out.jsonl")
    written = map(json.loads, (here / "out.jsonl").read_text().splitlines())
    assert list(written) == [{key: row[key] for key in ("row", "id", "labels")} for row in whole]


def test_later_files_need_no_labels_and_no_rows(command, here):
    pd.read_csv("test.csv", dtype=str)[["colour", "speed", "id", "size"]].to_csv("new.csv", index=False)
    assert command("predict plain.jaxml new.csv").stdout == command("predict plain.jaxml test.csv").stdout
    assert "has no labels" in command("evaluate plain.jaxml new.csv", 2).stderr
    assert command("predict plain.jaxml -", input="id,size,speed,colour\n").stdout == "row,id,labels\n"


def test_evaluate_says_why_rows_without_labels_lower_the_example_metrics(command, here):
    empty = (datasets.read("test.csv", labels="tags").Y.sum(axis=1) == 0).sum()
    line = "evaluate elm.jaxml test.csv --threshold 99"
    assert f"{empty} rows got no labels" in command(line).stderr
    assert "got no labels" not in command(f"{line} --convention mulan").stderr


def test_evaluate_agrees_with_scikit_learn(command, here):
    model = jaxml.load("tuned.jaxml")
    test = datasets.read("test.csv", like=model)
    labels, found = (
        svm.predict(model, test.X),
        json.loads(command("evaluate tuned.jaxml test.csv --json").stdout),
    )
    assert found["micro_f1"] == pytest.approx(oracle.f1_score(test.Y, labels, average="micro"))
    assert found["hamming_loss"] == pytest.approx(oracle.hamming_loss(test.Y, labels))
    by_label = dict(zip(model.label_names, oracle.f1_score(test.Y, labels, average=None), strict=True))
    assert {row["label"]: row["f1"] for row in found["per_label"]} == pytest.approx(by_label)
    assert f"{found['macro_f1']:.4f}" in command("evaluate tuned.jaxml test.csv").stdout


def test_libsvm_files_keep_the_models_index_base(command, here):
    (here / "train.svm").write_text("0 0:1 2:5\n1 1:1\n0 2:4\n1 0:1 1:2\n")
    command("train train.svm -o m")
    result = command("predict m - --jsonl --scores", input="0 2:5 7:1\n")
    expected = svm.decision_function(jaxml.load("m"), np.array([[0, 0, 5.0]]))
    np.testing.assert_allclose(list(lines(result)[0]["scores"].values()), expected[0], atol=1e-6)
    assert "Warning: standard input: left out features" in result.stderr


def test_a_model_saved_from_python_matches_columns_by_name(command, here, cells):
    frame = pd.read_csv("train.csv")[["size", "speed"]]
    Y = pd.DataFrame({"big": frame["size"] > 500, "fast": frame["speed"] > 0})
    jaxml.save(model := svm.train(frame, Y), "m")
    pd.concat([Y, frame[["speed", "size"]]], axis=1).to_csv("new.csv", index=False)
    found = [float(row["score:big"]) for row in cells(command("predict m new.csv --scores").stdout)]
    np.testing.assert_allclose(found, svm.decision_function(model, frame)[:, 0], atol=1e-6)
    assert json.loads(command("evaluate m new.csv --json").stdout)["rows"] == 48


def test_constant_labels_warn_once_by_name_and_work_everywhere(command, here, cells):
    (here / "c.csv").write_text("x,never,always,low\n0,0,1,1\n1,0,1,1\n2,0,1,0\n3,0,1,0\n")
    result = command("train c.csv --labels -3 -o m --json")
    assert [line for line in result.stderr.splitlines() if "Warning" in line and "'never', 'always'" in line]
    assert (result.stderr.count("Warning"), json.loads(result.stdout)["constant_labels"]) == (
        1,
        ["never", "always"],
    )
    assert [row["labels"] for row in cells(command("predict m c.csv").stdout)] == ["always|low"] * 2 + [
        "always"
    ] * 2
    assert json.loads(command("evaluate m c.csv --json --report r.html").stdout)["hamming_loss"] == 0


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-C 3 --dec --tol 0.01", {"C": 3, "class_weight": svm.DEC(), "tol": 0.01}),
        ("--kernel polynomial --degree 2 --coef0 1", {"kernel": kernels.Polynomial(degree=2, coef0=1)}),
        ("--keep 0.5 --polish", {"reduction": svm.ExtremePoints(keep=0.5, polish=True)}),
        ("--balanced --memory-budget 1GiB", {"class_weight": "balanced", "memory_budget": "1GiB"}),
        ("--tune --metric macro_f1 --folds 4 --gamma 1,2", {"metric": "macro_f1", "cv": 4, "gamma": [1, 2]}),
    ],
)
def test_flags_reach_the_library(flags, expected, command, here, monkeypatch):
    seen, model = {}, jaxml.load("plain.jaxml")
    monkeypatch.setattr(
        svm, "tune" if "--tune" in flags else "train", lambda X, Y, **k: seen.update(k) or model
    )
    command(f"train train.csv --labels tags -o m {flags}")
    assert {name: seen[name] for name in expected} == expected


_TRAIN = "train train.csv --labels tags -o m"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train train.csv -o m", "--labels tags"),
        ("train absent.csv -o m", "absent.csv: cannot be opened"),
        ("train train.csv --labels tags -o train.csv", "would be overwritten"),
        ("train train.csv --labels tags -o no/m", "is not a folder"),
        (f"{_TRAIN} -C 0", "-C is 0.0"),
        (f"{_TRAIN} -C 1,2", "Add --tune"),
        (f"{_TRAIN} --gamma -1", "--gamma is -1"),
        (f"{_TRAIN} --kernel linear --gamma 1", "--gamma does nothing"),
        (f"{_TRAIN} --elm --tune", "--tune belongs to the SVM"),
        (f"{_TRAIN} --n-hidden 9", "Add --elm"),
        (f"{_TRAIN} --folds 4", "--folds belongs to the search"),
        (f"{_TRAIN} --keep 2", "--keep is 2"),
        (f"{_TRAIN} --polish", "exactly one of --keep"),
        (f"{_TRAIN} --memory-budget lots", "--memory-budget is 'lots'"),
        (f"{_TRAIN} --memory-budget 1kB", "Raise --memory-budget"),
        ("predict test.csv plain.jaxml", "not a jaxml model"),
        ("predict absent.jaxml test.csv", "absent.jaxml: No such file"),
        ("predict plain.jaxml test.csv --probabilities", "--tune"),
        ("predict plain.jaxml test.csv --top-k 1 --threshold 0", "--top-k replaces"),
        ("predict plain.jaxml absent.csv -o train.csv", "absent.csv"),
        ("evaluate plain.jaxml test.csv --report plain.jaxml", "would be overwritten"),
        ("stream train.csv --labels tags --resume", "-o"),
        ("stream train.csv --labels tags --forgetting 0.1", "--forgetting is 0.1"),
        ("stream train.csv --from plain.jaxml", "is not a stream state"),
        ("stream train.csv --resume -o elm.jaxml", "Use --from"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(line, message, command, here):
    before = {path: path.read_bytes() for path in here.iterdir()}
    result = command(f"{line} --quiet", 2)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert message in result.stderr
    assert {path: path.read_bytes() for path in here.iterdir()} == before


def test_warnings_name_flags_and_leave_names_alone(command, here, write_table):
    write_table("named.csv", 48, tags=("max_steps", "tol", "z"))
    said = command("train named.csv --labels tags -o m --max-steps 1 -q").stderr
    assert "Warning: Training stopped at --max-steps 1 for labels 'max_steps', 'tol', 'z'" in said
    assert "--tol 0.001. Raise --max-steps" in said


def test_devices_names_the_default_and_a_missing_gpu_is_one_error(command, here):
    found = json.loads(command("devices --json").stdout)
    assert found["default"] == json.loads(command("info plain.jaxml --json").stdout)["trained_on"]
    assert found["default"] in command("devices").stdout
    if all(device["platform"] == "cpu" for device in found["devices"]):
        assert "--device cpu" in command(f"{_TRAIN} --device gpu", 2).stderr


def test_info_describes_data_and_models(command, here):
    text = "x,y,a,b\n1,,1,0\n2,0,1,1\n3,5,0,0\n4,6,1,\n"
    facts = json.loads(command("info - --labels a,b --json", input=text).stdout)
    expected = {
        "rows": 4,
        "features": 2,
        "labels": 2,
        "cardinality": 1,
        "density": 4 / 7,
        "missing_values": 1,
    }
    expected |= {"rare_labels": ["b", "a"], "rows_without_labels": 1, "svm_matrix_memory_bytes": 64}
    assert {name: facts[name] for name in expected} == expected
    tuned = json.loads(command("info tuned.jaxml --json").stdout)
    assert (tuned["gamma"], tuned["C"]) == (0.3, tuned["search"][0]["C"])
    assert 'Leaves out the id column "id".' in command("info elm.jaxml").stdout


@pytest.mark.parametrize(
    ("words", "heavy"),
    [("train --help", {"jax", "numpy"}), ("info train.csv --labels tags", {"jax", "sklearn"})],
)
def test_light_commands_import_nothing_heavy(words, heavy, here, environment):
    line = [sys.executable, "-X", "importtime", "-m", "jaxml", *words.split()]
    listed = subprocess.run(line, env=environment, capture_output=True, text=True, check=True).stderr
    imported = {entry.rpartition("|")[2].strip() for entry in listed.splitlines()}
    assert "click" in imported
    assert not imported & heavy


def test_a_pattern_for_columns_is_not_expanded_into_file_names_on_windows(here, environment):
    (here / "labelled.csv").write_text("x,label1,label2\n1,0,1\n2,1,0\n")
    program = (
        "import os, types, click.core, jaxml.cli.main as entry\n"
        "click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})\n"
        "entry.main()"
    )
    line = [sys.executable, "-c", program, "info", "labelled.csv", "--labels", "label*", "--json"]
    assert json.loads(subprocess.run(line, env=environment, capture_output=True).stdout)["labels"] == 2
