"""The sets as a user has them, and as a peer needs them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
    normalize,
)

from bench import data

# Each text set, with the column that groups its rows.
TEXTS = {"goemotions": None, "debtags": "source"}
# Each table of mixed columns, with the column that groups its rows.
TABLES = {"thyroid": None, "drugs": None, "airbnb": "host", "diabetes": "patient_nbr"}
ALL = (*data.NINE, "rcv1subset2", "tmc2007_500", "mediamill", *TEXTS)


class Raw(NamedTuple):
    X: Any
    Y: np.ndarray
    X_test: Any
    Y_test: np.ndarray
    groups: np.ndarray | None = None


def load(name: str) -> Raw:
    if name not in TEXTS:
        return Raw(*data.load(name))
    train, test = data.fetched(name)
    groups = None if TEXTS[name] is None else np.asarray(train.ids[TEXTS[name]])
    return Raw(train.X, train.Y.astype(np.uint8), test.X, test.Y.astype(np.uint8), groups)


def prepared(raw: Raw, *, characters: bool = False) -> Raw:
    """What an expert would do first: standardise dense rows, normalise sparse ones, and count terms."""
    if sparse.issparse(raw.X):
        return raw._replace(X=normalize(raw.X), X_test=normalize(raw.X_test))
    steps: Any = StandardScaler()
    if isinstance(raw.X, pd.DataFrame):
        terms = [TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)]
        if characters:
            terms.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=3, sublinear_tf=True))
        numbers = list(raw.X.select_dtypes("number"))
        categories = [column for column in raw.X if column not in [*numbers, "text"]]
        logarithm = FunctionTransformer(lambda values: np.log1p(values.fillna(0)))
        blocks = [
            ("text", make_pipeline(make_union(*terms), Normalizer()), "text"),
            ("categories", OneHotEncoder(handle_unknown="ignore"), categories),
            ("numbers", make_pipeline(logarithm, MinMaxScaler()), numbers),
        ]
        steps = ColumnTransformer(blocks, transformer_weights={"categories": 0.5}, sparse_threshold=1)
    return raw._replace(X=steps.fit_transform(raw.X), X_test=steps.transform(raw.X_test))


def measured(Y: np.ndarray, labels: np.ndarray, probabilities: np.ndarray | None = None) -> dict[str, float]:
    """By scikit-learn, so that no figure rests on jaxml's own metrics."""
    averages = {"micro_f1": "micro", "macro_f1": "macro", "example_f1": "samples"}
    row = {name: f1_score(Y, labels, average=how, zero_division=0) for name, how in averages.items()}
    row["exact_match"] = accuracy_score(Y, labels)
    if probabilities is not None:
        step, chance = float(np.finfo(np.float32).eps), probabilities.astype(np.float64)
        row["log_loss"] = -np.log(np.where(Y > 0, chance, 1 - chance).clip(step, 1 - step)).mean()
    return row
