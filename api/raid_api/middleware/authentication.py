"""Authentication, which precedes routing and reading the body, so that it covers every route."""

import ipaddress
import re
from functools import partial

import structlog
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from raid_api.batching import BatchLoader
from raid_api.problems import HttpError
from raid_store.database import Database
from raid_store.keys import Caller, find_callers, has_keys

PUBLIC_PATH_PATTERN = re.compile(r"/(healthz|readyz|openapi\.json|docs|docs/static/[\w.-]+)?")
READ_METHODS = ("GET", "HEAD")

_HOST_PATTERN = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")
_CREATE_KEY_REMEDY = "make a key with `raid keys create NAME`"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AuthenticationMiddleware:
    """Rejects the request, or stores its owner in the request's state."""

    def __init__(self, app: ASGIApp, database: Database, is_key_required: bool) -> None:
        self._app = app
        self._callers = BatchLoader(partial(find_callers, database))
        self._any_keys = BatchLoader[None, bool](lambda _: {None: has_keys(database)})
        self._is_key_required = is_key_required

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if (
                non_local_error := _find_non_local_error(scope, headers)
            ) and not await self._has_keys():
                raise non_local_error
            if not PUBLIC_PATH_PATTERN.fullmatch(scope["path"]):
                caller = await self._identify_caller(headers.get("authorization"))
                structlog.contextvars.bind_contextvars(owner=caller.owner)
                if caller.read_only and scope["method"] not in READ_METHODS:
                    raise HttpError(403, "read_only_key", "this key may only read")
                scope.setdefault("state", {})["owner"] = caller.owner
        await self._app(scope, receive, send)

    async def _identify_caller(self, authorization: str | None) -> Caller:
        if authorization is None and not await self._has_keys():
            return Caller()
        scheme, _, key = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise HttpError(401, "key_required", "send a key as `Authorization: Bearer KEY`")
        caller = await self._callers.get(key.strip())
        if caller is None:
            raise HttpError(401, "invalid_key", "this key is unknown or revoked")
        return caller

    async def _has_keys(self) -> bool:
        """Return whether any key exists. Keys are never deleted, so True is cached."""
        if not self._is_key_required and await self._any_keys.get(None):
            self._is_key_required = True
        return self._is_key_required


def _find_non_local_error(scope: Scope, headers: Headers) -> HttpError | None:
    """Return the error for a remote or cross-origin request to a service without keys."""
    peer_address = scope["client"][0] if scope.get("client") else ""
    if not is_loopback(peer_address) or "forwarded" in headers or "x-forwarded-for" in headers:
        return HttpError(403, "loopback_only", f"to serve other machines, {_CREATE_KEY_REMEDY}")
    host = headers.get("host", "")
    host_match = _HOST_PATTERN.fullmatch(host)
    if not (host_match and is_loopback(host_match[1] or host_match[2])):
        return HttpError(
            403, "foreign_host", f"to serve a Host other than localhost, {_CREATE_KEY_REMEDY}"
        )
    service_origin = f"{scope['scheme']}://{host}"
    is_cross_origin = (
        headers.get("origin", service_origin) != service_origin
        or headers.get("sec-fetch-site") == "cross-site"
    )
    if is_cross_origin and scope["method"] not in READ_METHODS:
        return HttpError(403, "cross_origin", f"to write from another origin, {_CREATE_KEY_REMEDY}")
    return None
