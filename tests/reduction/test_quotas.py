import numpy as np

from jaxml.reduction import quotas


def test_a_class_that_fits_in_half_is_whole_and_the_other_gets_the_rest():
    sizes = np.array([[990, 10], [50, 950], [949, 51], [500, 500], [1000, 0], [30, 20]])
    shares = quotas.of_classes(sizes, np.full(6, 100))
    assert shares.tolist() == [[90, 10], [50, 50], [50, 50], [50, 50], [100, 0], [30, 20]]


def test_blocks_use_up_the_allowance_and_none_with_rows_is_left_out():
    rng = np.random.default_rng(0)
    for _ in range(300):
        counts = rng.integers(40, size=12) * (rng.random(12) < 0.7)
        allowance = int(rng.integers(1, 300))
        quota = quotas.of_blocks(counts, allowance)
        assert quota.sum() == np.clip(allowance, np.count_nonzero(counts), counts.sum())
        assert (np.minimum(counts, 1) <= quota).all()
        assert (quota <= counts).all()
