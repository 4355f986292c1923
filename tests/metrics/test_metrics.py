import subprocess
import sys
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics as oracle

from jaxml import metrics
from jaxml.metrics import blocks

RANKING = ("one_error", "coverage", "ranking_loss", "average_precision")


@pytest.fixture(params=[20, 2**17], ids=["many blocks", "one block"])
def case(request, monkeypatch):
    """Truth, predictions and tied scores, with empty rows, a full row and an empty label."""
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", request.param)
    rng = np.random.default_rng(0)
    Y = (rng.random((40, 6)) < 0.3).astype(float)
    Y[0], Y[1], Y[:, 5] = 0, 1, 0
    scores = np.round(Y + rng.normal(size=Y.shape) * 0.7)
    P = (scores > 0).astype(int)
    P[0], P[:, 5] = 0, 0
    return Y, P, scores


@pytest.mark.parametrize("weighted", [False, True])
def test_defaults_equal_scikit_learn(case, weighted):
    Y, P, scores = case
    weights = np.arange(40) % 4 / 2 if weighted else None
    w = {"sample_weight": weights}
    rows = {"average": "samples", "zero_division": 0, **w}
    errors = [
        max(s[y == 1], default=-9) <= max(s[y == 0], default=-9) for y, s in zip(Y, scores, strict=True)
    ]
    expected = {
        "hamming_loss": oracle.hamming_loss(Y, P, **w),
        "exact_match": oracle.accuracy_score(Y, P, **w),
        "example_accuracy": oracle.jaccard_score(Y, P, **rows),
        "example_precision": oracle.precision_score(Y, P, **rows),
        "example_recall": oracle.recall_score(Y, P, **rows),
        "example_f1": oracle.f1_score(Y, P, **rows),
        "micro_f1": oracle.f1_score(Y, P, average="micro", **w),
        "macro_f1": oracle.f1_score(Y, P, average="macro", zero_division=0, **w),
        "one_error": np.average(errors, weights=weights),
        "coverage": oracle.coverage_error(Y, scores, **w) - np.average(Y.any(axis=1), weights=weights),
        "ranking_loss": oracle.label_ranking_loss(Y, scores, **w),
        "average_precision": oracle.label_ranking_average_precision_score(Y, scores, **w),
    }
    assert metrics.evaluate(Y, P, scores, **w) == pytest.approx(expected, abs=1e-12)
    assert metrics.evaluate(Y, P).keys() == expected.keys() - set(RANKING)
    for key, value in expected.items():
        assert getattr(metrics, key)(Y, scores if key in RANKING else P, **w) == pytest.approx(value)


def test_mulan_rewards_empty_agreement_and_skips_empty_rankings():
    Y, P = [[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 0, 0], [0, 0, 0], [0, 1, 0]]
    result = metrics.evaluate(Y, P, [[3, 2, 1]] * 3, convention="mulan")
    for key in ("example_accuracy", "example_precision", "example_recall", "example_f1", "macro_f1"):
        assert result[key] == getattr(metrics, key)(Y, P, convention="mulan") == pytest.approx(2 / 3)
    assert result["average_precision"] == 0.75
    assert np.isnan(metrics.average_precision([[0, 0]], [[1, 2]], convention="mulan"))


def test_unknown_cells_count_as_if_they_were_not_there(case):
    Y, P, scores = case
    expected = metrics.evaluate(Y, P, scores)
    places = np.random.default_rng(1).integers(7, size=40)

    def widened(matrix, fill):
        rows = [np.insert(row, at, fill) for row, at in zip(matrix, places, strict=True)]
        return np.vstack([*rows, np.full(7, fill)])

    result = metrics.evaluate(widened(Y, np.nan), widened(P, 1), widened(scores, 1))
    assert result | {"macro_f1": expected["macro_f1"]} == pytest.approx(expected)
    without = metrics.macro_f1(Y[:, 1:], P[:, 1:])
    Y[:, 0] = np.nan
    assert metrics.macro_f1(Y, P) == pytest.approx(without)
    assert np.isnan(metrics.per_label(Y, P)["f1"][0])


def test_the_label_table_equals_scikit_learn_on_known_rows(case):
    Y, P, scores = case
    Y[np.random.default_rng(2).random(Y.shape) < 0.2] = np.nan
    weights = np.arange(40) % 3
    table = pd.DataFrame(metrics.per_label(Y, P, scores, sample_weight=weights))
    for label in range(5):
        y, p, s, w = (
            a[~np.isnan(Y[:, label])] for a in (Y[:, label], P[:, label], scores[:, label], weights)
        )
        rates = oracle.precision_recall_fscore_support(y, p, average="binary", sample_weight=w)[:3]
        ranked = oracle.average_precision_score(y, s, sample_weight=w)
        assert table.iloc[label].tolist() == pytest.approx([label, y @ w, *rates, ranked])
    assert table.iloc[5].tolist() == [5, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("place", [0, 99])
def test_tied_scores_earn_nothing_from_their_order(place):
    Y, scores = np.eye(100)[[place]], np.zeros((1, 100))
    assert metrics.average_precision(Y, scores) == 0.01
    assert metrics.per_label(Y.T, Y.T, scores.T)["average_precision"] == [0.01]


@pytest.mark.parametrize("form", [sparse.coo_matrix, sparse.csr_array, pd.DataFrame, jnp.asarray, list])
def test_every_form_of_input_gives_the_same_values(case, form):
    given = [form(matrix) for matrix in case]
    assert metrics.evaluate(*given) == metrics.evaluate(*case)
    np.testing.assert_equal(metrics.per_label(*given), metrics.per_label(*case))


def test_frames_are_matched_by_name(case):
    Y, P, scores = (pd.DataFrame(matrix, columns=list("abcdef")) for matrix in case)
    assert metrics.evaluate(Y, P[list("fedcba")], scores[list("bcdefa")]) == metrics.evaluate(*case)
    assert metrics.per_label(Y, P)["label"].tolist() == list("abcdef")
    with pytest.raises(ValueError, match="Y_pred and Y_true differ \\('a', 'z'\\)"):
        metrics.evaluate(Y, P.rename(columns={"a": "z"}))


def test_cardinality_and_density_skip_unknown_cells():
    Y = [[1, 1, 0], [1, np.nan, 0], [np.nan] * 3]
    assert (metrics.label_cardinality(Y), metrics.label_density(Y)) == (1.5, 0.6)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([[1, 0]], [[1, 0, 0]]), {}, "same rows and labels"),
        (([1, 0], [1, 0]), {}, "reshape"),
        (([[1, 0]], [[0.7, 0]]), {}, r"Y_pred\[0, 0\] is 0.7"),
        (([[1, 0]], [[1, np.nan]]), {}, r"Y_pred\[0, 1\] is NaN"),
        (([[1, 0]] * 2, [[1, 0]] * 2, [[1, 0], [np.nan, 0]]), {}, r"scores\[1, 0\] is NaN"),
        (([[1, 0], [1, -1]], [[1, 0]] * 2), {}, "both -1 and 0"),
        ((np.zeros((0, 2)), np.zeros((0, 2))), {}, "no known label"),
        (([[1, 0]], [[1, 0]]), {"sample_weight": [0]}, "positive weight"),
        (([[1, 0]], [[1, 0]]), {"convention": "meka"}, "mulan"),
    ],
)
def test_bad_input_is_refused(arguments, options, message, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 2)
    with pytest.raises(ValueError, match=message):
        metrics.evaluate(*arguments, **options)


def test_scratch_memory_stays_below_one_dense_copy():
    Y = sparse.eye_array(2000, format="csr")
    tracemalloc.start()
    metrics.evaluate(Y, Y, Y), metrics.per_label(Y, Y, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2000**2


def test_metrics_do_not_import_jax():
    code = "import sys, jaxml.metrics; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
