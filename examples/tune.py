"""What tuning adds to a default SVM: python examples/tune.py

The synthetic labels run from common to rare. A cut at 0 misses most of the rare ones; thresholds from
out-of-fold scores find them, and the same scores calibrate the probabilities.
"""

import numpy as np
import pandas as pd

from jaxml import metrics, svm

ROWS, FEATURES, FREQUENCIES = 1600, 10, np.array([0.4, 0.25, 0.15, 0.08, 0.04, 0.02])


def synthetic() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, FEATURES))
    signal = np.sin(X @ rng.normal(size=(FEATURES, len(FREQUENCIES))) / 4)
    signal += 0.25 * rng.normal(size=signal.shape)
    return X, signal > np.quantile(signal, 1 - FREQUENCIES, axis=0).diagonal()


def main() -> None:
    (X, X_test), (Y, Y_test) = (np.split(part, 2) for part in synthetic())
    tuned = svm.tune(X, Y, metric="macro_f1")
    print(pd.DataFrame(tuned.results).sort_values("rank").head().to_string(index=False), end="\n\n")
    for name, model in (("svm.train", svm.train(X, Y, min_labels=0)), ("svm.tune", tuned)):
        print(f"{name}: test macro F1 {metrics.macro_f1(Y_test, svm.predict(model, X_test)):.3f}")
    labels = {
        "threshold": tuned.thresholds,
        "mean probability": svm.predict_proba(tuned, X_test).mean(axis=0),
        "test frequency": Y_test.mean(axis=0),
    }
    print(f"\n{pd.DataFrame(labels).rename_axis('label').to_string(float_format='{:.3f}'.format)}")


if __name__ == "__main__":
    main()
