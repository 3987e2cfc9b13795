"""uvicorn's HTTP protocol, with limits on clients that stall in the headers or stop reading."""

import asyncio
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 2**20


class TimeoutProtocol(HttpToolsProtocol):
    """Aborts a connection that makes no progress. RequestContextMiddleware times request bodies."""

    timeout_seconds: ClassVar[float]

    _header_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None
    _header_size: int | None = None
    """The bytes received while a request's headers are incomplete."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_header_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in self._header_timer, self._write_timer:
            if timer:
                timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        # Between requests, data is either headers or the rest of a body that was rejected.
        if self.cycle is None or self.cycle.response_complete:
            self._start_header_timer()
        super().data_received(data)
        if self._header_size is not None:
            self._header_size += len(data)
            if self._header_size > _MAX_HEADER_BYTES:
                self.transport.abort()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_size = 0

    def on_headers_complete(self) -> None:
        if self._header_timer:
            self._header_timer.cancel()
        self._header_timer = self._header_size = None
        super().on_headers_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_write_progress(previous_size=None)

    def resume_writing(self) -> None:
        if self._write_timer:
            self._write_timer.cancel()
        super().resume_writing()

    def _start_header_timer(self) -> None:
        if self._header_timer is None:
            self._header_timer = self.loop.call_later(self.timeout_seconds, self.transport.abort)

    def _check_write_progress(self, previous_size: int | None) -> None:
        size = self.transport.get_write_buffer_size()
        if size == previous_size:
            self.transport.abort()
        else:
            self._write_timer = self.loop.call_later(
                self.timeout_seconds, self._check_write_progress, size
            )
