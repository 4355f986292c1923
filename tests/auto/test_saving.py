import dataclasses

import numpy as np
import pytest
from scipy.special import expit

import jaxml
from jaxml.auto.features import parts_of
from jaxml.auto.recipes import Recipe
from jaxml.auto.search import Search
from jaxml.runtime.backend import Backend
from jaxml.storage import container


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    """A model with each kind of member and of array."""
    recipes = [
        Recipe("linear", ("pairs", "characters"), weights=(("numbers", 2.0),), penalty=1.0),
        Recipe(sources=("pairs",), learnt=True),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Search, "explore", lambda search, sources: search.repeat(recipes))
        model = jaxml.fit(table, "tags", groups="user", metric="exact_match")
    jaxml.save(model, path := tmp_path_factory.mktemp("saved") / "model.jaxml")
    return model, path


def test_a_loaded_model_is_the_same_but_for_its_held_out_scores(saved, later, tmp_path):
    model, loaded = saved[0], jaxml.load(saved[1])
    for method in jaxml.predict, jaxml.predict_proba, jaxml.decision_function:
        np.testing.assert_array_equal(method(loaded, later), method(model, later), strict=True)
    np.testing.assert_equal(loaded.results, model.results)
    assert (loaded.estimate, loaded.metric, loaded.held_out) == (model.estimate, "exact_match", None)
    assert [member.recipe for member in loaded._members] == [member.recipe for member in model._members]
    jaxml.save(loaded, tmp_path / "again.jaxml")
    assert (tmp_path / "again.jaxml").read_bytes() == saved[1].read_bytes()


def refused(settings, arrays, path):
    path.write_bytes(container.packed(settings, arrays))
    with pytest.raises(ValueError, match="damaged"):
        jaxml.load(path)


def test_every_array_is_checked_for_its_shape_and_its_values(saved, tmp_path):
    settings, arrays = container.unpacked(saved[1])
    for name, array in arrays.items():
        if not name.startswith(("preparation.", "results.")) and not name.endswith(".norms"):
            refused(settings, arrays | {name: array[None]}, tmp_path / "bad.jaxml")
            wrong = np.full_like(array, np.nan if array.dtype.kind == "f" else np.iinfo(array.dtype).max)
            refused(settings, arrays | {name: wrong}, tmp_path / "bad.jaxml")


def test_every_setting_of_a_member_is_checked(saved, tmp_path):
    settings, arrays = container.unpacked(saved[1])
    first, second = settings["members"]
    changes = [{name: "x"} for name in second] + [{"parts": [9]}, {"parts": []}, {"kernel": "precomputed"}]
    changes += [{"recipe": second["recipe"] | {name: -1}} for name in [*second["recipe"], "other"]]
    for members in [[], [first], *([first, second | change] for change in changes)]:
        refused(settings | {"members": members}, arrays, tmp_path / "bad.jaxml")


def test_the_documented_formulas_give_the_second_stage(saved, later):
    model, (_, arrays) = saved[0], container.unpacked(saved[1])
    parts, odds = parts_of(model._preparation, later), arrays["blend.odds"]
    c = np.array([member.scores(parts, Backend.of()) for member in model._members])
    c = c - arrays["blend.centres"][:, None]
    t, u = np.arcsinh(c / arrays["blend.spreads"][:, None]), np.clip(1 + odds / 8, 0, 1)

    def layer(name, inputs):
        return sum(w * x for w, x in zip(arrays[f"{name}.weights"], [*inputs, odds, 1], strict=True))

    z = layer("blend", [x for m in range(len(c)) for x in (c[m], t[m] * u, t[m] * (1 - u))]).clip(-30, 30)
    p, others = expit(z.astype(float)), ~np.eye(model.n_labels, dtype=bool)
    h = (p[:, arrays["context.informants"]] - arrays["context.means"]) @ arrays["context.links"]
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
    np.testing.assert_allclose(layer("context", inputs), jaxml.decision_function(model, later), atol=1e-3)


def test_no_field_is_added_without_being_saved(saved):
    model = saved[0]
    parts = model, model._members[0], model._members[0].view, model._members[0].recipe, model._rule
    assert [" ".join(field.name for field in dataclasses.fields(part)) for part in parts] == [
        "_members _stack _rule _estimate _results _tried _schema _metric _hierarchy _curve _target "
        "_held_out _equal",
        "recipe view scorer",
        "keys is_sparse unit_rows quantiles columns scales",
        "learner sources evened weights learnt kernel width penalty landmarks passes",
        "metric thresholds sets bonuses",
    ]
