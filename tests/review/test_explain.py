import json
import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import jaxml
from jaxml import datasets, elm, kernels, review, ridge, svm
from jaxml.cli.commands import jaxml as command
from jaxml.features.text import without_each_word
from jaxml.review import explaining
from tests.oracles import documents, tagged


def test_the_deciding_word_comes_first_with_the_effect_of_deleting_it(tagger, spoilt):
    found = review.explain(tagger, "my Hamster likes soup, my hamster!", "pets")
    at = tagger.label_names.index("pets")
    whole, without = jaxml.decision_function(
        tagger, ["my Hamster likes soup, my hamster!", "my likes soup, my !"]
    )[:, at]
    assert found.features.iloc[0].tolist() == ["Hamster", pytest.approx(whole - without, abs=1e-3)]
    assert sorted(found.features["name"]) == ["!", ",", "Hamster", "likes", "my", "soup"]
    assert found.probability == pytest.approx(1 / (1 + np.exp(-whole)), abs=1e-5)
    assert all("pets" in spoilt[1][row] for row in found.rows["row"][:3])
    assert len(found.rows)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("don't GO go", ["don't", "GO"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("猫と 👍🏽", ["猫", "と", "👍🏽"]),
    ],
)
def test_words_are_whole_in_any_script(text, words):
    assert [word for word, _ in without_each_word(text)] == words


@pytest.mark.parametrize("wide", [False, True])
def test_a_kernel_models_rows_are_the_terms_of_its_score(wide):
    X, Y = documents() if wide else tagged()
    model = svm.train(X, Y, kernel=kernels.RBF(0.5))
    found = review.explain(model, X[[3]] if wide else X[3], 1)
    terms = rbf_kernel(X[[3]], X[model.support], gamma=0.5)[0] * model.dual_coef[:, 1]
    np.testing.assert_allclose(
        found.rows.set_index("row")["effect"].reindex(model.support, fill_value=0), terms, atol=1e-5
    )
    name, effect = found.features.iloc[0]
    changed = sparse.lil_array(X[[3]])
    changed[0, int(name)] = 0 if wide else X[:, int(name)].mean()
    assert effect == pytest.approx(
        found.score - svm.decision_function(model, changed.tocsr())[0, 1], abs=1e-4
    )


def test_landmarks_are_known_by_their_training_rows(tmp_path):
    X, Y = tagged()
    model = ridge.train(X, Y, kernel=kernels.RBF(0.5), alpha=1, landmarks=20)
    jaxml.save(ridge.update(model, X[:9] + 1, Y[:9]), tmp_path / "model")
    rows = review.explain(jaxml.load(tmp_path / "model"), X[0], 0).rows["row"]
    kept = model._scorer.vectors + model._scorer.centring.centre
    np.testing.assert_allclose(np.sort(X[rows], axis=0), np.sort(kept, axis=0), atol=1e-6)


def test_columns_have_the_users_names_in_any_learner():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"size": rng.normal(50, 9, 200), "noise": rng.normal(size=200), "colour": ["red", "blue"] * 100}
    )
    data = datasets.read(
        frame, labels=pd.DataFrame({"big": frame["size"] > 52, "warm": frame["colour"] == "red"})
    )
    steps = datasets.prepare(data)
    model = steps.attach(elm.train(steps.transform(data.X), data.Y, n_hidden=64))
    row = {"size": 70, "noise": 0.3, "colour": "red"}
    for x in (row, pd.Series(row), pd.DataFrame([row]), list(row.values())):
        assert [review.explain(model, x, label).features["name"][0] for label in ("big", "warm")] == [
            "size",
            "colour=red",
        ]
    for x, label, cause in [(row, "small", 'Pass one of "big", "warm"'), (frame[:2], "big", "x has 2 rows")]:
        with pytest.raises(ValueError, match=cause):
            review.explain(model, x, label)


def test_the_command_explains_the_labels_that_a_row_is_given(tagger, spoilt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jaxml.save(tagger, "model")
    pd.DataFrame({"text": spoilt[0], "tags": map("|".join, spoilt[1])}).to_csv("train.csv", index=False)
    pd.DataFrame({"text": ["the old soup", "a very bad storm today"]}).to_csv("new.csv", index=False)

    def run(line):
        return CliRunner().invoke(command, f"explain model new.csv {line}".split(), catch_exceptions=False)

    (found,) = json.loads(run("--row 2 --json").stdout)["labels"]
    assert (found["label"], found["features"][0]["name"]) == ("rain", "storm")
    shown = run("--row 2 --training train.csv").stdout
    assert spoilt[0][found["rows"][0]["training_row"] - 1] in shown
    assert "has 2 rows" in run("--row 3").stderr


def test_explaining_never_touches_the_warning_filters(tagger, monkeypatch):
    seen, filters, score = [], list(warnings.filters), explaining.decision_function
    monkeypatch.setattr(
        explaining, "decision_function", lambda *given: seen.append(list(warnings.filters)) or score(*given)
    )
    review.explain(tagger, "cat", "pets")  # without its one word the text is blank, which earns no warning
    assert len(seen) > 1
    assert all(during == filters for during in seen)
