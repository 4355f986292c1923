import pickle
import subprocess
import sys

import numpy as np
import pytest

import jaxml
from jaxml import elm

pytest.importorskip("river")


def test_river_evaluates_it_in_a_pipeline_and_it_beats_predicting_nothing():
    from river import datasets, evaluate, metrics, preprocessing

    model = preprocessing.StandardScaler() | jaxml.RiverELMClassifier(n_hidden=100, threshold="hamming")
    rows = list(datasets.Yeast().take(400))
    accuracy = evaluate.progressive_val_score(
        rows, model, metrics.multioutput.MicroAverage(metrics.Accuracy())
    )
    assert accuracy.get() > 1.05 * np.mean([not value for _, y in rows for value in y.values()])


def test_late_features_and_labels_equal_batch_ridge_with_zeros_before():
    X = np.random.default_rng(0).normal(size=(30, 3))
    X[:10, 2] = 0
    Y = X[:, ::2] > 0
    model = jaxml.RiverELMClassifier(n_hidden=24)
    assert model.predict_one({"a": 1}) == model.predict_proba_one({"a": 1}) == {}
    for x, y in zip(X, Y, strict=True):
        tags = {tag: True for tag, given in zip("pq", y, strict=True) if given}
        model.learn_one({name: value for name, value in zip("abc", x, strict=True) if value}, tags)
    model.learn_one({"a": 5}, {"p": None})
    model = pickle.loads(pickle.dumps(model))

    H = elm.hidden(model.state, np.pad(X, ((0, 0), (0, model.state.n_features - 3)))).astype(float)
    expected = H[-1] @ np.linalg.solve(H.T @ H + 0.5 * np.eye(24), H.T @ (2.0 * Y - 1))
    x = dict(zip("cba", X[-1, ::-1], strict=True)) | {"never seen": 9}
    chances = model.predict_proba_one(x)
    np.testing.assert_allclose(
        [chances[tag][True] for tag in "pq"], np.clip((expected + 1) / 2, 0, 1), atol=1e-5
    )
    assert model.predict_one(x) == dict(zip("pq", expected >= model.state.threshold, strict=True))
    assert model.clone().state is None


def test_a_wide_vocabulary_is_learnt():
    model = jaxml.RiverELMClassifier(n_hidden=24, input_scale=1, threshold=0.0)
    model.learn_one(dict.fromkeys(range(3000), 0.01), {"tag": False})
    for _ in range(5):
        model.learn_one({2999: 1}, {"tag": True})
        model.learn_one({7: 1}, {"tag": False})
    assert [model.predict_one({word: 1})["tag"] for word in (2999, 7)] == [True, False]


def test_a_refused_row_changes_nothing():
    model = jaxml.RiverELMClassifier(n_hidden=24)
    model.learn_one({"a": 1, "b": 2}, {"p": True})
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"feature 'c' is 'red'.*Encode it as numbers"):
        model.learn_one({"c": "red"}, {"q": True})
    assert pickle.dumps(model) == before


def test_a_feature_of_none_is_absent():
    with_none, without = jaxml.RiverELMClassifier(n_hidden=24), jaxml.RiverELMClassifier(n_hidden=24)
    with_none.learn_one({"a": 1, "b": 2, "c": None}, {"p": True})
    without.learn_one({"a": 1, "b": 2}, {"p": True})
    assert with_none.predict_proba_one({"a": 1, "b": None}) == without.predict_proba_one({"a": 1})


def test_without_river_the_name_imports_and_its_use_says_what_to_install():
    script = "import sys; sys.modules['river'] = None; from jaxml import RiverELMClassifier as C; C()"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: RiverELMClassifier needs river" in result.stderr.splitlines()[-1]
