"""What holds for the model of every learner."""

import pickle
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import jaxml
from jaxml import elm, review
from jaxml.model.auto import AutoModel
from jaxml.model.hierarchy import Hierarchy

NAMES = ("b", "a", "d", "c")
# The size of the difference between two float32 sums of the same terms, after stacking has magnified it.
ROUNDING = 2e-4


def ranks(scores):
    return np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)


def test_it_describes_itself_and_gives_a_score_for_each_row_and_label(case):
    assert (case.model.n_labels, case.model.label_names) == (4, NAMES)
    assert (type(case.scores), case.scores.shape, case.scores.dtype) == (np.ndarray, (40, 4), np.float32)
    assert case.scores.std(axis=0).min() > 0.05


def test_a_row_has_the_same_scores_alone_in_a_batch_and_in_any_block(case, monkeypatch):
    alone = np.vstack([jaxml.decision_function(case.model, case.X[i : i + 1]) for i in range(5)])
    assert_allclose(alone, case.scores[:5], atol=ROUNDING)
    labels, (best, _) = jaxml.predict(case.model, case.X), jaxml.top_labels(case.model, case.X, k=2)
    monkeypatch.setattr("jaxml.model.running._BLOCK_SHARE", 1e-4)
    calls, scores = [], type(case.model._model._scorer).scores
    monkeypatch.setattr(
        type(case.model._model._scorer), "scores", lambda *a, **k: calls.append(1) or scores(*a, **k)
    )
    placement = {"memory_budget": "32MiB", "devices": "cpu"}
    assert_allclose(jaxml.decision_function(case.model, case.X, **placement), case.scores, atol=ROUNDING)
    assert len(calls) > 1
    assert_array_equal(jaxml.predict(case.model, case.X, sparse_output=True, **placement).toarray(), labels)
    assert_array_equal(jaxml.top_labels(case.model, case.X, k=2, **placement)[0], best)


def test_no_rows_give_empty_results(case):
    none = case.X[:0]
    assert jaxml.decision_function(case.model, none).shape == jaxml.predict(case.model, none).shape == (0, 4)
    assert jaxml.predict(case.model, none, sparse_output=True).shape == (0, 4)
    assert [part.shape for part in jaxml.top_labels(case.model, none, k=2)] == [(0, 2), (0, 2)]
    assert jaxml.predict_tags(case.model, none) == []


def test_every_option_of_predict_works(case):
    model, X, scores = case
    of_fit = isinstance(model, AutoModel)
    values = jaxml.predict_proba(model, X) if of_fit else scores
    middles = np.median(values, axis=0)
    own = scores >= (model.threshold if isinstance(model, elm.State) else model.thresholds)
    for options, expected in [
        ({"min_labels": 0}, own),
        ({"min_labels": 4}, np.ones_like(own)),
        ({"top_k": 2}, ranks(scores) < 2),
        ({"threshold": 0.3, "min_labels": 0}, values >= 0.3),
        ({"threshold": middles, "min_labels": 0}, values >= middles),
        ({"threshold": pd.Series(middles, NAMES).sort_index(), "min_labels": 0}, values >= middles),
        ({"threshold": 1 if of_fit else 1e6, "min_labels": 1}, ranks(scores) < 1),
        ({"top_k": 1, "devices": jax.devices("cpu")[:1], "memory_budget": "1GiB"}, ranks(scores) < 1),
    ]:
        assert_array_equal(jaxml.predict(model, X, **options), expected.astype(np.int32), strict=True)
        matrix = jaxml.predict(model, X, sparse_output=True, **options)
        assert (type(matrix), matrix.dtype, matrix.nnz) == (sparse.csr_array, np.int32, expected.sum())
        assert_array_equal(matrix.toarray(), expected)
        assert jaxml.predict_tags(model, X, **options) == [np.array(NAMES)[row].tolist() for row in expected]


def test_a_threshold_can_be_traced_and_a_child_still_implies_its_parent(case):
    model = case.model._model
    model = replace(model, _rule=replace(model._rule, hierarchy=Hierarchy(((0, 1),))))
    traced = jax.vmap(lambda threshold: jaxml.predict(model, case.X, threshold=threshold))(
        np.float32([0, 0.4])
    )
    assert_array_equal(traced, [jaxml.predict(model, case.X, threshold=threshold) for threshold in (0, 0.4)])
    assert (traced[..., 1] >= traced[..., 0]).all()


def test_a_budget_holds_for_one_row_too(cases):
    with pytest.raises(ValueError, match="Raise memory_budget"):
        jaxml.predict(cases["svm-matrix"].model, cases["svm-matrix"].X[:1], memory_budget="1KB")


def test_top_labels_are_the_best_scores_in_order(case):
    for k in 1, 3, 9:
        labels, scores = jaxml.top_labels(case.model, case.X, k=k)
        best = np.argsort(-case.scores, axis=1, kind="stable")[:, :k]
        assert_array_equal(labels, best.astype(np.int32), strict=True)
        assert_array_equal(scores, np.take_along_axis(case.scores, best, axis=1), strict=True)


def test_probabilities_and_targets_follow_from_the_calibration(case):
    if isinstance(case.model, elm.State | jaxml.linear.Model):
        with pytest.raises(ValueError, match="no probabilities"):
            jaxml.predict_proba(case.model, case.X)
        return
    slope, intercept = case.model.calibration
    probabilities = jaxml.predict_proba(case.model, case.X, memory_budget="1GiB", devices="cpu")
    assert_allclose(probabilities, expit(slope * case.scores + intercept), atol=1e-5)
    strict = jaxml.with_target(case.model, recall=0.5)
    assert_array_equal(jaxml.predict(strict, case.X), probabilities >= strict.target.probability)


@pytest.mark.parametrize(
    ("function", "options", "option"),
    [
        (jaxml.predict, {"top_k": 0}, "top_k"),
        (jaxml.predict, {"top_k": 1, "threshold": 0.0}, "top_k"),
        (jaxml.predict, {"threshold": [0.0, 1.0]}, "threshold"),
        (jaxml.predict, {"min_labels": -1}, "min_labels"),
        (jaxml.top_labels, {"k": 0}, "k"),
        (jaxml.decision_function, {"memory_budget": "plenty"}, "memory_budget"),
    ],
)
def test_a_bad_option_is_named_in_the_errors_fields(case, function, options, option):
    for X in case.X, case.X[:1]:
        with pytest.raises(jaxml.InputError) as error:
            function(case.model, X, **options)
        assert error.value.option == option


def test_an_error_counts_rows_from_the_start_of_the_input(cases, monkeypatch):
    monkeypatch.setattr("jaxml.model.running._BLOCK_SHARE", 1e-4)
    for name in [name for name in cases if name.endswith("matrix")]:
        X = cases[name].X.copy()
        X[33, 2] = np.inf
        with pytest.raises(jaxml.InputError, match=r"X\[33, 2\] is inf") as error:
            jaxml.predict(cases[name].model, X, memory_budget="32MiB")
        assert (error.value.row, error.value.column) == (33, 2)


def test_it_survives_a_file_and_a_pickle(case, tmp_path):
    jaxml.save(case.model, tmp_path / "model.jaxml")
    for again in jaxml.load(tmp_path / "model.jaxml"), pickle.loads(pickle.dumps(case.model)):
        assert (type(again), repr(again)) == (type(case.model), repr(case.model))
        assert jax.tree.structure(again).num_leaves <= jax.tree.structure(case.model).num_leaves
        assert_array_equal(jaxml.decision_function(again, case.X), case.scores, strict=True)
        assert jaxml.predict_tags(again, case.X) == jaxml.predict_tags(case.model, case.X)


def test_it_can_be_explained(case):
    explanation = review.explain(case.model, case.X[1], "a")
    assert explanation.score == pytest.approx(case.scores[1, 1], abs=ROUNDING)
    effects = dict(explanation.features.itertuples(index=False))
    if isinstance(case.X, list):
        name, without = f"colour={case.X[1]['colour']}", case.X[1] | {"colour": None}
        assert effects[name] == pytest.approx(
            explanation.score - jaxml.decision_function(case.model, without)[0, 1], abs=ROUNDING
        )
    else:
        assert max(effects, key=lambda name: abs(effects[name])) == "1"


# A module that is None in `sys.modules` cannot be imported.
_WITHOUT_JAX = """
import pickle, sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "sklearn", "pandas", "pyarrow", "matplotlib", "tqdm"]))
import jaxml
folder, found = sys.argv[1], {}
for name, X in pickle.load(open(f"{folder}/rows.pickle", "rb")).items():
    model = jaxml.load(f"{folder}/{name}.jaxml", devices=None if "elm" in name else "cpu")
    found[name] = jaxml.decision_function(model, X), jaxml.predict_tags(model, X), jaxml.top_labels(model, X)
    jaxml.save(model, f"{folder}/{name}.again")
try:
    jaxml.predict(model, X, devices="gpu")
except ValueError as error:
    found["gpu"] = str(error)
pickle.dump(found, open(f"{folder}/found.pickle", "wb"))
"""


def test_the_answers_are_the_same_in_a_process_that_cannot_import_jax(cases, tmp_path):
    for name, case in cases.items():
        jaxml.save(case.model, tmp_path / f"{name}.jaxml")
    (tmp_path / "rows.pickle").write_bytes(pickle.dumps({name: case.X for name, case in cases.items()}))
    subprocess.run([sys.executable, "-W", "error", "-c", _WITHOUT_JAX, tmp_path], check=True)
    found = pickle.loads((tmp_path / "found.pickle").read_bytes())
    assert "needs JAX" in found.pop("gpu")
    assert found.keys() == cases.keys()
    for name, (scores, tags, (best, _)) in found.items():
        assert_allclose(scores, cases[name].scores, atol=ROUNDING, strict=True)
        assert tags == jaxml.predict_tags(cases[name].model, cases[name].X)
        assert_array_equal(best, np.argsort(-scores, axis=1, kind="stable"))
        assert (tmp_path / f"{name}.again").read_bytes() == (tmp_path / f"{name}.jaxml").read_bytes()


_JAX_LATER = """
import sys, numpy as np, jaxml
models, X = [jaxml.load(path) for path in sys.argv[1:]], np.eye(4, dtype="float32")
best = [jaxml.top_labels(model, X, k=2) for model in models]
assert "jax" not in sys.modules
import jax
for model, (labels, scores) in zip(models, best):
    traced = jax.jit(lambda model, X: jaxml.top_labels(model, X, k=2))(model, X)
    np.testing.assert_array_equal(traced[0], labels)
    np.testing.assert_allclose(traced[1], scores, atol=1e-4)
print(len(best))
"""


def test_a_few_rows_do_not_import_jax_and_a_later_import_can_trace_the_model(cases, tmp_path):
    paths = [tmp_path / name for name in ("svm-matrix", "ridge-matrix", "elm-matrix")]
    for path in paths:
        jaxml.save(cases[path.name].model, path)
    assert subprocess.check_output([sys.executable, "-c", _JAX_LATER, *paths], text=True).strip() == "3"


def test_printing_gives_a_short_summary_of_the_labels_the_columns_and_the_size(case):
    lines = str(case.model).splitlines()
    assert len(lines) < 16
    assert lines[1].split()[:2] in (["labels", f"{case.model.n_labels}{mark}"] for mark in ("", ":"))
    assert "column" in lines[2]
    assert lines[-1].split()[0] == "size"
