"""Short messages between processes, and their signs of life, through JAX's coordinator.

A collective cannot be interrupted, and some wait forever for a process that has died. A wait here
always ends, so processes meet here before they start one.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Sequence
from typing import Any

import jax

# How often a process shows that it is alive, and how long a wait goes without looking at the others.
_PULSE_SECONDS = 0.25
# A process that is silent for this long is taken for dead. Less would condemn one that is only starved.
SILENCE_SECONDS = 20.0
# How long a process may take to reach the call, since it may still be reading its data.
ARRIVAL_SECONDS = 600.0
_DONE, _REFUSED, _FAILED = "done", "refused", "failed"


def lost(what: str) -> RuntimeError:
    return RuntimeError(
        f"{what}, so this call has no result. Read the other logs, then start every process again."
    )


def _coordinator() -> Any:
    # JAX has no public name for this client. Its own checkpointing reaches it in the same way.
    from jax._src.distributed import global_state

    return global_state.client


class Board:
    """What the processes of one call can all read. `name` must be new, and the same in each of them."""

    def __init__(self, name: str, processes: Sequence[int]) -> None:
        self._client, self._folder, self._me = _coordinator(), f"jaxml/{name}", jax.process_index()
        self._others = [process for process in processes if process != self._me]
        self._finished: set[int] = set()
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._pulse = threading.Thread(target=self._keep_watch, name="jaxml-pulse", daemon=True)
        self._pulse.start()

    def post(self, topic: str, message: bytes) -> None:
        self._client.key_value_set_bytes(f"{self._folder}/{topic}/{self._me}", message)

    def read(self, topic: str, process: int) -> bytes:
        """Waits for what `process` posts under `topic`."""
        while True:
            error, finished = self._error, process in self._finished
            try:
                key = f"{self._folder}/{topic}/{process}"
                return self._client.blocking_key_value_get_bytes(key, int(1000 * _PULSE_SECONDS))
            except jax.errors.JaxRuntimeError as failure:
                if "DEADLINE_EXCEEDED" not in str(failure):
                    raise lost("The coordinator, process 0, cannot be reached") from failure
            if error is not None:
                raise error
            if finished:
                raise ValueError(
                    f"Process {process} made another call. Make the same calls in every process."
                )

    def draw(self, topic: str) -> int:
        """The next of 0, 1, 2, ..., each of which goes to one process only."""
        return self._client.key_value_increment(f"{self._folder}/{topic}", 1) - 1

    def check(self) -> None:
        """Raises if another process has failed or has gone silent."""
        if self._error is not None:
            raise self._error

    def close(self, error: BaseException | None) -> None:
        """Tells the others how the call ended here. The last process to leave clears the board."""
        self._closing.set()
        self._pulse.join()
        if error is None:
            last_word = _DONE
        elif error is self._error:
            return  # the others learn of it at first hand
        elif isinstance(error, ValueError):
            last_word = f"{_REFUSED} {error}"
        else:
            last_word = f"{_FAILED} {error!r}"
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # nobody may be left to tell
            self._say(last_word)
            if self.draw("left") == len(self._others):
                self._client.key_value_delete(self._folder)

    def _say(self, word: str) -> None:
        self._client.key_value_set(f"{self._folder}/pulse/{self._me}", word, allow_overwrite=True)

    def _keep_watch(self) -> None:
        heard = dict.fromkeys(self._others, ("", time.monotonic()))
        for beat in itertools.count():
            try:
                self._say(str(beat))
                words = self._client.key_value_dir_get(f"{self._folder}/pulse")
            except jax.errors.JaxRuntimeError:
                self._error = self._error or lost("The coordinator, process 0, cannot be reached")
                return
            for key, word in words:
                if (process := int(key.rpartition("/")[2])) in heard and heard[process][0] != word:
                    heard[process] = word, time.monotonic()
            for process, (word, since) in heard.items():
                self._error = self._error or self._judge(process, word, time.monotonic() - since)
            if self._closing.wait(_PULSE_SECONDS):
                return

    def _judge(self, process: int, word: str, silence: float) -> Exception | None:
        kind, _, reason = word.partition(" ")
        if kind == _DONE:
            self._finished.add(process)
        elif kind == _REFUSED:
            return ValueError(f"In process {process}: {reason}")
        elif kind == _FAILED:
            return lost(f"Process {process} failed with {reason}")
        elif word and silence > SILENCE_SECONDS:
            return lost(f"Process {process} has not answered for {SILENCE_SECONDS:g} s and has probably died")
        elif silence > ARRIVAL_SECONDS:
            return lost(f"Process {process} has not made this call within {ARRIVAL_SECONDS:g} s")
        return None
