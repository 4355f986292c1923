"""The terms of a text in any script.

Saved models hold the analysers and normalisers by name, so what they find in a text must never change.
"""

from __future__ import annotations

import array
import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data.cells import tidy
from jaxml.errors import InputError, Option, several

_ON_OFFER = ("words", "pairs", "characters")
_HAN = r"\p{Han}"
_UNSPACED = r"\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# No dictionary is at hand to cut these scripts into words, so letters and pairs of letters stand in.
# Korean has spaces, but joins its particles to the word.
_LETTER = rf"[[{_HAN}{_UNSPACED}\p{{Hangul}}]&&\p{{L}}]"
_WORD = rf"{_LETTER}\p{{M}}*+|[\w--{_LETTER}]{{2,}}"
_MERE_SOUND = f"[{_UNSPACED}]"
_TWO_LETTERS = rf"(?:{_LETTER}\p{{M}}*+){{2}}"
_SPACED = rf"[\w--[{_HAN}{_UNSPACED}]]+"
_WRITTEN = rf"({_SPACED}(?:['\u2019]{_SPACED})*|(?=\S)\X)"
_PLAIN_WORD = re.compile(r"\w\w+")
# Writers put these in or leave them out at will: Arabic and Hebrew vowels, and invisible hints.
_OPTIONAL = r"[[\u0591-\u05c7\u064b-\u065f\u0670]&&\p{Mn}]|[\u0640\u00ad\u200c-\u200f\ufe0f]|(?<=i)\u0307"
_CHARACTERS_IN_A_WORD = {_HAN: 1.5, _MERE_SOUND: 3}
_LONGEST_N_GRAM = 4


@functools.cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.V1)


def length_in_words(text: str) -> float:
    """Count a text's words. For a script without spaces, this is an estimate."""
    scripts = () if text.isascii() else _CHARACTERS_IN_A_WORD.items()
    return max(
        len(text.split()), sum(len(_compiled(script).findall(text)) / size for script, size in scripts)
    )


def without_each_word(text: str) -> Iterator[tuple[str, str]]:
    """Yield each different word or sign as it is first written, and the text with spaces in its place."""
    pieces, places = _compiled(_WRITTEN).split(text), dict[str, list[int]]()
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
    return _compiled(_OPTIONAL).sub("", unicodedata.normalize("NFKC", text).casefold()).replace("\u200b", " ")


# "lower" is what format 1 used. It keeps combining marks, at which its words then end.
NORMALISERS: dict[str, Callable[[str], str]] = {"fold": _folded, "lower": lambda text: tidy(text).lower()}


class Tokens(NamedTuple):
    """Lists of strings, with each different string held once."""

    strings: list[str]
    ids: np.ndarray  # positions in `strings`, one list after another
    starts: np.ndarray  # where each list starts in `ids`, and where the last one ends

    @classmethod
    def of(cls, lists: Iterable[Iterable[str]]) -> Tokens:
        number: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        ids, starts = array.array("i"), [0]
        for strings in lists:
            ids.extend(map(number.__getitem__, strings))
            starts.append(len(ids))
        return cls(list(number), np.asarray(ids), np.array(starts, sparse.get_index_dtype(maxval=len(ids))))

    def first(self, count: int) -> Tokens:
        """Return the first strings of each list."""
        return self._runs(self.starts[:-1], np.minimum(np.diff(self.starts), count))

    def take(self, rows: np.ndarray) -> Tokens:
        return self._runs(self.starts[rows], np.diff(self.starts)[rows])

    def _runs(self, firsts: np.ndarray, lengths: np.ndarray) -> Tokens:
        starts = np.r_[0, np.cumsum(lengths)].astype(self.starts.dtype)
        used, ids = np.unique(
            self.ids[np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])],
            return_inverse=True,
        )
        return Tokens([self.strings[i] for i in used.tolist()], ids.astype(self.ids.dtype), starts)

    def counts(self) -> sparse.csr_array:
        """Return (lists, strings), with one entry for each occurrence."""
        shape = len(self.starts) - 1, len(self.strings)
        return sparse.csr_array((np.ones(len(self.ids)), self.ids, self.starts), shape)


def tokenize(texts: Iterable[str], normalise: Callable[[str], str]) -> Tokens:
    """Split texts at white space. No word spans it, so each different token has to be analysed only once."""
    return Tokens.of(normalise(text).split() for text in texts)


def _units(token: str) -> list[str]:
    """Return the words, or the letters where a script has no spaces."""
    return (_PLAIN_WORD if token.isascii() else _compiled(_WORD)).findall(token)


def _words(token: str) -> list[str]:
    if token.isascii():
        return _units(token)
    return [
        *itertools.filterfalse(_compiled(_MERE_SOUND).match, _units(token)),
        *_compiled(_TWO_LETTERS).findall(token, overlapped=True),
    ]


def _n_grams(token: str) -> list[str]:
    padded = f" {token} "
    return [padded[i : i + n] for n in range(1, _LONGEST_N_GRAM + 1) for i in range(len(padded) - n + 1)]


class Analyser(NamedTuple):
    noun: str
    mark: str  # between a column's name and the term, in a feature's name
    terms: Callable[[str], list[str]]  # those of one token
    pairs: bool = False  # whether two terms in a row make another
    sublinear: bool = False
    fewest_rows: int = 1
    most_terms: int = 50_000  # rarer ones add width and little else


ANALYSERS = {
    "words": Analyser("word", ":", _words),
    "pairs": Analyser(
        "words and word pair", ":", _units, True, sublinear=True, fewest_rows=2, most_terms=500_000
    ),
    "characters": Analyser(
        "character n-gram", "~", _n_grams, sublinear=True, fewest_rows=3, most_terms=500_000
    ),
    "vocabulary": Analyser("word", ":", _words, sublinear=True, fewest_rows=2, most_terms=1_000_000),
    "unmarked words": Analyser("word", ":", _PLAIN_WORD.findall),
}


def count_terms(tokens: Tokens, analyser: str) -> tuple[sparse.csc_array, list[str]]:
    """Return how often each text has each term, and the terms, which are in no particular order."""
    if ANALYSERS[analyser].pairs:
        return _count_with_pairs(tokens, Tokens.of(map(ANALYSERS[analyser].terms, tokens.strings)))
    return count_words(tokens, analyser)


def count_words(tokens: Tokens, analyser: str) -> tuple[sparse.csc_array, list[str]]:
    """`count_terms` without any pairs."""
    terms = Tokens.of(map(ANALYSERS[analyser].terms, tokens.strings))
    return (tokens.counts() @ terms.counts()).tocsc(), terms.strings


def terms_of(tokens: list[str], analyser: Analyser) -> list[str]:
    """Return one text's terms, each as often as it occurs. For a few texts this is faster than counting."""
    terms = [term for token in tokens for term in analyser.terms(token)]
    return [*terms, *map(" ".join, itertools.pairwise(terms))] if analyser.pairs else terms


def _count_with_pairs(tokens: Tokens, terms: Tokens) -> tuple[sparse.csc_array, list[str]]:
    lengths, n_rows, words = np.diff(terms.starts)[tokens.ids], len(tokens.starts) - 1, terms.strings
    # All texts' words in their order, and the row of each.
    first = np.repeat(terms.starts[tokens.ids] - (np.cumsum(lengths) - lengths), lengths)
    sequence = terms.ids[first + np.arange(len(first))].astype(np.int64)
    rows = np.repeat(np.repeat(np.arange(n_rows, dtype=np.int32), np.diff(tokens.starts)), lengths)
    joined = rows[:-1] == rows[1:]
    pairs, pair_ids = np.unique((sequence[:-1] * len(words) + sequence[1:])[joined], return_inverse=True)
    names = words + [f"{words[pair // len(words)]} {words[pair % len(words)]}" for pair in pairs.tolist()]
    cells = (
        np.concatenate([rows, rows[1:][joined]]),
        np.concatenate([sequence, len(words) + pair_ids], dtype=np.int32),
    )
    return sparse.csc_array((np.ones(len(cells[0])), cells), (n_rows, len(names))), names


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
