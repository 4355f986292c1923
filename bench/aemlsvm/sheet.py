"""One table of methods on one set: times, the paper's five metrics, and two that see rare labels."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bench.data import Split
from bench.processes import Failed
from bench.svm.quality import metrics_of, notes_of
from bench.svm.runner import Runner
from bench.svm.trial import Result

_METRICS = {
    "Hamming": "{hamming_loss:.5f}",
    "One-error": "{one_error:.4f}",
    "Coverage": "{coverage:.3f}",
    "Ranking loss": "{ranking_loss:.4f}",
    "Average precision": "{average_precision:.4f}",
    "Per label": "{label_average_precision:.4f}",
    "Macro F1": "{macro_f1:.4f}",
}
TIMES = {"Train, s": "{train:.2f}", "Test, s": "{predict:.2f}", "Rows kept": "{rows:.0f}"}


class Sheet:
    def __init__(
        self, runner: Runner, section: str, title: str, split: Split, columns: Mapping[str, str]
    ) -> None:
        self._title, self._split = title, split
        self._table = runner.run.table(
            section, title, {"Method".ljust(26): "{method}", **columns, **_METRICS, "Notes": "{notes}"}
        )

    def add(
        self, method: str, result: Result, labels: np.ndarray | None = None, **more: Any
    ) -> dict[str, Any]:
        """Shows and saves a row, whose metrics are over `labels` if those are given."""
        row = result.figures | metrics_of(result, self._split, labels)
        row.pop("rows_by_label", None)
        return self.note(method, notes_of(result, self._split), **row | more)

    def note(self, method: str, notes: str, **more: Any) -> dict[str, Any]:
        return self._table.add({"table": self._title, "method": method, "notes": notes} | more)

    def attempt(self, method: str, run: Callable[..., Any], *arguments: Any) -> Any:
        """What `run` returns. If its process fails, a row says so, and the benchmark goes on with None."""
        try:
            return run(*arguments)
        except Failed as failure:
            self.note(method, f"no result: {failure}")
            return None
