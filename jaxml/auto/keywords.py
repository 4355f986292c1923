"""The message for a keyword that `fit` does not have."""

from __future__ import annotations

import dataclasses
import difflib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from jaxml.io.options import Options

# Other libraries' names for options, which are too unlike ours for the spelling to show what was meant.
_ELSEWHERE = {
    "random_state": "seed",
    "random_seed": "seed",
    "timeout": "time_limit",
    "time_budget": "time_limit",
    "max_time": "time_limit",
    "scoring": "metric",
    "verbose": "progress",
    "y": "Y",
}


def check_keywords(function: Callable[..., Any], given: Iterable[str]) -> None:
    """Raise a TypeError unless each keyword is the function's own or an option for reading its rows."""
    own = [
        name for name, one in inspect.signature(function).parameters.items() if one.kind != one.VAR_KEYWORD
    ]
    known = [*own, *(field.name for field in dataclasses.fields(Options))]
    for name in given:
        if name not in known:
            close = (
                [_ELSEWHERE[name]] if name in _ELSEWHERE else difflib.get_close_matches(name, known, 1, 0.7)
            )
            remedy = f"Did you mean {close[0]}?" if close else f"Its options are {', '.join(known)}."
            raise TypeError(f"{function.__name__} has no option {name!r}. {remedy}")
