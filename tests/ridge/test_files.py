import functools
from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import jaxml
from jaxml import ridge
from jaxml.storage import container


@pytest.fixture
def model(problem, fixed, Z):
    return ridge.train(sparse.csr_array(problem.X), problem.Y, **fixed, landmarks=Z, min_labels=2)


def test_a_loaded_model_answers_the_same_with_or_without_its_state(problem, model, tmp_path):
    jaxml.save(model, tmp_path / "whole")
    jaxml.save(ridge.for_serving(model), tmp_path / "lean")
    whole, lean = jaxml.load(tmp_path / "whole"), jaxml.load(tmp_path / "lean")
    for loaded in whole, lean:
        assert (repr(loaded), loaded.held_out, loaded.min_labels) == (repr(model), None, 2)
        for function in jaxml.decision_function, jaxml.predict, jaxml.predict_proba:
            assert_array_equal(function(loaded, problem.X_new), function(model, problem.X_new), strict=True)
    assert (tmp_path / "lean").stat().st_size < 0.6 * (tmp_path / "whole").stat().st_size
    assert ridge.update(whole, problem.X[:5], problem.Y[:5]).min_labels == 2
    with pytest.raises(ValueError, match="only for serving"):
        ridge.update(lean, problem.X, problem.Y)


def test_every_array_of_the_state_is_checked(model, tmp_path):
    path = tmp_path / "m.jaxml"
    jaxml.save(model, path)
    version, settings, arrays = container.unpacked(path)
    names = [name for name in arrays if name.startswith("update.")]
    assert len(names) >= 12
    for name in names:
        array = arrays[name]
        changes = [{name: np.append(array, array.ravel()[:1]) if array.size else array[None]}]
        if name.endswith(("indices", "indptr", "pattern", "position")) and array.size:
            changes.append({name: array + 1000})
        for changed in [arrays | change for change in changes] + [
            {n: a for n, a in arrays.items() if n != name}
        ]:
            path.write_bytes(container.packed(version, settings, changed))
            with pytest.raises(ValueError, match="is damaged"):
                jaxml.load(path)


def test_only_the_held_out_scores_are_lost_in_a_file(model, tmp_path):
    jaxml.save(model, tmp_path / "m.jaxml")
    loaded, expected = jaxml.load(tmp_path / "m.jaxml"), replace(model, _held_out=None, _held_out_rows=None)
    jax.tree.map(functools.partial(assert_array_equal, strict=True), loaded, expected)
