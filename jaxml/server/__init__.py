"""A model as an HTTP service. It needs the extra `serve`, and works on the light install."""

from jaxml.server.app import create_app

__all__ = ["create_app"]
