"""Files from earlier releases. If one of these fails, mend the code: never the fixture."""

import dataclasses
import hashlib
import json
import runpy
import shutil
from pathlib import Path

import jax
import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
from click.testing import CliRunner
from pyarrow import parquet

import jaxml
from jaxml import datasets, elm, kernels, svm
from jaxml.cli.commands import jaxml as command
from jaxml.storage import container, files, kernel, objects
from jaxml.streams import monitor

HERE = Path(__file__).parent
MAKER = runpy.run_path(str(HERE / "make_fixtures.py"))
FIXTURES = sorted(HERE.glob("fixtures/*/*.jaxml"))
every_fixture = pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
RELEASES = sorted(HERE.glob("fixtures/release-*"))
every_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda path: path.name)


def function_of(path):
    return MAKER["cauchy"] if "custom" in path.stem else None


def test_every_version_of_the_format_has_fixtures():
    assert {path.parent.name for path in FIXTURES} >= {f"format-{n + 1}" for n in range(container.VERSION)}


@every_fixture
def test_a_saved_file_gives_the_outputs_it_gave_when_it_was_made(path):
    model = jaxml.load(path, kernel=function_of(path))
    with np.load(path.with_suffix(".npz")) as stored:
        expected = dict(stored)
    X = expected.pop("X") if "X" in expected else datasets.read(MAKER["source_of"](path), like=model).X
    found, tolerance = MAKER["outputs"](model, X), 1e-10 if "float64" in path.stem else 2e-5
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, strict=True)


@every_fixture
def test_saving_a_loaded_model_loses_nothing(path, tmp_path):
    model, bookmark = files.read(path, kernel=function_of(path))
    files.write(model, tmp_path / "again", bookmark)
    again, its_bookmark = files.read(tmp_path / "again", kernel=function_of(path))
    assert its_bookmark == bookmark
    assert_same_tree(again, model)


def assert_same_tree(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(np.asarray(one), np.asarray(other), strict=True)


@pytest.mark.parametrize("name", ["svm_tuned", "svm_sparse", "elm_dense"])
def test_a_new_model_comes_back_leaf_for_leaf(name, tmp_path):
    model = next(make for each, make, _ in MAKER["library_models"]() if each == name)()
    jaxml.save(model, tmp_path / "model")
    assert_same_tree(jaxml.load(tmp_path / "model"), model)


def test_every_field_is_saved_but_for_the_held_out_scores():
    fields = [(name, field) for name, kind in objects.TYPES.items() for field in dataclasses.fields(kind)]
    assert {(name, field.name) for name, field in fields if "unsaved" in field.metadata} == {
        ("ridge", "_held_out"),
        ("ridge", "_held_out_rows"),
        ("fit", "_held_out"),
        ("fit", "_duplicates"),
    }


@every_release
def test_a_stream_that_a_release_stopped_is_resumed_as_that_release_resumed_it(folder, tmp_path):
    state, table = shutil.copy(folder / "elm_halfway.jaxml", tmp_path), str(folder / "table.csv")
    assert jaxml.load(state).rows_seen == 32
    result = CliRunner().invoke(command, ["stream", table, "--labels", "tags", "-o", state, "--resume"])
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 1 + 16)
    resumed = jaxml.load(state)
    assert resumed.rows_seen == 48
    scores = jaxml.decision_function(resumed, datasets.read(table, like=resumed))
    np.testing.assert_allclose(scores, np.load(folder / "elm_halfway_resumed.npy"), atol=1e-4)


@every_release
def test_a_releases_preparation_gives_the_features_it_gave(folder):
    with np.load(folder / "preparation.npz") as stored:
        arrays = {name.removeprefix("arrays."): stored[name] for name in stored if name.startswith("arrays.")}
        preparation = datasets.Preparation.from_data(json.loads(stored["settings"].item()), arrays)
        found = preparation.transform(datasets.read(folder / "table.csv", like=preparation))
        np.testing.assert_allclose(found.toarray(), stored["transformed"], atol=1e-12)


@every_release
def test_an_earlier_model_still_takes_a_duration_as_a_count_of_its_unit(folder, tmp_path):
    model = jaxml.load(folder / "svm_prepared.jaxml")
    rows = {"colour": ["red", "blue"], "note": ["a cat sat", "a dog sat"]}
    expected = jaxml.decision_function(model, rows | {"size": [-1, 2]})
    parquet.write_table(
        table := pa.table(rows | {"size": pa.array([-1, 2], pa.duration("ms"))}), tmp_path / "t"
    )
    for X in table, *(datasets.read(source, like=model, labels=False) for source in (table, tmp_path / "t")):
        np.testing.assert_array_equal(jaxml.decision_function(model, X), expected)
    with pytest.raises(ValueError, match='durations in "size"'):
        jaxml.predict(model, table.to_pandas())


def test_a_model_of_format_2_lends_each_of_its_learners_to_a_new_fit():
    folder = HERE / "fixtures" / "release-ec2d5e5"
    earlier = jaxml.load(path := folder / "fit_every_learner.jaxml")
    with pytest.warns(UserWarning, match=r"left out|the same|perfectly|target") as said:
        model = jaxml.fit(MAKER["source_of"](path), "tags", like=earlier, keep_rows=True)
    assert any("kernel SVM is left out" in str(one.message) for one in said)
    assert {one["learner"] for one in model._hyperparameters} == {"linear_svm", "kernel_ridge"}
    assert all(
        one in model._hyperparameters for one in earlier._hyperparameters if "svm" not in one["learner"]
    )
    assert len(model._hyperparameters) == len(earlier._hyperparameters) - 1


def test_every_kernel_and_each_of_its_parameters_is_saved():
    public = {getattr(kernels, name) for name in kernels.__all__ if name[0].isupper()}
    taken = {kind: {field.name for field in dataclasses.fields(kind)} - {"function"} for kind in public}
    assert {kind: set(kernel.parameters(kind)) for kind in kernel.NAMED.values()} == taken


def test_the_running_totals_keep_the_order_that_files_have():
    counts = "weight cells true_positives false_positives false_negatives"
    means = "example_accuracy example_precision example_recall example_f1 exact_match"
    assert " ".join(monitor.TOTALS) == f"rows {counts} {means}"


def test_the_documented_layout_is_enough_to_check_and_score_a_file(saved):
    arrays = safetensors.numpy.load_file(path := saved("svm_dense", container.VERSION))
    stored, digest = arrays.pop("sha256").tobytes(), hashlib.sha256(b"3\n")
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {','.join(map(str, array.shape))}\n".encode() + array.tobytes())
    assert digest.digest() == stored
    gamma = json.loads(arrays["settings"].tobytes())["model"]["scorer"]["kernel"]["gamma"]
    with np.load(path.with_suffix(".npz")) as expected:
        centred = expected["X"] - arrays["scorer.centring.centre"]
        K = np.exp(-gamma * np.square(centred[:, None] - arrays["scorer.vectors"]).sum(axis=2))
        np.testing.assert_allclose(
            K @ arrays["scorer.coef"] + arrays["scorer.bias"], expected["scores"], atol=1e-5
        )


def test_settings_and_reports_survive(saved):
    tuned, constant, state = map(jaxml.load, map(saved, ["svm_tuned", "svm_constant", "elm_float64"]))
    assert (tuned.metric, sorted(set(tuned.results["C"])), tuned.kernel) == (
        "micro_f1",
        [1, 10],
        kernels.RBF(0.25),
    )
    assert constant.report.status.tolist() == ["converged", "constant", "constant"]
    assert svm.predict(constant, np.zeros((1, 4)))[0, 1:].tolist() == [0, 1]
    assert (state.rows_seen, state.threshold, elm.running_metrics(state, recent=True)["rows"]) == (48, 0.1, 8)
