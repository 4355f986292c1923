import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.model_selection import KFold, cross_val_score, cross_validate

from jaxml import IterativeStratifiedKFold, LinearClassifier

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6))
Y = X > [0, 0.5, 1, 1.5, 1.8, 2]


def held_out(y, *groups, **options):
    return [test.tolist() for _, test in IterativeStratifiedKFold(**options).split(X, y, *groups)]


def test_the_folds_partition_the_rows_and_share_each_label_better_than_chance():
    for train, test in IterativeStratifiedKFold().split(X, Y):
        assert sorted([*train, *test]) == list(range(300))
    assert sorted(np.concatenate(held_out(Y))) == list(range(300))
    ours = np.ptp([Y[test].sum(axis=0) for test in held_out(Y)], axis=0)
    plain = np.ptp([Y[test].sum(axis=0) for _, test in KFold(shuffle=True, random_state=0).split(X)], axis=0)
    assert ours.max() <= 2 < plain.max()


def test_every_form_of_the_labels_gives_the_same_folds_and_the_seed_gives_others():
    tags = [[f"tag{j}" for j in np.flatnonzero(row)] for row in Y]
    for y in sparse.csr_array(Y), pd.DataFrame(Y), 2 * Y - 1, tags:
        assert held_out(y) == held_out(Y)
    assert held_out(Y, random_state=1) != held_out(Y)


def test_a_vector_of_classes_is_stratified():
    classes = np.repeat(["a", "b", "c"], [200, 90, 10])
    assert {tuple(np.unique(classes[test], return_counts=True)[1]) for test in held_out(classes)} == {
        (40, 18, 2)
    }


def test_a_group_stays_in_one_fold():
    groups = np.arange(300) % 37
    assert sum(len(set(groups[test])) for test in held_out(Y, groups)) == 37


def test_it_serves_scikit_learns_cross_validation():
    scores = cross_val_score(LinearClassifier(), X / 3, Y, cv=IterativeStratifiedKFold(3), scoring="f1_micro")
    assert scores.shape == (3,)
    assert scores.min() > 0.85


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (None, {}, "Pass y"),
        (Y[:9], {}, "rows"),
        (Y, {"n_splits": 1}, "n_splits"),
        (X[:, 0], {}, "continuous"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        held_out(y, **options)


def test_groups_are_routed_to_it():
    groups = np.arange(300) % 37
    with sklearn.config_context(enable_metadata_routing=True):
        folds = IterativeStratifiedKFold(3)
        found = cross_validate(
            LinearClassifier(), X / 3, Y, cv=folds, params={"groups": groups}, return_indices=True
        )
    assert [test.tolist() for test in found["indices"]["test"]] == held_out(Y, groups, n_splits=3)
