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
