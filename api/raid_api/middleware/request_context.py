"""Per-request context: the request id, the body's limits, error responses and the access log."""

import asyncio
import re
import secrets
import time

import structlog
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raid_api.problems import HttpError, build_problem_response
from raid_store.schema import is_id
from raid_store.settings import Settings

log = structlog.get_logger()

_REQUEST_ID_PATTERN = re.compile(r"[\w.-]{1,64}", re.ASCII)
_MIN_BYTES_PER_SECOND = 500
_RESPONSE_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


class RequestContextMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, start_time, status = Headers(scope=scope), time.perf_counter(), None
        supplied_id = headers.get("x-request-id", "")
        request_id = (
            supplied_id if _REQUEST_ID_PATTERN.fullmatch(supplied_id) else secrets.token_hex(8)
        )
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(request_id=request_id)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                request_id_header = (b"x-request-id", request_id.encode())
                message["headers"] = [*message["headers"], *_RESPONSE_HEADERS, request_id_header]
            await send(message)

        # Not redirected: behind a TLS proxy, the scheme of the redirect's URL is unknown.
        scope["path"] = scope["path"].rstrip("/") or "/"
        is_upload = scope["path"] == "/v1/datasets"
        limit = self._settings.max_upload_bytes if is_upload else self._settings.max_request_bytes
        limited_receive = _limit_body(
            receive, headers, limit, self._settings.client_timeout_seconds
        )
        try:
            await self._app(scope, limited_receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if status is not None:
                raise  # the response has started; closing the connection signals the error
            await build_problem_response(error)(scope, receive, send_with_headers)
        finally:
            _log_request(scope, status, time.perf_counter() - start_time)


def _limit_body(receive: Receive, headers: Headers, max_size: int, timeout: float) -> Receive:
    """Wrap `receive` to raise 413 past `max_size` bytes, and 408 if the body is too slow.

    Waiting draws on an allowance of up to `timeout` seconds, which each byte received replenishes.
    """
    declared_size, received_size = int(headers.get("content-length", 0)), 0
    allowance, is_complete = timeout, False
    size_detail = f"the body is over the limit of {max_size:,} bytes"

    async def receive_within_limits() -> Message:
        nonlocal received_size, allowance, is_complete
        if is_complete:
            return await receive()  # waits for a disconnection
        if declared_size > max_size:
            raise HttpError(413, "body_too_large", size_detail)
        start_time = time.monotonic()
        try:
            async with asyncio.timeout(allowance):
                message = await receive()
        except TimeoutError:
            detail = f"the body stalled, or arrived at under {_MIN_BYTES_PER_SECOND} bytes a second"
            raise HttpError(408, "request_timeout", detail) from None
        size, elapsed = len(message.get("body", b"")), time.monotonic() - start_time
        allowance = min(timeout, allowance - elapsed + size / _MIN_BYTES_PER_SECOND)
        received_size, is_complete = received_size + size, not message.get("more_body")
        if received_size > max_size:
            raise HttpError(413, "body_too_large", size_detail)
        return message

    return receive_within_limits


def _log_request(scope: Scope, status: int | None, seconds: float) -> None:
    """Log the route's pattern and valid ids. The URL is omitted: it may hold a key or a cell."""
    ids = {name: id for name, id in scope.get("path_params", {}).items() if is_id(id)}
    route = getattr(scope.get("route"), "path", None)
    milliseconds = round(1000 * seconds, 1)
    log.info("request", method=scope["method"], route=route, status=status, ms=milliseconds, **ids)
