"""Serves tags.jaxml: POST a JSON list of texts or of rows as objects, and get each one's tags.

gunicorn --preload --workers 2 --bind 127.0.0.1:8000 --pythonpath examples serve:app
"""

import json
from collections.abc import Callable
from typing import Any

import jaxml

# Loaded once, before the workers are forked. They share its memory.
model = jaxml.load("tags.jaxml")


def app(request: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
    answer: Any
    try:
        status, answer = "200 OK", jaxml.predict_tags(model, json.load(request["wsgi.input"]))
    except ValueError as error:
        status, answer = "400 Bad Request", {"error": str(error)}
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(answer).encode()]
