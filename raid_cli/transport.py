"""HTTP requests that are retried across service restarts, with error responses as exceptions."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

from raid_cli.errors import ServiceError
from raid_engine import InputError

_RETRYABLE_STATUSES = (429, 502, 503, 504)
_UNPROCESSED_STATUSES = (429, 503)
_CONNECT_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout)
_INPUT_ERROR_STATUSES = (413, 422)
_BACKOFF = wait_exponential(multiplier=0.1, max=2)
POOL_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=100)
"""With fewer kept alive, httpcore may close a connection that it has handed to another thread."""

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


class Transport:
    def __init__(self, url: str, key: str | None, timeout: float, retry_seconds: float) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise InputError("invalid_url", "the service's URL must be like http://127.0.0.1:8000")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("invalid_key", "the key holds characters that no key has")
        self._retry_seconds = retry_seconds
        self._has_responded = False
        self._http = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=10),
            limits=POOL_LIMITS,
            trust_env=base.host not in _LOOPBACK_HOSTS,  # loopback requests must bypass any proxy
        )

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def use_short_timeout(self) -> Iterator[None]:
        """Shorten the timeout and the retry period, for cleanup after Ctrl-C."""
        previous = self._http.timeout, self._retry_seconds
        self._http.timeout, self._retry_seconds = httpx.Timeout(10), min(3, self._retry_seconds)
        try:
            yield
        finally:
            self._http.timeout, self._retry_seconds = previous

    def send_request(
        self, method: str, path: str, *, is_idempotent: bool = True, **request: Any
    ) -> httpx.Response:
        """Return the successful response, retrying for `retry_seconds` after the first failure.

        Unless it `is_idempotent`, a request is retried only if it certainly had no effect.
        """
        retrying = Retrying(
            retry=retry_if_exception(partial(self._is_retryable, is_idempotent)),
            wait=_compute_retry_delay,
            stop=_StopAfterFirstFailure(self._retry_seconds),
            reraise=True,
        )
        try:
            return retrying(self._send_once, method, path, **request)
        except httpx.HTTPStatusError as error:
            raise _build_error(error.response) from None
        except httpx.RequestError as error:
            address = self._http.base_url.netloc.decode()
            raise ServiceError("unreachable", f"no response from {address}: {error}") from None

    def _send_once(self, method: str, path: str, **request: Any) -> httpx.Response:
        response = self._http.request(method, path, **request)
        self._has_responded = True
        return response.raise_for_status()

    def _is_retryable(self, is_idempotent: bool, error: BaseException) -> bool:
        if isinstance(error, httpx.HTTPStatusError):
            statuses = _RETRYABLE_STATUSES if is_idempotent else _UNPROCESSED_STATUSES
            return error.response.status_code in statuses
        if isinstance(error, _CONNECT_ERRORS):
            # If the service has never responded, a wrong URL is more likely than a restart.
            return self._has_responded
        return is_idempotent and isinstance(error, httpx.RequestError)


@dataclass
class _StopAfterFirstFailure:
    """Stops `seconds` after the first failure. tenacity counts from the start of the first
    attempt, so a long poll would use up the retry period before it failed.
    """

    seconds: float
    deadline: float | None = None

    def __call__(self, state: RetryCallState) -> bool:
        self.deadline = self.deadline or time.monotonic() + self.seconds
        return time.monotonic() + state.upcoming_sleep > self.deadline


def _compute_retry_delay(state: RetryCallState) -> float:
    """Return the larger of an exponential backoff and Retry-After, plus up to 25% of jitter."""
    error = state.outcome and state.outcome.exception()
    headers = error.response.headers if isinstance(error, httpx.HTTPStatusError) else {}
    retry_after = headers.get("retry-after", "")
    delay = max(_BACKOFF(state), int(retry_after) if retry_after.isdecimal() else 0)
    return delay * random.uniform(1, 1.25)


def _build_error(response: httpx.Response) -> Exception:
    try:
        code, detail = response.json()["code"], response.json()["detail"]
    except ValueError, KeyError, TypeError:
        code, detail = (
            "bad_reply",
            f"the response was {response.status_code} {response.reason_phrase}",
        )
    if response.status_code in _INPUT_ERROR_STATUSES:
        return InputError(code, detail)
    return ServiceError(code, detail, response.status_code)
