"""Python and the command each word the same parts, and nothing else in a message changes."""

import warnings

import numpy as np
import pytest

from jaxml import InputError, elm, ridge, svm
from jaxml.cli import messages
from jaxml.errors import Message, Option, counting_rows_from

X, Y = np.array([[0.0], [1], [2], [3]]), np.array([[0.0], [0], [1], [1]])


@pytest.mark.parametrize(
    ("call", "option", "python", "command"),
    [
        (lambda: svm.ExtremePoints(), "epsilon", "such as keep=0.1.", "such as --keep 0.1."),
        (lambda: svm.train(X, Y, memory_budget=9), "memory_budget", "Raise memory_b", "Raise --memory-b"),
        (lambda: svm.train(X, Y, C=1e308, dtype="float64"), "C", "Lower C or the weights", "Lower -C."),
        (lambda: ridge.train(X, Y, alpha="low"), "alpha", "alpha is 'low'", "--alpha is 'low'"),
        (lambda: elm.train(X, Y, n_hidden=10**7), "n_hidden", "lower n_hidden", "lower --n-hidden"),
    ],
)
def test_an_error_names_an_argument_in_python_and_a_flag_in_the_command(call, option, python, command):
    with pytest.raises(InputError, match=python) as raised:
        call()
    assert raised.value.option == option
    assert command in messages.worded(raised.value)


def test_the_command_counts_rows_from_one_and_from_the_start_of_the_file():
    with pytest.raises(InputError, match=r"Y\[1002, 0\] is NaN") as raised, counting_rows_from(1000):
        elm.train(X, np.where(X == 2, np.nan, Y), n_hidden=4)
    assert messages.worded(raised.value).startswith("Row 1,003 has a value that is NaN")


def test_only_parts_are_reworded_in_a_warning(capsys):
    with messages.reporting():
        warnings.warn(Message("Row 3 of column tol needs ", Option("max_steps", 5), "."), stacklevel=1)
    assert capsys.readouterr().err == "Warning: Row 3 of column tol needs --max-steps 5.\n"
