"""The FastAPI application."""

from __future__ import annotations

import logging
import os
from typing import Any

import anyio
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

import jaxml
from jaxml.data.checks import as_count
from jaxml.errors import InputError
from jaxml.model.model import Model, as_model
from jaxml.model.prediction import predict_tags
from jaxml.runtime.warning import muted
from jaxml.server import rows
from jaxml.server.rows import Refusal
from jaxml.storage.files import load

# More threads would only wait for Python's lock. A second lets small requests pass a large one.
_THREADS = 2
_ERROR = {
    "type": "object",
    "properties": {
        "error": {"type": "string"},
        "row": {"type": ["integer", "null"]},
        "field": {"type": ["string", "null"]},
    },
}


def create_app(model: Any = None, *, max_rows: int = 1000, max_bytes: int = 2**22) -> FastAPI:
    """Return an ASGI application with `POST /predict` and `GET /health`.

    Parameters
    ----------
    model : a model, or the path of a model file
        By default the file that the environment variable `JAXML_MODEL` names.
    max_rows, max_bytes : int
        Larger requests are refused with the status 413.

    Examples
    --------
    >>> app = create_app("tags.jaxml")
    """
    if model is None and not (model := os.environ.get("JAXML_MODEL")):
        raise InputError("There is no model. Pass one, or set JAXML_MODEL to its file.")
    model = as_model(load(model) if isinstance(model, str | os.PathLike) else model, "create_app")
    max_rows, max_bytes = (
        as_count(max_rows, "max_rows", at_least=1),
        as_count(max_bytes, "max_bytes", at_least=1),
    )
    app, limiter = (
        FastAPI(title="jaxml", version=jaxml.__version__, redoc_url=None),
        anyio.CapacityLimiter(_THREADS),
    )

    def answered(body: bytes) -> JSONResponse:
        return JSONResponse({"predictions": _predictions(model, rows.parsed(body, model, max_rows))})

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Says that the model is loaded."""
        return {"status": "ok"}

    @app.post("/predict", **_documented(model, max_rows))
    async def predict(request: Request) -> JSONResponse:
        """Returns each row's tags, with their probabilities if the model has any."""
        try:
            return await anyio.to_thread.run_sync(answered, await _body(request, max_bytes), limiter=limiter)
        except Refusal as refusal:
            return JSONResponse(refusal.content, refusal.status)
        except Exception as error:  # its message and its traceback could hold the request's contents
            logging.getLogger("jaxml.server").error("A request failed with %s.", type(error).__name__)
            return JSONResponse(Refusal(500, "The server failed.").content, 500)

    return app


async def _body(request: Request, max_bytes: int) -> bytes:
    too_large, body = (
        Refusal(413, f"The body has over {max_bytes:,} bytes. Send fewer rows at a time."),
        bytearray(),
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise too_large
    except ClientDisconnect:
        raise Refusal(400, "The body was cut short.") from None
    return bytes(body)


def _predictions(model: Model, given: list[Any], first: int = 0) -> list[dict[str, Any]]:
    is_calibrated = model._rule.calibration is not None
    try:
        with muted():  # a warning would quote the request
            found = predict_tags(model, given, probabilities=is_calibrated) if given else []
    except (ValueError, OverflowError) as error:
        if half := len(given) // 2:  # halving finds a row that is at fault by itself
            _predictions(model, given[:half], first)
            _predictions(model, given[half:], first + half)
            first += (getattr(error, "row", None) or 1) - 1  # one contradicts another
        column = getattr(error, "column", None)
        field = model._schema.names[column] if isinstance(column, int) else column
        raise Refusal(422, getattr(error, "cause", str(error)), first, field) from None
    return [{"tags": list(tags)} | ({"probabilities": tags} if is_calibrated else {}) for tags in found]


def _documented(model: Model, max_rows: int) -> dict[str, Any]:
    def content(schema: dict[str, Any]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    def holding(key: str, items: dict[str, Any], **limits: int) -> dict[str, Any]:
        return content(
            {
                "type": "object",
                "properties": {key: {"type": "array", "items": items} | limits},
                "required": [key],
            }
        )

    answer: dict[str, Any] = {"tags": {"type": "array", "items": {"type": "string"}}}
    if model._rule.calibration is not None:
        answer["probabilities"] = {"type": "object", "additionalProperties": {"type": "number"}}
    refusals = {400: "The body is not JSON.", 413: "The request is too large.", 422: "A row cannot be used."}
    return {
        "openapi_extra": {
            "requestBody": holding("rows", rows.described(model), maxItems=max_rows) | {"required": True}
        },
        "responses": {
            200: holding("predictions", {"type": "object", "properties": answer, "required": list(answer)})
        }
        | {status: content(_ERROR) | {"description": meaning} for status, meaning in refusals.items()},
    }
