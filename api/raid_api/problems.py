"""Every error as an RFC 9457 problem document."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict
from sqlalchemy.exc import ProgrammingError
from starlette.exceptions import HTTPException

from raid_engine import InputError
from raid_engine.errors import describe_validation_error
from raid_store.database_errors import get_sqlstate, is_disk_full, is_outage
from raid_store.errors import (
    Conflict,
    NotFound,
    NotReady,
    QueueFull,
    QuotaExceeded,
    StorageFull,
    StoreError,
)
from raid_store.runs import Status

MEDIA_TYPE = "application/problem+json"

log = structlog.get_logger()

_UNKNOWN_ROUTE_DETAIL = "no route has this method and path; /docs lists them"
_STATUS_BY_ERROR_TYPE = {
    QuotaExceeded: 403,
    NotFound: 404,
    Conflict: 409,
    QueueFull: 429,
    NotReady: 503,
    StorageFull: 507,
}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "2"},
}
_STATUS_DESCRIPTIONS = {
    400: "The body cannot be parsed",
    401: "The key is missing, unknown or revoked",
    403: "The key is read-only, the storage quota is used up, or the request is not local",
    404: "The resource does not exist, or belongs to another owner",
    408: "The body arrived too slowly",
    409: "The resource's state does not allow this",
    413: "The body is too large",
    422: "The request, the table or the spec is invalid",
    429: "Too many of the owner's runs are queued",
    503: "The database is unavailable, or has another schema",
    507: "The service's disk is full",
}


class Problem(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """Stable, for programs."""
    detail: str
    """The cause and the remedy, for people."""
    run_status: Status | None = None
    """When a run has no result."""


class HttpError(HTTPException):
    """An error of the HTTP layer, with a stable `code`."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, detail)
        self.code = code


def describe_problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the `responses` entries of a route that may fail with `statuses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {"description": _STATUS_DESCRIPTIONS[status], "content": content}
        for status in statuses
    }


def build_problem_response(error: Exception) -> Response:
    match error:
        case InputError():
            return _build_response(422, error.code, error.detail)
        case StoreError():
            return _build_response(
                _STATUS_BY_ERROR_TYPE[type(error)],
                error.code,
                error.detail,
                extensions=error.extensions,
            )
        case RequestValidationError():
            is_spec_error = all(entry["loc"][:2] == ("body", "spec") for entry in error.errors())
            detail = "; ".join(_describe_validation_entry(entry) for entry in error.errors()[:10])
            return _build_response(
                422, "invalid_spec" if is_spec_error else "invalid_request", detail
            )
        case HTTPException(__cause__=OSError() as cause) if is_disk_full(cause):
            return build_problem_response(cause)
        case HTTPException():
            code = getattr(error, "code", HTTPStatus(error.status_code).name.lower())
            detail = _UNKNOWN_ROUTE_DETAIL if error.status_code in (404, 405) else error.detail
            return _build_response(error.status_code, code, detail, error.headers)
    log.error("request failed", exc_info=error)
    return _build_response(*_classify_failure(error))


def _classify_failure(error: Exception) -> tuple[int, str, str]:
    """Return the status, code and detail of an exception that the service did not raise."""
    if is_outage(error):
        return 503, "database_unavailable", "the database is unavailable; retry later"
    if is_disk_full(error):
        return 507, StorageFull().code, StorageFull().detail
    if isinstance(error, ProgrammingError):
        return 503, "schema_mismatch", "the database rejected a query; see /readyz"
    if sqlstate := get_sqlstate(error):
        return 500, "database_error", f"the database rejected a statement with code {sqlstate}"
    return 500, "internal_error", "the service failed; its log has this X-Request-ID"


def _describe_validation_entry(entry: Mapping[str, Any]) -> str:
    if entry["type"] == "json_invalid":
        return f"the body is not JSON: {entry['ctx']['error']} at character {entry['loc'][-1]}"
    if entry["loc"] == ("body",) and isinstance(entry["input"], bytes):
        return "send a JSON body, with `Content-Type: application/json`"
    field_path = ".".join(map(str, entry["loc"][1:] or entry["loc"]))
    return f"{field_path}: {describe_validation_error(entry)}"


def _build_response(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    extensions: Mapping[str, Any] | None = None,
) -> Response:
    title = HTTPStatus(status).phrase
    problem = Problem(title=title, status=status, code=code, detail=detail, **extensions or {})
    body = json.dumps(problem.model_dump(exclude_none=True))
    return Response(body, status, headers or _HEADERS_BY_STATUS.get(status), MEDIA_TYPE)
