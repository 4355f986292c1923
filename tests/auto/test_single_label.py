import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import jaxml

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(100, 6)), RNG.normal(size=(300, 6))
# The classes overlap, so a threshold for each label would give many rows none or several.
CODES = (X[:, :3] + RNG.normal(size=(100, 3))).argmax(axis=1)
NAMES = np.array(["cat", "dog", "fern"])[CODES]


@pytest.fixture(scope="module")
def model():
    return jaxml.fit(X, NAMES.tolist(), metric="accuracy")


@pytest.mark.parametrize(
    ("Y", "names"),
    [
        (NAMES, ("cat", "dog", "fern")),
        (pd.Series(NAMES, dtype="category"), ("cat", "dog", "fern")),
        ([[name] if i % 9 else None for i, name in enumerate(NAMES)], ("cat", "dog", "fern")),
        (np.where(CODES, "ham", "spam"), ("ham", "spam")),
        (CODES, ("0", "1", "2")),
        (CODES * 5.0 + 2, ("2", "7", "12")),
        (np.where(np.arange(300).reshape(100, 3) % 7, np.eye(3)[CODES], np.nan), ("0", "1", "2")),
    ],
    ids=["names", "categories", "unknown rows", "two classes", "integers", "floats", "unknown cells"],
)
def test_each_answer_is_the_likeliest_class_by_name_also_after_loading(Y, names, model, tmp_path):
    first = jaxml.fit(X, Y, like=None if names[0] != "cat" else model)
    jaxml.save(first, tmp_path / "model")
    likeliest = [[names[j]] for j in jaxml.decision_function(first, NEW).argmax(axis=1)]
    assert jaxml.predict_tags(first, NEW) == likeliest
    assert jaxml.predict_tags(jaxml.load(tmp_path / "model"), NEW) == likeliest


def test_the_estimate_is_the_accuracy_of_that_rule(model):
    assert model.metric == "accuracy"
    assert model.estimate == pytest.approx(accuracy_score(CODES, model.held_out.argmax(axis=1)))
    assert jaxml.fit(X, NAMES, like=model, metric="micro_f1").estimate == pytest.approx(model.estimate)


def test_a_threshold_a_top_k_or_a_target_replaces_the_rule(model):
    def counts(model, **options):
        return set(jaxml.predict(model, NEW, **options).sum(axis=1).tolist())

    assert counts(model, min_labels=0) == {1}
    assert counts(model, top_k=2) == counts(model, min_labels=2) == {2}
    assert 0 in counts(model, threshold=0.7)
    assert max(counts(model, threshold=0.1)) > 1
    assert max(counts(jaxml.with_target(model, recall=0.95))) > 1


def test_a_class_comes_with_its_parents():
    model = jaxml.fit(X, NAMES, hierarchy={"cat": "animal", "dog": "animal"})
    answers = set(map(tuple, jaxml.predict_tags(model, NEW)))
    assert answers == {("cat", "animal"), ("dog", "animal"), ("fern",)}


def test_one_yes_or_no_label_may_be_absent():
    model = jaxml.fit(X, np.where(X[:, 0] > 0, "yes", "no"), metric="accuracy")
    assert accuracy_score(NEW[:, 0] > 0, jaxml.predict(model, NEW)) > 0.9


def test_a_refit_follows_its_own_rows(model):
    tags = [[name, "fern"] if i % 2 else [name] for i, name in enumerate(NAMES)]
    assert jaxml.predict(jaxml.fit(X, tags, like=model), NEW).sum(axis=1).max() > 1
