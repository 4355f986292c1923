"""Trains on yeast (Elisseeff and Weston, 2001), which the river package ships, and prints how it went."""

import time

from jaxml import datasets, kernels, metrics, svm

train, test = datasets.fetch("yeast")
X_train, Y_train, X_test, Y_test = train.X, train.Y, test.X, test.Y
print(f"yeast: {len(X_train)} training rows, {X_train.shape[1]} features, {Y_train.shape[1]} labels")

for occasion in ("with compilation", "again"):
    start = time.perf_counter()
    model = svm.train(X_train, Y_train, kernel=kernels.RBF(), C=1.0)
    print(f"trained on {model.report.device} in {time.perf_counter() - start:.2f} s {occasion}")

print(f"\non {len(X_test)} test rows:")
results = metrics.evaluate(Y_test, svm.predict(model, X_test), svm.decision_function(model, X_test))
for name, value in results.items():
    print(f"  {name:<20}{value:.3f}")
