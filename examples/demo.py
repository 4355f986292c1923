"""Trains on yeast (Elisseeff and Weston, 2001), which the river package ships, and prints how it went."""

import time

import pandas as pd
from river.datasets import Yeast

from jaxml import kernels, metrics, svm

TEST_ROWS = 917  # the published test split comes first in the file

table = pd.read_csv(Yeast().path)
Y = table.filter(like="Class")
X = table.drop(columns=Y.columns)
X_train, Y_train, X_test, Y_test = X[TEST_ROWS:], Y[TEST_ROWS:], X[:TEST_ROWS], Y[:TEST_ROWS]
print(f"yeast: {len(X_train)} training rows, {X.shape[1]} features, {Y.shape[1]} labels")

for occasion in ("with compilation", "again"):
    start = time.perf_counter()
    model = svm.train(X_train, Y_train, kernel=kernels.RBF(), C=1.0)
    print(f"trained on {model.report.device} in {time.perf_counter() - start:.2f} s {occasion}")

print(f"\non {len(X_test)} test rows:")
results = metrics.evaluate(Y_test, svm.predict(model, X_test), svm.decision_function(model, X_test))
for name, value in results.items():
    print(f"  {name:<20}{value:.3f}")
