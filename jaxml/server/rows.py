"""The rows of a request: their description for OpenAPI, and their checks."""

from __future__ import annotations

from typing import Any

import msgspec

from jaxml.data.names import with_training_names
from jaxml.errors import counted, quoted
from jaxml.model.model import Model

_TYPES: dict[str, dict[str, Any]] = {
    "text": {"type": ["string", "null"]},
    "category": {"type": ["string", "number", "boolean", "null"]},
    "date": {"type": ["string", "null"], "description": "A date or a time, such as 2024-03-31."},
    "list": {"type": ["array", "string", "null"], "items": {"type": "string"}},
    "vector": {"type": ["array", "null"], "items": {"type": "number"}},
}
_FORMS: dict[type, str] = {str: "a string", dict: "an object", list: "a list"}


class Refusal(Exception):
    """A request that cannot be answered. `row` counts from 0."""

    def __init__(self, status: int, message: str, row: int | None = None, field: str | None = None) -> None:
        where = (
            ""
            if row is None
            else f"rows[{row}]" + ("" if field is None else f", field {quoted(field)}") + ": "
        )
        self.status, self.content = status, {"error": where + message, "row": row, "field": field}


def described(model: Model) -> dict[str, Any]:
    """Return the JSON schema of one row."""
    schema, forms = model._schema, list[dict[str, Any]]()
    if _takes(model, str):
        forms.append({"type": "string"})
    if _takes(model, dict):
        kinds, units = {column.name: _TYPES[column.kind] for column in schema.non_numeric}, dict(schema.units)
        number = ["number", *["null"] * (model._features is not None)]
        fields = {
            name: kinds.get(name, {"type": number + ["string"] * (name in units)}) for name in schema.names
        }
        forms.append({"type": "object", "properties": fields, "required": list(fields)})
    if _takes(model, list):
        sizes = {"minItems": schema.n_features, "maxItems": schema.n_features + len(schema.removed)}
        forms.append({"type": "array", "items": {"type": ["number", "null"]}} | sizes)
    return {"anyOf": forms}


def parsed(body: bytes, model: Model, max_rows: int) -> list[Any]:
    """Return the rows of a request, all of one form and with the model's columns."""
    try:
        content = msgspec.json.decode(body)
    except RecursionError:
        raise Refusal(
            400, "The body is nested too deeply. A field holds one value, or a list of them."
        ) from None
    except (msgspec.MsgspecError, ValueError) as error:
        raise Refusal(400, f"The body is not valid JSON ({error}).") from None
    if (
        not isinstance(content, dict)
        or content.keys() != {"rows"}
        or not isinstance(rows := content["rows"], list)
    ):
        raise Refusal(422, 'Send an object with one key, as in {"rows": [...]}.', field="rows")
    if len(rows) > max_rows:
        raise Refusal(
            413, f"There are {len(rows):,} rows. Send at most {max_rows:,} at a time.", field="rows"
        )
    forms = " or ".join(name for form, name in _FORMS.items() if _takes(model, form))
    for i, row in enumerate(rows):
        if not _takes(model, type(row)):
            raise Refusal(422, f"This model takes each row as {forms}.", i)
        if type(row) is not type(rows[0]):
            raise Refusal(422, f"The first row is {_FORMS[type(rows[0])]}. Send all rows in one form.", i)
    if rows and not isinstance(rows[0], str):
        check = _object if isinstance(rows[0], dict) else _numbers
        return [check(row, i, model) for i, row in enumerate(rows)]
    return rows


def _takes(model: Model, form: type) -> bool:
    schema = model._schema
    if form is str:
        return schema.n_features == len(schema.non_numeric) == 1
    return bool(schema.columns) if form is dict else form is list and not schema.non_numeric


def _object(row: dict[str, Any], i: int, model: Model) -> dict[str, Any]:
    for field, value in row.items():
        if any(isinstance(item, list | dict) for item in (value if isinstance(value, list) else [value])):
            raise Refusal(
                422, "It is nested too deeply. A field holds one value, or a list of them.", i, field
            )
    names, kinds = model._schema.names, {column.name: column.kind for column in model._schema.non_numeric}
    row = dict(zip(with_training_names(list(row), names), row.values(), strict=True))
    for name in names:
        if name not in row:
            raise Refusal(422, "It is absent. Send it, as null if its value is missing.", i, name)
        if isinstance(row[name], list) and kinds.get(name) not in ("list", "vector"):
            raise Refusal(422, f"It is a list. Send one {kinds.get(name, 'number')}.", i, name)
    return {name: row[name] for name in names}


def _numbers(row: list[Any], i: int, model: Model) -> list[Any]:
    schema = model._schema
    if len(row) == schema.n_features + len(schema.removed):
        row = [row[j] for j in schema.kept]
    if len(row) != schema.n_features:
        raise Refusal(422, f"It has {counted(len(row), 'value')}. Send {schema.n_features:,}.", i)
    for name, value in zip(schema.names, row, strict=True):
        if not isinstance(value, int | float | None):
            raise Refusal(422, "It is not a number.", i, name)
    return row
