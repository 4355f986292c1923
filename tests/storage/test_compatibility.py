"""Files from earlier releases. If one of these fails, mend the code: never the fixture."""

import dataclasses
import hashlib
import json
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

import jaxml
from jaxml import datasets, elm, kernels, svm
from jaxml.elm import monitor
from jaxml.storage import container, files, kernel

HERE = Path(__file__).parent
MAKER = runpy.run_path(str(HERE / "make_fixtures.py"))
FIXTURES = sorted(HERE.glob("fixtures/*/*.jaxml"))
every_fixture = pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
# What the format holds. A new field has to be written and restored, under a new version, before it is listed.
SAVED_FIELDS = {
    "Model": "_expansion _thresholds _schema _min_labels _calibration _metric _curve _target "
    "_C _report _results",
    "Expansion": "kernel frame vectors norms support coef bias labels origins",
    "Frame": "centre columns dtype n_features",
    "Report": "_columns _device",
    "ModelColumns": "n_features feature_names label_names preparation",
    "Preparation": "_layout _scale _sparse _vocabularies _arrays _terms _embedder",
    "Schema": "n_features columns named non_numeric id_columns header label_columns label_names "
    "has_tag_column tag_separator decimal index_base missing",
    "State": "_layer _ridge _learnt _settings _schema _n_labels _dtype _skips_unknown",
    "Layer": "weights bias centre norm_weights activation output_scale intercept",
    "Learnt": "fit threshold histogram totals recent rows_seen skipped_blocks ridge_floor",
    "Fit": "root coef carry gains shrinks errors waiting",
    "Settings": "forgetting restore_every rule min_labels",
}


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


def test_no_field_is_added_without_being_saved(saved):
    def classes_in(value):
        if dataclasses.is_dataclass(value) and not isinstance(value, kernel.Kernel):
            names = [field.name for field in dataclasses.fields(value)]
            yield type(value).__name__, " ".join(names)
            for name in names:
                yield from classes_in(getattr(value, name))

    models = map(jaxml.load, map(saved, ["svm_prepared", "elm_stream"]))
    assert dict(pair for model in models for pair in classes_in(model)) == SAVED_FIELDS


def test_every_kernel_and_each_of_its_parameters_is_saved():
    public = {getattr(kernels, name) for name in kernels.__all__ if name[0].isupper()}
    taken = {kind: {field.name for field in dataclasses.fields(kind)} - {"function"} for kind in public}
    assert {kind: set(kernel.parameters(kind)) for kind in kernel.NAMED.values()} == taken


def test_the_running_totals_keep_the_order_that_files_have():
    counts = "weight cells true_positives false_positives false_negatives"
    means = "example_accuracy example_precision example_recall example_f1 exact_match"
    assert " ".join(monitor.TOTALS) == f"rows {counts} {means}"


def test_the_documented_layout_is_enough_to_check_and_score_a_file(saved):
    arrays = safetensors.numpy.load_file(saved("svm_dense"))
    stored, digest = arrays.pop("sha256").tobytes(), hashlib.sha256(b"1\n")
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {','.join(map(str, array.shape))}\n".encode() + array.tobytes())
    assert digest.digest() == stored
    with np.load(saved("svm_dense").with_suffix(".npz")) as expected:
        distances = np.square((expected["X"] - arrays["centre"])[:, None] - arrays["vectors"]).sum(axis=2)
        K = np.exp(-json.loads(arrays["settings"].tobytes())["gamma"] * distances)
        np.testing.assert_allclose(K @ arrays["coef"] + arrays["bias"], expected["scores"], atol=1e-5)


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
