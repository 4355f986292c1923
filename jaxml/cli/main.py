"""The command's entry point, and the only place that changes process-wide settings."""

from __future__ import annotations

import gc

from jaxml.cli import cache, outputs, signals
from jaxml.cli.commands import jaxml

# Importing and tracing make many objects and little garbage, so looking for cycles less often saves time.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    outputs.secure()
    signals.end_by_exception()
    cache.switch_on()
    try:
        # On Windows, click would replace a pattern for columns, such as "label*", by the files that match it.
        jaxml(prog_name="jaxml", windows_expand_args=False)
    finally:
        gc.freeze()  # spares the interpreter a last search through all of JAX's objects
