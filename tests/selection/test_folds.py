import numpy as np
import pytest

from jaxml.data.labels import as_signs
from jaxml.selection import folds


def spread(cells, assigned):
    """For each column, how many more of its cells the fullest fold has than the emptiest."""
    return np.ptp([cells[assigned == fold].sum(axis=0) for fold in range(assigned.max() + 1)], axis=0)


@pytest.mark.parametrize("n_folds", [2, 3, 5])
def test_exclusive_classes_and_fold_sizes_are_even_to_one_row(n_folds):
    Y = np.repeat(np.eye(6), [1, 2, 3, 7, 20, 30], axis=0)
    assigned = folds.assign(as_signs(Y), n_folds)
    assert spread(Y, assigned).max() <= 1
    assert np.ptp(np.bincount(assigned, minlength=n_folds)) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_rare_negatives_and_rarely_known_labels_reach_every_fold(seed):
    Y = np.ones((90, 2))
    Y[:3, 0], Y[:, 1] = 0, np.nan
    Y[10:13, 1], Y[20:26, 1] = 1, 0
    assigned = folds.assign(as_signs(Y), 3, seed)
    assert not spread(np.hstack([Y == 0, Y == 1]), assigned).any()


def test_no_fold_is_empty_whatever_the_labels():
    rng = np.random.default_rng(0)
    for rows in range(2, 30):
        signs = rng.integers(-1, 2, size=(rows, 4)) * (rows % 5 > 0)
        assert sorted(folds.assign(signs, rows)) == list(range(rows))


def test_the_seed_decides_the_folds():
    signs = as_signs(np.random.default_rng(0).random((300, 12)) < 0.2)
    first, again, other = (folds.assign(signs, 3, seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert max(np.mean(other[first == 0] == fold) for fold in range(3)) < 0.6


@pytest.mark.parametrize("name", ["mediamill", "corel5k", "medical"])
def test_real_labels_are_shared_out_far_more_evenly_than_by_chance(real_data, name):
    Y = real_data(name).Y_train.astype(int)
    assigned = folds.assign(as_signs(Y), 3)
    shuffled = np.random.default_rng(0).permutation(assigned)
    assert spread(Y, assigned).mean() < spread(Y, shuffled).mean() / 2
    assert np.ptp(np.bincount(assigned)) < 0.02 * len(Y)
    assert (spread(Y, assigned) < Y.sum(axis=0))[Y.sum(axis=0) > 1].all()


@pytest.mark.parametrize("n_folds", [1, 5])
def test_an_impossible_number_of_folds_is_refused(n_folds):
    with pytest.raises(ValueError, match=f"4 rows cannot make {n_folds} folds"):
        folds.assign(np.ones((4, 2)), n_folds)
