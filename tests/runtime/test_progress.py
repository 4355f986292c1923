import io
import sys

import pytest

from jaxml.runtime import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(monkeypatch, wanted, stream):
    monkeypatch.setattr(sys, "stderr", stream)
    with progress.bar(wanted, 3, "Training") as tick:
        tick(3)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("wanted", "stream", "delay", "shows"),
    [
        (True, io.StringIO, 1e9, True),
        (False, Terminal, 0, False),
        (None, io.StringIO, 0, False),
        (None, Terminal, 1e9, False),
        (None, Terminal, 0, True),
    ],
)
def test_a_bar_shows_when_asked_for_or_for_slow_work_on_a_terminal(wanted, stream, delay, shows, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", delay)
    text = printed(monkeypatch, wanted, stream())
    assert "3/3" in text if shows else text == ""


def test_only_a_bar_that_was_asked_for_needs_tqdm(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    assert printed(monkeypatch, None, Terminal()) == ""
    with pytest.raises(ImportError, match="tqdm"):
        printed(monkeypatch, True, Terminal())
