import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxml.runtime.warning import muted, warn


def test_muting_holds_for_one_thread_and_category_and_leaves_the_filters_alone():
    filters = list(warnings.filters)
    with muted(FutureWarning):
        assert warnings.filters == filters
        warn("dropped", FutureWarning)
        warn(FutureWarning("dropped"))
        with pytest.warns(UserWarning, match="another category"):
            warn("another category")
        with pytest.warns(FutureWarning, match="another thread"), ThreadPoolExecutor(1) as pool:
            pool.submit(warn, "another thread", FutureWarning).result()
    with pytest.warns(FutureWarning, match="afterwards"):
        warn("afterwards", FutureWarning)
