"""The terms of a text in any script, and their TF-IDF.

Saved models hold these kinds by name, so what a kind finds in a text must never change.
"""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex
from scipy import sparse

from jaxml.data.cells import tidy
from jaxml.errors import InputError, Option, several

_ON_OFFER = ("words", "pairs", "characters")
_HAN = r"\p{Han}"
_UNSPACED = r"\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# No dictionary is at hand to cut these scripts into words, so letters and pairs of letters stand in.
# Korean has spaces, but joins its particles to the word.
_LETTER = rf"[[{_HAN}{_UNSPACED}\p{{Hangul}}]&&\p{{L}}]"
_WORD = regex.compile(rf"{_LETTER}\p{{M}}*+|[\w--{_LETTER}]{{2,}}", regex.V1)
_MERE_SOUND = regex.compile(f"[{_UNSPACED}]")
_TWO_LETTERS = regex.compile(rf"(?:{_LETTER}\p{{M}}*+){{2}}", regex.V1)
_SPACED = rf"[\w--[{_HAN}{_UNSPACED}]]+"
_WRITTEN = regex.compile(rf"({_SPACED}(?:['\u2019]{_SPACED})*|(?=\S)\X)", regex.V1)
_PLAIN_WORD = re.compile(r"\w\w+")
# Writers put these in or leave them out at will: Arabic and Hebrew vowels, and invisible hints.
_OPTIONAL = regex.compile(
    r"[[\u0591-\u05c7\u064b-\u065f\u0670]&&\p{Mn}]|[\u0640\u00ad\u200c-\u200f\ufe0f]|(?<=i)\u0307", regex.V1
)
_CHARACTERS_IN_A_WORD = {regex.compile(_HAN): 1.5, _MERE_SOUND: 3}
# In fewer rows than this, most useful terms occur only once.
_ROWS_TO_DROP_RARE_TERMS = 100


def length_in_words(text: str) -> float:
    """An estimate, where a script has no spaces."""
    scripts = () if text.isascii() else _CHARACTERS_IN_A_WORD.items()
    return max(len(text.split()), sum(len(script.findall(text)) / size for script, size in scripts))


def without_each_word(text: str) -> Iterator[tuple[str, str]]:
    """Each different word or sign as it is first written, and the text with a gap wherever it stood."""
    pieces, places = _WRITTEN.split(text), dict[str, list[int]]()
    for i in range(1, len(pieces), 2):
        places.setdefault(_folded(pieces[i]), []).append(i)
    for own in places.values():
        rest = list(pieces)
        for i in own:
            rest[i] = " "
        yield pieces[own[0]], "".join(rest)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _OPTIONAL.sub("", unicodedata.normalize("NFKC", text).casefold()).replace("\u200b", " ")


def _units(text: str) -> list[str]:
    return (_PLAIN_WORD if text.isascii() else _WORD).findall(_folded(text))


def _words(text: str) -> list[str]:
    if text.isascii():
        return _units(text)
    words = itertools.filterfalse(_MERE_SOUND.match, _units(text))
    return [*words, *_TWO_LETTERS.findall(_folded(text), overlapped=True)]


def _words_and_pairs(text: str) -> list[str]:
    units = _units(text)
    return units + list(map(" ".join, itertools.pairwise(units)))


def _unmarked_words(text: str) -> list[str]:
    """The words of format 1, which end at every combining mark."""
    return _PLAIN_WORD.findall(tidy(text).lower())


class Kind(NamedTuple):
    noun: str
    mark: str  # between a column's name and the term, in a feature's name
    counting: dict[str, Any]  # CountVectorizer's settings
    sublinear: bool = False
    fewest_rows: int = 1
    most_terms: int = 50_000  # rarer ones add width and little else
    pieces: Callable[[str], list[str]] | None = None  # each different piece is counted once, for speed


KINDS = {
    "words": Kind("word", ":", {"analyzer": _words}),
    "pairs": Kind("words and word pair", ":", {"analyzer": _words_and_pairs}, True, 2, 500_000),
    "characters": Kind(
        "character n-gram",
        "~",
        {"analyzer": "char_wb", "ngram_range": (1, 4), "lowercase": False},
        True,
        3,
        500_000,
        lambda text: _folded(text).split(),
    ),
    "unmarked words": Kind("word", ":", {"analyzer": _unmarked_words}),
}


def checked_terms(terms: Any, embedder: Any) -> tuple[str, ...]:
    listed = isinstance(terms, list | tuple | set) and all(isinstance(term, str) for term in terms)
    names = {name.strip() for name in (terms if listed else str(terms).split(","))} - {"none"}
    if not names <= set(_ON_OFFER) or not (names or embedder):
        raise InputError(
            Option("terms"),
            f' is {terms!r}. Pass any of {several(_ON_OFFER)}, or "none" together with ',
            Option("embedder"),
            ".",
        )
    return tuple(name for name in _ON_OFFER if name in names and not (name == "words" and "pairs" in names))


def fit(texts: Sequence[str], kind: Kind) -> tuple[tuple[str, ...], np.ndarray]:
    """The vocabulary and each term's smoothed inverse document frequency."""
    spread, pieces = _cut(texts, kind)
    counts, terms = _all_counts(pieces, kind.counting)
    rows = np.bincount((counts if spread is None else spread @ counts).indices, minlength=len(terms))
    commonest = np.sort(np.argsort(-rows, kind="stable")[: kind.most_terms])
    kept = commonest[rows[commonest] >= (kind.fewest_rows if len(texts) >= _ROWS_TO_DROP_RARE_TERMS else 1)]
    return tuple(terms[kept]), np.log((1 + len(texts)) / (1 + rows[kept])) + 1


class TfIdf:
    """Term counts times their weights, in rows of unit length."""

    def __init__(self, kind: Kind, vocabulary: tuple[str, ...], weights: np.ndarray) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        self._kind, self._weights = kind, weights
        self._counter = CountVectorizer(vocabulary=vocabulary, dtype=np.float64, **kind.counting)

    def __call__(self, texts: Sequence[str]) -> sparse.csr_array:
        from sklearn.preprocessing import normalize

        spread, pieces = _cut(texts, self._kind)
        if not (len(pieces) and len(self._weights)):
            return sparse.csr_array((len(texts), len(self._weights)))
        X = sparse.csr_array(self._counter.transform(pieces))
        if spread is not None:
            X = (spread @ X).tocsc().tocsr()  # the quickest way to sorted indices
        X.data = (1 + np.log(X.data) if self._kind.sublinear else X.data) * self._weights[X.indices]
        return normalize(X, copy=False)


def _cut(texts: Sequence[str], kind: Kind) -> tuple[sparse.csr_array | None, Any]:
    """How often each text has each piece, and the pieces."""
    return (None, texts) if kind.pieces is None else _all_counts(texts, {"analyzer": kind.pieces})


def _all_counts(texts: Any, counting: dict[str, Any]) -> tuple[sparse.csr_array, np.ndarray]:
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(dtype=np.float64, **counting)
    if not any(map(counter.build_analyzer(), texts)):  # which scikit-learn refuses
        return sparse.csr_array((len(texts), 0)), np.array([], object)
    return sparse.csr_array(counter.fit_transform(texts)), counter.get_feature_names_out()
