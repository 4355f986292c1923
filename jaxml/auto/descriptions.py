"""Labels' names or descriptions, each of which is one more training text for its label."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.auto.transforms import Transform
from jaxml.data.cells import as_text
from jaxml.data.labels import Labels
from jaxml.data.schema import Schema
from jaxml.datasets import reader
from jaxml.errors import InputError, Option, counted, several
from jaxml.features import text
from jaxml.features.steps import Computation
from jaxml.features.terms import FirstWords, TfIdf, Tokenize
from jaxml.io.options import Options

_OPTION = Option("label_descriptions")


class Descriptions(NamedTuple):
    texts: list[str]
    labels: Labels  # a row for each text

    @classmethod
    def of(cls, given: Any, schema: Schema) -> Descriptions | None:
        """Match a dict, a Series or a file to the labels. It may describe others too."""
        if given is None:
            return None
        given = _in_file(given, set(schema.label_names)) if isinstance(given, str | os.PathLike) else given
        if (not isinstance(given, Mapping) and getattr(given, "ndim", None) != 1) or not hasattr(
            given, "items"
        ):
            raise InputError(
                _OPTION, f" is a {type(given).__name__}. Pass a dict from each label to its text."
            )
        if not schema.text_columns:
            raise InputError(
                "No column is text, so ", _OPTION, " has no use. Name one with ", Option("text"), "."
            )
        position = {name: j for j, name in enumerate(schema.label_names)}
        found = [(position[name], own) for key, own in given.items() if (name := as_text(key)) in position]
        if odd := [own for _, own in found if not (isinstance(own, str | None) or own != own)]:
            raise InputError(_OPTION, f" holds a {type(odd[0]).__name__}. Give each label one string.")
        if not (found := [(j, own) for j, own in found if isinstance(own, str) and own.strip()]):
            raise InputError(_OPTION, f" describes none of the labels. Use their names: {several(position)}.")
        return cls([own for _, own in found], Labels.of_positions([[j] for j, _ in found], len(position)))

    def appended(self, transform: Transform, X: Any, labels: Labels) -> tuple[sparse.csr_array, Labels]:
        """Return the rows and labels with those of the descriptions below. Only their words are features."""
        tokens, known = text.tokenize(self.texts, text.NORMALISERS["fold"]), dict[Any, Any]()
        for source in transform.sources:
            terms = source.source if isinstance(source, FirstWords) else source
            if isinstance(terms, TfIdf):
                known[Tokenize(terms.of_column)] = tokens
            else:
                known[source] = sparse.csr_array((len(self.texts), source.width))
        own = sparse.csr_array(Computation(None, known=known)(transform.step), dtype=X.dtype)
        used = np.flatnonzero(np.diff(own.indptr))
        return sparse.vstack([X, own[used]], format="csr"), Labels.concatenate(
            [labels, self.labels.take(used)]
        )


def _in_file(path: Any, labels: set[str]) -> dict[str, str]:
    """Read a table of two columns. The one that has more of the labels names them."""
    table = reader.whole(path, Options.checked(labels=False, text="*"), None)._table
    if len(names := table.schema.text_columns) != 2:
        raise InputError(
            f"has {counted(len(names), 'column')}, so it is unclear which describes the labels. Give it a "
            "header "
            "and two: a label and its description.",
            file=str(path),
        )
    own, other = sorted(names, key=lambda name: -len(labels.intersection(table.texts(name))))
    table = reader.whole(path, Options.checked(labels=False, ids=own, text=other), None)._table
    return dict(zip(table.ids[own], table.texts(other), strict=True))
