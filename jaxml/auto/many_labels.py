"""`fit` for more labels than can all be scored for every row: an ensemble of label trees."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from jaxml.auto import holding_out, screening
from jaxml.auto.blocks import BlockStore
from jaxml.auto.clock import Clock
from jaxml.auto.descriptions import Descriptions
from jaxml.auto.transforms import Transform, has_bag
from jaxml.data.labels import Labels
from jaxml.data.table import Table
from jaxml.errors import Message, Option, counted
from jaxml.features.steps import Computation
from jaxml.features.terms import FirstWords, TfIdf
from jaxml.linear import trees
from jaxml.linear.blocks import Problem
from jaxml.linear.training import MOST_FLAT_LABELS, as_rows
from jaxml.model import tree_ensemble
from jaxml.model.auto import RATED_LABELS, AutoModel
from jaxml.model.hierarchy import Hierarchy
from jaxml.model.label_tree import LabelTree
from jaxml.model.rule import RANKING_METRIC
from jaxml.model.scores import Scores
from jaxml.model.tree_ensemble import TreeEnsemble
from jaxml.runtime import memory, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.warning import warn
from jaxml.selection import expected, ranked
from jaxml.storage.objects import plain

KEY = "label_tree"
# With at most this many cells, stacking every label's scores takes a few minutes and is better.
_MOST_STACKED_CELLS = 2**25
# A title has about this many words. Their extra weight is the first of these, unless another is better.
_FIRST_WORDS, _FIRST_WEIGHTS = 12, (0.7, 1.2, 0.0)
# A fourth tree would add a tenth of a point.
_MOST_TREES = 3
_HELD_SHARE, _MOST_HELD = 0.2, 8192
# Calibration and the threshold read this many of a held-out row's best labels.
_CALIBRATED = 48
# Ranking loss needs all scores, so it is estimated on this many cells.
_RANKED_CELLS = 2**23
# Seconds on two cores up to the first model: fixed, for each character of text, and for each other value.
_OVERHEAD, _CHARACTER_SECONDS, _VALUE_SECONDS = 2.0, 5e-7, 1.5e-6
# Duplicates and the order of the rows are judged on this many of the commonest labels.
_TELLING_LABELS = 32
_FEWEST_ROWS = 1000


def suits(labels: Labels, like: AutoModel | None, stacking_fits: bool) -> bool:
    if like is not None and isinstance(like._scorer, TreeEnsemble):
        return True
    if labels.n_labels > MOST_FLAT_LABELS and math.prod(labels.shape) > _MOST_STACKED_CELLS:
        return True
    return not stacking_fits and labels.n_labels > trees.LEAF_LABELS


def affordable_rows(table: Table, clock: Clock, seed: int) -> np.ndarray | None:
    """Return a sample of the rows if a model of all of them would overrun the time limit."""
    characters = sum(len(text) for column in table.schema.text_columns for text in table.texts(column))
    share = (
        0.8
        * (clock.left() - _OVERHEAD)
        / (_CHARACTER_SECONDS * characters + _VALUE_SECONDS * table.numbers.size + 1e-9)
    )
    if (count := max(min(share, 1) * len(table), _FEWEST_ROWS)) >= len(table):
        return None
    warn(
        Message(
            f"The time limit leaves room for only {int(count):,} of the {len(table):,} rows. Raise ",
            Option("time_limit"),
            " to learn from all.",
        )
    )
    return np.sort(np.random.default_rng(seed).permutation(len(table))[: int(count)])


class _Rows(NamedTuple):
    """The training rows under one transform, with the descriptions below them."""

    first_weight: float
    transform: Transform
    X: sparse.csr_array
    labels: Labels


class _Tried(NamedTuple):
    name: str
    score: float
    together: float
    seconds: float
    kept: bool


@dataclass
class TreeSearch:
    metric: str
    hierarchy: Hierarchy
    seed: int
    dtype: np.dtype
    backend: Backend
    clock: Clock
    say: Callable[[str], None]
    _tried: list[_Tried] = field(default_factory=list)

    def fit(
        self,
        table: Table,
        labels: Labels,
        groups: Any,
        described: Any,
        like: AutoModel | None,
        on_ctrl_c: Any,
    ) -> AutoModel:
        self._store = store = BlockStore(screening.screened(table, labels), labels, None)
        self._analysers = ("vocabulary",) if store.texts else ()
        self._descriptions = Descriptions.of(described, store.schema)
        self.say(f"Preparing {counted(len(labels), 'row')} for trees of {counted(labels.n_labels, 'label')}.")
        blocks = store.blocks(self._analysers)
        memory.require("Holding the prepared features", store.held_bytes(), self.backend.budget)
        self.backend = replace(
            self.backend, budget=max(self.backend.budget - store.held_bytes(), self.backend.budget // 4)
        )
        self._plain, self._labels = Transform.fit(blocks, quantiles=not has_bag(blocks)), labels
        together, _, doubt = holding_out.grouping(store, labels.commonest(_TELLING_LABELS), groups)
        self._held = _held_out(together if doubt is None else doubt.groups, labels, self.seed)
        models = self._improvements(like)
        model = next(models)
        try:
            with (
                contextlib.suppress(threads.OutOfTime, memory.DoesNotFit),
                threads.until(lambda: self.clock.left() < 0),
            ):
                for better in models:
                    model = better
        except KeyboardInterrupt:
            if on_ctrl_c is None:
                raise
            on_ctrl_c()
        return model

    def _improvements(self, like: AutoModel | None) -> Iterator[AutoModel]:
        """Yield a first model, and then each better one that there is time for."""
        weights, wanted = self._choices(like)
        started, rows = time.monotonic(), self._rows(weights[0])
        grown, proposals = [self._grow(rows, 0)], list[Scores]()
        proposals.append(self._proposed(grown[0], rows))
        yield (model := self._model(rows, grown, proposals, started))
        each = time.monotonic() - started
        # Each tree is trained without the held-out rows and again with them.
        count = int(
            min(max((self.clock.left() / each + 1) // 2, 1), wanted)
            if self.clock.limit < math.inf
            else wanted
        )
        for weight in weights[1:]:
            if self.clock.left() < 2 * count * each or rows.first_weight != weights[0]:
                break
            started, other = time.monotonic(), self._rows(weight)
            found = self._proposed(tree := self._grow(other, 0, grown[0].order), other)
            # The asked metric may rest on few cells. nDCG reads the whole top of the ranking.
            if is_better := self._ndcg(found) > self._ndcg(proposals[0]):
                self._tried = [one._replace(kept=False) for one in self._tried]
                rows, grown, proposals = other, [tree], [found]
            tried = self._model(other, [tree], [found], started, kept=is_better)
            yield (model := tried if is_better else self._with_results(model))
            del other, tree, tried
        for number in range(1, count):
            started = time.monotonic()
            grown.append(self._grow(rows, number))
            proposals.append(self._proposed(grown[-1], rows))
            yield (model := self._model(rows, grown, proposals, started))
        for number in range(count if self.clock.left() > 0.7 * count * each else 0):
            grown[number] = self._grow(rows, number, everything=True)
            yield (model := replace(model, _scorer=replace(model._scorer, scorers=tuple(grown))))  # type: ignore[call-arg]
            self.say(f"{self.clock.elapsed:6.1f} s  Trained tree {number + 1} again, with the held-out rows.")

    def _choices(self, like: AutoModel | None) -> tuple[tuple[float, ...], int]:
        """Return the weights to try for the first words, and how many trees to grow."""
        if like is not None and isinstance(like._scorer, TreeEnsemble):
            weight = plain(like._hyperparameters[0].get("first_words"), float, "first_words")
            return (abs(weight),), len(like._scorer.scorers)
        terms = [block for block in self._plain.sources if isinstance(block, TfIdf)]
        lengths = [np.diff(self._store.run(block.tokens).starts).mean() for block in terms]
        return _FIRST_WEIGHTS if max(lengths, default=0) > _FIRST_WORDS else (0.0,), _MOST_TREES

    def _rows(self, first_weight: float) -> _Rows:
        steps: dict[Any, Any] = {}
        for block, X in self._plain.sources.items():
            if first_weight and isinstance(block, TfIdf):
                run = Computation(None, known={block: X, block.tokens: self._store.run(block.tokens)})
                steps[block] = (step := FirstWords(block, _FIRST_WORDS, first_weight)), run(step)
        transform, labels = self._plain.replacing(steps), self._labels
        X = sparse.csr_array(transform.matrix(), dtype=self.dtype)
        if self._descriptions is not None:
            X, labels = self._descriptions.appended(transform, X, labels)
        return _Rows(
            first_weight, replace(transform, sources={}), as_rows(X, self.dtype, self.backend.budget), labels
        )

    def _grow(
        self, rows: _Rows, number: int, order: np.ndarray | None = None, *, everything: bool = False
    ) -> LabelTree:
        costs = rows.labels.weights.copy()
        if not everything:
            costs[self._held] = 0
        problem = Problem(
            rows.X, costs, True, None, trees.SMALLEST_WEIGHT, _MOST_TREES * self.seed + number, self.backend
        )
        return trees.grow(
            problem, rows.labels, trees.clustered(problem, rows.labels) if order is None else order
        )[0]

    def _proposed(self, tree: LabelTree, rows: _Rows) -> Scores:
        return tree.best(rows.X[self._held], k=max(tree_ensemble.PROPOSED, self._k))

    @property
    def _k(self) -> int:
        return int(self.metric.partition("@")[2] or 0)

    def _ndcg(self, proposed: Scores) -> float:
        return expected.ranking_value(proposed[::-1], self._labels.take(self._held), "ndcg@10")

    def _judged(
        self, rows: _Rows, grown: list[LabelTree], proposals: list[Scores]
    ) -> tuple[TreeEnsemble, Any, float]:
        """Return the calibrated scorer, its rule and its metric on the held-out rows."""
        known, counts = self._labels.take(self._held), np.sign(rows.labels.weights) @ rows.labels.positive
        votes = tree_ensemble.mean_votes(proposals).top(min(max(_CALIBRATED, self._k), known.n_labels))
        # A label's count must not tell the calibration that a held-out row has it.
        rarity = (1 + counts - np.sign(known.weights) @ known.positive) ** -0.5
        scorer = TreeEnsemble(
            tuple(grown), ranked.calibration(votes, rarity, known), rarity.astype(self.dtype)
        )
        logits = scorer.logits(votes).top(votes.labels.shape[1])
        sizes = np.diff(self._labels.positive.indptr)[self._labels.labelled]
        rule, value = ranked.rule(
            logits, known, self.metric, counts > 0, self.hierarchy, one_label=bool((sizes == 1).all())
        )
        if self._k:
            value = expected.ranking_value(logits[::-1], known, self.metric)
        elif RANKING_METRIC.fullmatch(self.metric):
            some = self._held[:: 1 + len(known) * known.n_labels // _RANKED_CELLS]
            value = expected.ranking_value(scorer.scores(rows.X[some]), self._labels.take(some), self.metric)
        return replace(scorer, rarity=((1 + counts) ** -0.5).astype(self.dtype)), rule, value

    def _model(
        self,
        rows: _Rows,
        grown: list[LabelTree],
        proposals: list[Scores],
        started: float,
        *,
        kept: bool = True,
    ) -> AutoModel:
        scorer, rule, value = self._judged(rows, grown, proposals)
        best = scorer.logits(tree_ensemble.mean_votes(proposals)).top(min(RATED_LABELS, scorer.n_labels))
        alone = value if len(grown) == 1 else self._judged(rows, grown[-1:], proposals[-1:])[2]
        name = f"label tree {len(grown)}" + f", first words weighted {rows.first_weight:g}" * bool(
            rows.first_weight
        )
        together = value if kept else self._tried[-1].together
        self._tried.append(_Tried(name, alone, together, time.monotonic() - started, kept))
        self.say(
            f"{self.clock.elapsed:6.1f} s  {self.metric} {together:.4f} so far; {alone:.4f} alone for {name}"
        )
        model = AutoModel(
            _schema=self._store.schema,
            _features=self._store.features(self._analysers, [rows.transform.step]),
            _scorer=scorer,
            _rule=rule,
            _hyperparameters=({"learner": KEY, "first_words": rows.first_weight},) * len(grown),
            _estimate=np.array(value),
            _tag_rates=best.as_sparse(expit(best.values), scorer.n_labels).mean(axis=0, dtype=np.float64),
            _tag_rows=len(self._held),
            _tried=(),
            _results={},
        )
        return self._with_results(model)

    def _with_results(self, model: AutoModel) -> AutoModel:
        names, *columns = zip(*self._tried, strict=True)
        return replace(
            model, _tried=names, _results=dict(zip(_Tried._fields[1:], map(np.array, columns), strict=True))
        )


def _held_out(groups: np.ndarray, labels: Labels, seed: int) -> np.ndarray:
    """Return the rows of random groups. One that is larger than the whole share comes last."""
    counted = labels.labelled & (labels.weights > 0)
    sizes = np.bincount(groups, counted)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    wanted = min(_HELD_SHARE * counted.sum(), _MOST_HELD)
    order = order[np.argsort(sizes[order] > wanted, kind="stable")]
    chosen = order[: max(np.searchsorted(np.cumsum(sizes[order]), wanted, "right"), 1)]
    return np.flatnonzero(np.isin(groups, chosen) & counted)
