import numpy as np
import pytest
from scipy.special import expit

import jaxml
from jaxml.auto.learners import BoostedTrees, KernelRidge, LinearSVM, restored
from jaxml.auto.search import Search
from jaxml.storage import container

LEARNERS = [
    LinearSVM(analysers=("pairs", "characters"), block_weights=(("numbers", 2.0),), regularisation=1.0),
    KernelRidge(analysers=("pairs",), relevance=True),
    BoostedTrees(),
]


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    """A model with each kind of base model and of array."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Search, "explore", lambda search, analysers: search.repeat(LEARNERS))
        model = jaxml.fit(table, "tags", groups="user", metric="exact_match", keep_rows=True)
    jaxml.save(model, path := tmp_path_factory.mktemp("saved") / "model.jaxml")
    return model, path


def test_a_loaded_model_is_the_same_but_for_its_held_out_scores(saved, later, tmp_path):
    model, loaded = saved[0], jaxml.load(saved[1])
    for method in jaxml.predict, jaxml.predict_proba, jaxml.decision_function:
        np.testing.assert_array_equal(method(loaded, later), method(model, later), strict=True)
    np.testing.assert_equal(loaded.results, model.results)
    assert (loaded.estimate, loaded.metric, loaded.held_out) == (model.estimate, "exact_match", None)
    assert set(map(restored, loaded._hyperparameters)) == set(LEARNERS)
    jaxml.save(loaded, tmp_path / "again.jaxml")
    assert (tmp_path / "again.jaxml").read_bytes() == saved[1].read_bytes()


def refused(settings, arrays, path):
    path.write_bytes(container.packed(container.VERSION, settings, arrays))
    with pytest.raises(ValueError, match="damaged"):
        jaxml.load(path)


def test_every_array_is_checked_for_its_shape_and_its_values(saved, tmp_path):
    _, settings, arrays = container.unpacked(saved[1])
    for name, array in arrays.items():
        if not name.startswith("results.") and not name.endswith(".norms"):
            refused(settings, arrays | {name: array[None]}, tmp_path / "bad.jaxml")
            if array.dtype == bool or name.endswith((".categories", ".origins")):  # any value is valid
                continue
            wrong = np.full_like(array, np.nan if array.dtype.kind == "f" else np.iinfo(array.dtype).max)
            refused(settings, arrays | {name: wrong}, tmp_path / "bad.jaxml")


def changed_settings(node):
    """Yield the JSON with one value at a time replaced by one of the wrong type, at any depth."""
    entries = node.items() if isinstance(node, dict) else list(enumerate(node))[:8]
    for key, value in entries:
        if key == "hyperparameters":
            continue
        inner = changed_settings(value) if isinstance(value, dict | list) else ()
        for wrong in [{"x": 1}, -1.5, *inner]:
            yield node | {key: wrong} if isinstance(node, dict) else [*node[:key], wrong, *node[key + 1 :]]


def test_every_setting_is_checked(saved, tmp_path):
    _, settings, arrays = container.unpacked(saved[1])
    model, scorer = settings["model"], settings["model"]["scorer"]
    changed = list(changed_settings(settings))
    assert len(changed) > 200
    for scorers in [], scorer["scorers"][:1], scorer["scorers"][::-1]:
        changed.append(settings | {"model": model | {"scorer": scorer | {"scorers": scorers}}})
    for outputs in [], [999, 999], model["features"]["outputs"][::-1]:
        changed.append(settings | {"model": model | {"features": model["features"] | {"outputs": outputs}}})
    for one in changed:
        refused(one, arrays, tmp_path / "bad.jaxml")


def test_every_hyperparameter_is_checked_when_it_is_used():
    for data in [learner.to_data() for learner in LEARNERS]:
        for name in [*data, "other"]:
            with pytest.raises(ValueError, match="like is a damaged model"):
                restored(data | {name: -1})


def test_the_documented_formulas_give_the_stack(saved, later):
    model, stored = saved[0], container.unpacked(saved[1])[2]
    arrays = {name.removeprefix("scorer.stack."): array for name, array in stored.items()}
    inputs, odds = model._features.transform(model._table(later, None))[0], arrays["blend.odds"]
    c = np.array(model._scorer.base_scores(*inputs))
    c = c - arrays["blend.centres"][:, None]
    t, u = np.arcsinh(c / arrays["blend.spreads"][:, None]), np.clip(1 + odds / 8, 0, 1)

    def layer(name, inputs):
        return sum(w * x for w, x in zip(arrays[name], [*inputs, odds, 1], strict=True))

    z = layer("blend.weights", [x for m in range(len(c)) for x in (c[m], t[m] * u, t[m] * (1 - u))]).clip(
        -30, 30
    )
    p, others = expit(z.astype(float)), ~np.eye(model.n_labels, dtype=bool)
    h = (p[:, arrays["frequent"]] - arrays["means"]) @ arrays["links"]
    r, s = np.where(others, z[:, None], -12).max(axis=2), np.log(0.001 + p @ others)
    inputs = [
        z,
        np.logaddexp(0, z),
        r,
        np.logaddexp(0, r),
        s,
        p * s,
        10 * h,
        h / np.sqrt(p * (1 - p) + 0.003),
    ]
    np.testing.assert_allclose(layer("weights", inputs), jaxml.decision_function(model, later), atol=1e-3)
