"""Frames as input to every learner."""

import numpy as np
import pandas as pd
import pytest

from jaxml import elm, ridge, svm
from jaxml.data.checks import as_table

X = pd.DataFrame({"a": [3.0, 1, 2, 0], "b": [0.0, 1, 0, 1]})
Y = pd.DataFrame({"y": [1, 0, 1, 0]})


@pytest.mark.parametrize(
    "train",
    [
        svm.train,
        ridge.train,
        lambda X, Y: elm.train(X, Y, n_hidden=8),
        lambda X, Y: elm.update(elm.train(np.array(X), np.array(Y), n_hidden=8), X, Y),
    ],
    ids=["svm", "ridge", "elm", "update"],
)
def test_rows_in_another_order_than_their_labels_are_pointed_out(train):
    with pytest.raises(UserWarning, match="index"):  # warnings are errors here, so nothing is trained
        train(X.sort_values("a"), Y)


def test_a_frame_as_a_dict_of_dicts_keeps_its_values():
    table = as_table(X.to_dict())
    pd.testing.assert_frame_equal(pd.DataFrame(np.asarray(table), columns=table.columns), X)
