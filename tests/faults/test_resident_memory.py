"""Budgets, as the system measures a process of its own."""

import json
import re
import sys

import numpy as np
import pytest

import jaxml

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets ulimit"),
]

CALLS = """
import json
from bench.stress import budgets as b
uses = {"sparse labels": b.sparse_labels()}
uses |= {f"top labels {name}": b.top_labels(name) for name in ("svm", "elm")}
uses |= {f"small integers {name}": b.small_integers(name) for name in ("svm", "elm")}
uses["ridge training"], uses["ridge prediction"] = b.grown("ridge", 5000, 20, 10, 64 * b.MIB)
print(json.dumps(uses))
"""
SHAPES = """
from bench.stress import budgets as b
from jaxml import svm
from jaxml.runtime import compiled
compiled._MOST_SHAPES = 4
for features in range(3, 28):
    X, Y = b.data(100, features + 1, 1)
    svm.decision_function(svm.train(X, X[:, :1] > 0), X)
    print(b.trimmed())
"""


def test_calls_stay_within_their_budget_and_their_result(shell):
    done = shell("python -", input=CALLS)
    assert done.returncode == 0, done.stderr
    uses = json.loads(done.stdout)
    assert len(uses) == 7
    assert {name: use for name, use in uses.items() if use[0] > use[1] or use[3]} == {}


def test_memory_levels_off_over_fits_of_ever_new_shapes(shell):
    sizes = np.array(shell("python -", input=SHAPES).stdout.split(), int) / 2**20
    assert sizes[-8:].max() - sizes[4:12].max() < 15


def test_a_hidden_layer_past_the_ulimit_is_refused_with_the_bytes_needed(shell, tmp_path):
    (tmp_path / "rows.svm").write_text("0 1:1\n1 2:1\n0 3:1\n1 2999999:1\n")
    done = shell("ulimit -v 6291456; jaxml train rows.svm --elm -q -o model")
    assert done.returncode == 2
    assert re.fullmatch(r"Error: A hidden layer .* needs at least \d+ bytes .* --n-hidden .*\n", done.stderr)


def test_the_default_budget_follows_the_ulimit(shell, tmp_path):
    X = np.random.default_rng(1).normal(size=(35_000, 2))
    np.savez(tmp_path / "rows.npz", X=X, Y=X[:, :1] > 2.5)
    done = shell("ulimit -v 4194304; jaxml train rows.npz -o model")
    assert done.returncode == 0, done.stderr
    assert jaxml.load(tmp_path / "model").report.converged.all()
