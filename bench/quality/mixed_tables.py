"""`fit` and LightGBM on tables of mixed columns, each from the raw file and in a fresh process."""

import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import GroupShuffleSplit

from bench import data
from bench.quality import sets
from bench.runs import Row

_LIGHTGBM = {"num_leaves": 15, "learning_rate": 0.05, "colsample_bytree": 0.7, "reg_lambda": 3}
_MOST_ROUNDS, _PATIENCE = 2000, 50
_TEST_ROWS = 20_000


def fit(name: str) -> Row:
    import jaxml

    train, started = jaxml.fit, time.perf_counter()
    model = train(_path(name, "train"), "tags", groups=sets.TABLES[name])
    row = {"seconds": time.perf_counter() - started, "estimate": model.estimate}
    test = pd.read_csv(_path(name, "test"), dtype=str, keep_default_na=False)
    Y = _labels(test).reindex(columns=list(model.label_names or ()), fill_value=0).to_numpy()
    return row | sets.measured(Y, jaxml.predict(model, test), jaxml.predict_proba(model, test))


def lightgbm(name: str) -> Row:
    """One model for each label. A fifth of the rows choose its rounds, and it is then fitted on all."""
    from lightgbm import LGBMClassifier, early_stopping

    started, group = time.perf_counter(), sets.TABLES[name]
    train, test = (pd.read_csv(_path(name, split), low_memory=False) for split in ("train", "test"))
    both = pd.concat([train, test], ignore_index=True)
    Y, Y_test = np.split(_labels(both).to_numpy(), [len(train)])
    typed = both.drop(columns=["tags", *filter(None, [group])]).apply(_typed)
    X, X_test = typed[: len(train)], typed[len(train) :]
    groups = np.arange(len(X)) if group is None else train[group]
    fitted, held = next(GroupShuffleSplit(1, test_size=0.2, random_state=0).split(X, groups=groups))

    def one(y: np.ndarray) -> Any:
        model = LGBMClassifier(**_LIGHTGBM, n_estimators=_MOST_ROUNDS, n_jobs=1, verbose=-1)
        stop = [early_stopping(_PATIENCE, verbose=False)]
        model.fit(X.iloc[fitted], y[fitted], eval_set=[(X.iloc[held], y[held])], callbacks=stop)
        return model.set_params(n_estimators=model.best_iteration_).fit(X, y)

    with warnings.catch_warnings(action="ignore"):
        models = Parallel(-1, prefer="threads")(delayed(one)(y) for y in Y.T)
    seconds = time.perf_counter() - started
    chances = np.column_stack([model.predict_proba(X_test)[:, 1] for model in models])
    return {"seconds": seconds} | sets.measured(Y_test, chances >= 0.5, chances)


def _path(name: str, split: str) -> Any:
    return data.own_file(f"{name}-{split}.csv.xz")


def _labels(frame: pd.DataFrame) -> pd.DataFrame:
    return frame["tags"].fillna("").str.get_dummies("|").drop(columns="", errors="ignore")


def _typed(column: pd.Series) -> pd.Series:
    """Type a column as a person would: dates as days, prices and percentages as numbers."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    if column.dropna().str.fullmatch(r"\d{4}-\d\d-\d\d").all():
        return (pd.to_datetime(column) - pd.Timestamp(0)).dt.days
    if column.dropna().str.fullmatch(r"\$[\d,.]+|\d+%").all():
        return pd.to_numeric(column.str.replace(r"[$,%]", "", regex=True))
    return column.astype("category")


def large(name: str, rows: int, time_limit: float) -> Row:
    """Time `fit` on a made-up CSV file of 20 mixed columns."""
    import jaxml

    frame, train = _made_up(rows + _TEST_ROWS), jaxml.fit
    with tempfile.TemporaryDirectory() as folder:
        frame[:rows].to_csv(path := Path(folder, f"{name}.csv"), index=False)
        test, frame = frame[rows:].copy(), None
        started = time.perf_counter()
        model = train(path, "tags", time_limit=time_limit)
    row = {"seconds": time.perf_counter() - started, "estimate": model.estimate}
    return row | sets.measured(_labels(test).to_numpy(), jaxml.predict(model, test))


def _made_up(rows: int) -> Any:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 10)).round(3)
    when = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(10**8, size=rows), "s")
    price, product = rng.lognormal(5, 1.5, rows), rng.integers(3000, size=rows)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X)).add_prefix("measure_")
    frame = frame.assign(
        created=when,
        due=(when + pd.to_timedelta(rng.integers(30, size=rows), "D")).date,
        price=[f"${value:,.2f}" for value in price],
        weight=[f"{value:.1f} kg" for value in rng.gamma(2, 3, rows)],
        product=[f"P{code:04}" for code in product],
        postcode=rng.choice(90_000, 500)[rng.integers(500, size=rows)] + 10_000,
        country=rng.choice(["DE", "FR", "GB", "US", "JP", "BR"], rows),
        channel=rng.choice(["web", "shop", "phone"], rows),
        member=rng.choice(["yes", "no"], rows),
        items=rng.poisson(3, rows),
    )
    logits = {
        "fragile": rng.normal(0, 2, 3000)[product] - 1,
        "large": 3 * (np.log(price) - 6),
        "late": 4 * (when.day_of_week >= 5) - 3 + X[:, 0],
        "mixed": 3 * X[:, 1] * X[:, 2] - 1,
        "rare": 2 * X[:, 3] + 2 * (frame["channel"] == "phone") - 5,
    }
    marks = (np.where(rng.logistic(size=rows) < values, tag, "") for tag, values in logits.items())
    return frame.assign(tags=["|".join(filter(None, own)) for own in zip(*marks, strict=True)])
