"""The warning for texts that give a model nothing to predict from."""

from __future__ import annotations

from jaxml.errors import counted
from jaxml.runtime.warning import warn


class BlankTexts(UserWarning):
    """Its one argument counts the rows, so that the command can add up the blocks of a file."""

    def __str__(self) -> str:
        return (
            f"In {counted(self.args[0], 'row')} the text is empty or has no word that training had, "
            "so the labels there say little about it."
        )


def warn_of_blank_texts(count: int) -> None:
    """Warn about `count` rows, if there are any."""
    if count:
        warn(BlankTexts(count))
