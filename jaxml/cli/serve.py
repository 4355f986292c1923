"""`jaxml serve`"""

from __future__ import annotations

import signal
import socket
from typing import Any

from jaxml.cli.flags import given
from jaxml.cli.messages import say
from jaxml.errors import InputError

_DEFAULT_PORT = 8000
# After SIGTERM, open requests have this many seconds to finish.
_GRACE_SECONDS = 30


def run(flags: dict[str, Any]) -> None:
    try:
        import uvicorn

        from jaxml.server import create_app
    except ModuleNotFoundError as error:
        raise InputError(
            f'Serving needs the package {error.name}. In the jaxml checkout, run pip install ".[serve]", or '
            'for the light install pip install "./light[serve]".'
        ) from None
    app = create_app(flags["model"], **given(flags, "max_rows", "max_bytes"))
    host, port = flags["host"] or "127.0.0.1", _DEFAULT_PORT if flags["port"] is None else flags["port"]
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise InputError(
            f"Cannot listen on {host} port {port}: {reason}. Choose another --port or --host."
        ) from None
    # Accepted connections inherit this. Without it, an answer's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # The access log is off, since an address can hold a request's contents.
    settings = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=_GRACE_SECONDS
    )
    server = uvicorn.Server(settings)
    # uvicorn repeats a signal once it has shut down, and a stop that was asked for is no failure.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    say(
        f"Serving {flags['model']} on "
        f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    )
    with listener:
        server.run([listener])
