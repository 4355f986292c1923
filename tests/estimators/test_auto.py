import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import jaxml
from jaxml import AutoClassifier

X = np.random.default_rng(0).normal(size=(100, 6))


def test_it_gives_the_functions_model_and_margins_whose_signs_are_its_labels():
    Y = np.column_stack([X[:, 0] > 0, X[:, 1] > 0.5, X[:, 0] + X[:, 1] < -0.5])
    estimator = clone(AutoClassifier(metric="example_f1", random_state=3)).fit(X, Y)
    model = jaxml.fit(X, Y, metric="example_f1", seed=3)
    np.testing.assert_array_equal(estimator.predict_proba(-X), jaxml.predict_proba(model, -X))
    np.testing.assert_array_equal(estimator.predict(-X), jaxml.predict(model, -X))
    np.testing.assert_array_equal(estimator.decision_function(-X) >= 0, estimator.predict(-X))
    with pytest.raises(ValueError, match="6 features"):
        estimator.predict(X[:, :5])


def test_it_takes_a_vector_of_classes():
    y = np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    estimator = AutoClassifier().fit(X, y)
    assert estimator.score(X, y) > 0.9
    np.testing.assert_array_equal(
        estimator.classes_[estimator.predict_proba(X).argmax(axis=1)], estimator.predict(X)
    )


@pytest.mark.parametrize(
    ("classes", "names", "options"),
    [
        (["spam", "ham"], ("ham", "spam"), {}),
        ([True, False], ("False", "True"), {"metric": "accuracy"}),
        ([10, -1, 0], ("-1", "0", "10"), {"metric": "macro_f1"}),
        (["NA", "a|b", "c"], ("NA", "a|b", "c"), {}),
        (["cat", "pet", "owl"], ("cat", "owl", "pet", "any"), {"hierarchy": {"cat": "pet", "pet": "any"}}),
    ],
)
def test_its_model_keeps_the_names_of_the_classes(classes, names, options, tmp_path):
    noise = np.random.default_rng(1).normal(size=(100, len(classes)))
    y = np.array(classes)[(X[:, : len(classes)] + noise).argmax(axis=1)]
    estimator = AutoClassifier(**options).fit(X, y)
    jaxml.save(estimator.model_, tmp_path / "model")
    model, predicted = jaxml.load(tmp_path / "model"), estimator.predict(-X)
    assert (model.label_names, predicted.dtype) == (names, y.dtype)
    parents = {"cat": ["pet", "any"], "pet": ["any"]}
    assert jaxml.predict_tags(model, -X) == [[str(one), *parents.get(one, [])] for one in predicted]
    np.testing.assert_allclose(estimator.predict_proba(-X).sum(axis=1), 1, atol=1e-6)
    margins = estimator.decision_function(-X)
    chosen = margins.argmax(axis=1) if len(classes) > 2 else (margins >= 0).astype(int)
    np.testing.assert_array_equal(estimator.classes_[chosen], predicted)
    assert estimator.score(X, y) == np.mean(estimator.predict(X) == y) > 0.55


def test_keep_rows_reaches_fit():
    with pytest.raises(ValueError, match="keep_rows is 'all'"):
        clone(AutoClassifier(keep_rows="all")).fit(X, X[:, :2] > 0)


def test_it_takes_texts_and_lists_of_tags():
    tags = [["cat"] * (i % 2) + ["dog"] * (i % 3 == 0) for i in range(60)]
    texts = [f"note{i} on a {' and a '.join(own)}" for i, own in enumerate(tags)]
    estimator = AutoClassifier().fit(texts, tags)
    assert estimator.label_names_ == ("cat", "dog")
    assert estimator.predict(["on a dog"]).tolist() == [[0, 1]]
    assert estimator.score(texts, tags) == 1


@pytest.mark.parametrize("form", ["lists", "frame"])
def test_its_score_counts_implied_parents_as_true(form):
    cat, owl = np.arange(60) % 2 == 0, np.arange(60) % 3 == 0
    tags = [["cat"] * int(a) + ["owl"] * int(b) for a, b in zip(cat, owl, strict=True)]
    texts = [f"note{i} on a {' and a '.join(own)}" for i, own in enumerate(tags)]
    y = tags if form == "lists" else pd.DataFrame({"cat": cat, "owl": owl})
    estimator = AutoClassifier(hierarchy={"cat": "pet"}).fit(texts, y)
    np.testing.assert_array_equal(estimator.predict(texts), np.column_stack([cat, owl, cat]))
    assert estimator.score(texts, y) == 1
