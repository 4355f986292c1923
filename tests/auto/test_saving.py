import numpy as np
import pytest

import jaxml
from jaxml.auto.recipes import Recipe
from jaxml.auto.search import Search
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
