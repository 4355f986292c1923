"""Several fits of one method in one process, so that it compiles once."""

import dataclasses
import time
from collections.abc import Sequence

from bench.svm.trial import Result, Trial, measure


def measure_each(trials: Sequence[Trial], allowance: float, escalate: bool = False) -> list[Result]:
    """Starts no further trial after `allowance` seconds. Memory is touched before the first only.

    With `escalate`, a float32 fit that ends short of tol is made again in float64, as are those after it.
    """
    results: list[Result] = []
    start, short = time.perf_counter(), 0
    for trial in trials:
        if results and time.perf_counter() - start > allowance:
            break
        trial = dataclasses.replace(trial, touch=0) if results else trial
        result = measure(_in_float64(trial) if short else trial)
        if escalate and not short and (short := result.figures["unconverged"]):
            result = measure(_in_float64(trial))
            result.figures["float32_short"] = short
        results.append(result)
    return results


def _in_float64(trial: Trial) -> Trial:
    return dataclasses.replace(trial, options=trial.options | {"dtype": "float64"})
