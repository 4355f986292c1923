"""`jaxml.fit`: its options, and the order of its work."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from jaxml.auto import holding_out, inputs, many_labels, screening, stacking
from jaxml.auto.blocks import BlockStore
from jaxml.auto.clock import Clock
from jaxml.auto.descriptions import Descriptions
from jaxml.auto.keywords import check_keywords
from jaxml.auto.learners import Learner, restored
from jaxml.auto.search import Search
from jaxml.auto.task import Task, assign_folds
from jaxml.data.checks import as_count, as_dtype, as_number, as_weights, check_same_rows
from jaxml.data.dataset import Dataset
from jaxml.data.labels import Labels
from jaxml.data.table import Table
from jaxml.datasets import parents
from jaxml.errors import InputError, Message, Option, counted
from jaxml.features.terms import Tokenize
from jaxml.model.auto import AutoModel
from jaxml.model.hierarchy import Hierarchy
from jaxml.model.rule import METRICS, RANKING_METRIC
from jaxml.model.targets import with_target_of
from jaxml.runtime import memory, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.warning import warn
from jaxml.selection.folds import as_groups

# Word pairs give way to words alone when merely splitting the texts took this share of the time left.
_SHARE_FOR_TOKENS = 0.05
# A base model that only files of earlier releases have.
_EARLIER_SVM = "kernel_svm"
# A longer time than this multiple of the limit earns a warning.
_OVERRUN = 1.15
# The fewest arrays of a score for each cell that any fit holds at once.
_SCORE_COPIES = 5


def fit(
    X: Any,
    Y: Any = None,
    *,
    metric: str | None = None,
    time_limit: float | None = None,
    groups: Any = None,
    seed: int = 0,
    embedder: Any = None,
    like: AutoModel | None = None,
    hierarchy: Any = None,
    label_descriptions: Any = None,
    keep_rows: bool = False,
    sample_weight: Any = None,
    dtype: Any = "float32",
    memory_budget: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> AutoModel:
    """Train the best model that jaxml can find for raw rows, within a time limit.

    Parameters
    ----------
    X : array, sparse matrix, table, list of texts, Dataset or a file's path
        Pass the rows as they are. The model does its own scaling, imputation and encoding of categories
        and text.
    Y : indicator matrix, lists of tags, or the names of columns of X
        NaN means not known.
    metric : {"micro_f1", "macro_f1", "example_f1", "hamming_loss", "exact_match", "accuracy"}
        What `predict` chooses its labels for. By default "micro_f1", or the metric of `like`. It may also be
        "ranking_loss", or "precision@K" or "ndcg@K" with a number for K. `estimate` is then that metric, and
        `predict` chooses its labels for micro F1.
    time_limit : seconds, optional
        Without one, the search ends when more time no longer helps, and a seed always gives the same model.
    groups : (rows,) array or the name of a column of X, optional
        Rows of one group are held out together, as duplicates and near-duplicates are.
    seed : int
        Decides the folds, the landmarks and every other draw.
    embedder : str or path, optional
        A sentence-transformers model, whose embeddings of the texts are tried as a base model.
    like : Model, optional
        An earlier result of `fit`. Its base models are trained on these rows, with no search.
    hierarchy : dict or path, optional
        Each child label's parent, or a list of them: a dict, a table with the columns `child` and `parent`,
        or Mulan's nested XML. A child then implies its parents. By default that of `like`.
    label_descriptions : dict or path, optional
        Each label's name in words, or a description: a dict, or a table of those two columns. The linear
        models learn each as one more text, which helps rare labels.
    keep_rows : bool
        Whether the model may hold training rows, which can add half a point of F1. Anyone with its file can
        then recover those rows.
    sample_weight : (rows,) array, optional
        Only the ratios count.
    dtype, memory_budget, devices
        As in `svm.train`. The devices must be this process's own.
    progress : bool, optional
        Whether to write the reader's notes, and a line for each base model, to standard error. By default
        only on a terminal.
    **options
        Those of `datasets.read`, such as `ignore`, `text` and `categorical`.

    Returns
    -------
    Model
        For `jaxml.predict`, `predict_proba` and `predict_tags`, with `estimate`, `columns`, `held_out` and
        `results`.

    Examples
    --------
    >>> model = jaxml.fit("tickets.csv", "tags", time_limit=60)
    >>> jaxml.predict_tags(model, ["I was charged twice"])
    [['billing', 'refund']]
    """
    check_keywords(fit, options)
    shown = (sys.stderr is not None and sys.stderr.isatty()) if progress is None else progress
    say = (lambda line: print(line, file=sys.stderr, flush=True)) if shown else lambda line: None
    request = Request.checked(
        metric, time_limit, seed, embedder, like, dtype, memory_budget, devices, hierarchy, keep_rows
    )
    check_same_rows(X, groups, "groups")
    check_same_rows(X, sample_weight, "sample_weight")
    data, groups = inputs.rows(X, Y, groups, like, options)
    for note in data.notes:
        say(note)
    return request.fit(data, groups, sample_weight, say, descriptions=label_descriptions)


@dataclass(frozen=True)
class Request:
    """The checked options of one call. Its clock starts when it is made."""

    metric: str
    clock: Clock
    seed: int
    embedder: Any
    like: AutoModel | None
    dtype: np.dtype
    backend: Backend  # the host
    accelerator: Backend | None
    pairs: parents.Pairs
    keep_rows: bool

    @classmethod
    def checked(
        cls,
        metric: Any = None,
        time_limit: Any = None,
        seed: Any = 0,
        embedder: Any = None,
        like: Any = None,
        dtype: Any = "float32",
        memory_budget: Any = None,
        devices: Any = None,
        hierarchy: Any = None,
        keep_rows: Any = False,
    ) -> Request:
        clock = Clock(math.inf if time_limit is None else as_number(time_limit, "time_limit", above=0))
        if like is not None:
            if not isinstance(like, AutoModel):
                raise InputError(Option("like"), " is not a model that fit made. Pass one, or leave it out.")
            if embedder is not None:
                raise InputError(Option("like"), " has made the choices. Leave out ", Option("embedder"), ".")
            embedder = like._features.embedder
        metric = (like.metric if like else "micro_f1") if metric is None else metric
        if not isinstance(metric, str) or not (metric in METRICS or RANKING_METRIC.fullmatch(metric)):
            known = ", ".join(map(repr, (*METRICS, "ranking_loss", "precision@5", "ndcg@5")))
            raise InputError(Option("metric"), f" is {metric!r}. Pass one of {known}, with any k up to 999.")
        backend = Backend.of(devices, memory_budget)
        if backend.processes.size > 1:
            raise InputError("fit runs in one process. Pass devices=jax.local_devices().")
        earlier = like._rule.hierarchy.named(like.label_names or ()) if like else []
        pairs = earlier if hierarchy is None else parents.pairs_in(hierarchy)
        if not isinstance(keep_rows, bool | np.bool_):
            raise InputError(Option("keep_rows"), f" is {keep_rows!r}. Pass True or False.")
        seed = as_count(seed, "seed")
        accelerator = None if backend.devices[0].platform == "cpu" else backend
        host = backend if accelerator is None else Backend.of("cpu", memory_budget)
        return cls(
            metric, clock, seed, embedder, like, as_dtype(dtype), host, accelerator, pairs, bool(keep_rows)
        )

    def fit(
        self,
        data: Dataset,
        groups: Any,
        sample_weight: Any,
        say: Callable[[str], None],
        on_ctrl_c: Any = None,
        descriptions: Any = None,
    ) -> AutoModel:
        """With `on_ctrl_c`, the first Ctrl-C after the first base model calls it and only ends the search."""
        data, hierarchy = parents.applied(self.pairs, data)
        labels = _weighted(data, sample_weight)
        needed = _SCORE_COPIES * math.prod(labels.shape) * self.dtype.itemsize
        arguments = data._table, labels, hierarchy, groups, descriptions, say, on_ctrl_c
        if many_labels.suits(labels, self.like, needed <= self.backend.budget):
            model, labels = self._with_trees(*arguments)
        else:
            memory.require("Scoring every row and label", needed, self.backend.budget)
            model, labels = self._stacked(*arguments)
        say(f"{self.clock.elapsed:6.1f} s  {self.metric} {model.estimate:.4f} is the estimate for new rows.")
        _advise(model, labels, self.clock)
        return with_target_of(self.like, model)

    def _with_trees(
        self,
        table: Table,
        labels: Labels,
        hierarchy: Hierarchy,
        groups: Any,
        descriptions: Any,
        say: Any,
        on_ctrl_c: Any,
    ) -> tuple[AutoModel, Labels]:
        if self.embedder is not None:
            raise InputError(
                f"A model of {labels.n_labels:,} labels learns only from words. Leave out ",
                Option("embedder"),
                ".",
            )
        labels = hierarchy.implied(labels) if hierarchy else labels
        if (rows := many_labels.affordable_rows(table, self.clock, self.seed)) is not None:
            groups = None if groups is None else as_groups(groups, len(table))[rows]
            table, labels = table.take(rows), labels.take(rows)
        backend = self.accelerator or self.backend
        search = many_labels.TreeSearch(
            self.metric, hierarchy, self.seed, self.dtype, backend, self.clock, say
        )
        with threads.scope(self.backend.workers[0]), threadpool_limits(1, "blas"):
            return search.fit(table, labels, groups, descriptions, self.like, on_ctrl_c), labels

    def _stacked(
        self,
        table: Table,
        labels: Labels,
        hierarchy: Hierarchy,
        groups: Any,
        descriptions: Any,
        say: Any,
        on_ctrl_c: Any,
    ) -> tuple[AutoModel, Labels]:
        signs = labels.signs * (labels.weights > 0)[:, None]
        labels = Labels.of_signs(hierarchy.signs(signs) if hierarchy else signs, labels.weights)
        store = BlockStore(screening.screened(table, labels), labels, self.embedder)
        described = Descriptions.of(descriptions, store.schema)
        analysers = self._first_analysers(store)
        store.blocks(analysers)
        memory.require("Holding the prepared features", store.held_bytes() * 3 // 2, self.backend.budget)
        # Our own threads fill the cores, and those of BLAS would only spin beside them.
        with threads.scope((self.accelerator or self.backend).workers[0]), threadpool_limits(1, "blas"):
            together, equal, doubt = holding_out.grouping(store, labels, groups)
            labels = replace(labels, groups=together)
            folds = assign_folds(labels, self.seed)
            task = Task(
                store,
                labels,
                folds,
                self.metric,
                self.seed,
                self.dtype,
                self.backend,
                hierarchy,
                self.keep_rows,
                self.accelerator,
                described,
            )
            search = Search(task, self.clock, say, repeats=doubt is not None)
            try:
                if learners := self._usable(task):
                    search.repeat(learners)
                else:
                    search.explore(analysers)
                model = stacking.model(search, equal)
            except KeyboardInterrupt:
                if on_ctrl_c is None or not search.selection.models:
                    raise
                on_ctrl_c()
                model = stacking.model(search, equal)
            if doubt is not None:
                search.repeats = False
                new = stacking.estimate_for(doubt.groups, model, search)
                model = replace(model, _estimate=np.array(doubt.settled(model.estimate, new, self.metric)))
        return model, labels

    def _earlier_learners(self) -> list[Learner]:
        stored = self.like._hyperparameters if self.like else ()
        return [restored(data) for data in stored if data.get("learner") != _EARLIER_SVM]

    def _usable(self, task: Task) -> list[Learner]:
        """Return those base models of `like` that can be trained again, and say why others cannot."""
        learners = self._earlier_learners()
        if self.like is not None and len(learners) < len(self.like._hyperparameters):
            warn("The earlier model's kernel SVM is left out, as fit no longer trains one.")
        if exposing := [one for one in learners if not self.keep_rows and one.needs_rows(task)]:
            names = "; ".join(one.name(task) for one in exposing)
            warn(
                Message(
                    f"These of the earlier base models would hold training rows, and are left out: {names}. "
                    "To allow that, pass ",
                    Option("keep_rows", True),
                    ".",
                )
            )
        return [one for one in learners if one not in exposing and one.is_available()]

    def _first_analysers(self, store: BlockStore) -> tuple[str, ...]:
        if not store.texts:
            return ()
        earlier = [one.analysers for one in self._earlier_learners() if set(one.analysers) - {"embedding"}]
        if earlier:
            return min(earlier, key=len)
        started = time.monotonic()
        for column in store.texts:
            store.run(Tokenize(column))
        if time.monotonic() - started < _SHARE_FOR_TOKENS * self.clock.left():
            with contextlib.suppress(InputError):  # there are no features when no word occurs in two rows
                store.blocks(("pairs",))
                return ("pairs",)
        return ("words",)


def _weighted(data: Dataset, sample_weight: Any) -> Labels:
    if (labels := data._labels) is None:
        raise InputError("There are no labels. Pass them as Y, or pass the names of their columns.")
    weights = as_weights(sample_weight, len(data))
    if not weights[labels.labelled].any():
        raise InputError("No row has both a known label and a weight above zero. Check those.")
    # The regularisation strengths are set for weights of about 1.
    return Labels(labels.positive, labels.unknown, weights / weights[weights > 0].mean())


def _advise(model: AutoModel, labels: Labels, clock: Clock) -> None:
    if len(constant := np.flatnonzero(labels.class_weights().min(axis=0) == 0)):
        warn(
            f"No two known rows differ on {counted(len(constant), 'label')}, so nothing is learnt and "
            f"the answer is always the same: {model._schema.describe_labels(constant)}."
        )
    if clock.elapsed > _OVERRUN * clock.limit:
        warn(
            Message(
                f"The quickest model overran the time limit of {clock.limit:g} s: it took "
                f"{clock.elapsed:.1f} s. Raise ",
                Option("time_limit"),
                " to give the search some room.",
            )
        )
