"""Reusable child processes, so that work which crashes or exhausts memory fails alone."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

_POLL_SECONDS = 0.02


class ProcessDied(Exception):
    def __init__(self, exit_code: int | None) -> None:
        super().__init__(exit_code)
        self.exit_code = exit_code


class ProcessLimits(NamedTuple):
    seconds: float
    memory_bytes: int
    """The growth of resident memory during the call, including the process's descendants."""


def start_fork_server(modules: Sequence[str]) -> None:
    """Import `modules` in the background, once for all children. Does nothing under `spawn`."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or a file in the working directory could shadow a module
    if multiprocessing.get_start_method() == "forkserver":
        multiprocessing.set_forkserver_preload(["__main__", *modules, "raid_store.fork_server"])
        multiprocessing.forkserver.ensure_running()


def set_oom_score(score: int) -> None:
    """Make Linux kill this process before those with a lower `score` when memory runs out."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(str(score))


class _Child(NamedTuple):
    process: BaseProcess
    monitor: psutil.Process
    connection: Connection
    initial_rss: int

    def measure_rss(self) -> int:
        return _measure_rss([self.monitor])

    def list_descendants(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return self.monitor.children(recursive=True)
        return []

    def kill(self) -> None:
        for process in self.monitor, *self.list_descendants():
            with suppress(psutil.NoSuchProcess):
                process.kill()


class ProcessPool:
    """Runs each call in an idle child or a new one. Callers limit the number of concurrent calls.

    Unlike ProcessPoolExecutor, it can kill one call, and one child's death breaks no other call.
    """

    def __init__(self, oom_score: int, max_retained_bytes: int) -> None:
        """A child that has grown by over `max_retained_bytes` after a call is not reused."""
        self._oom_score = oom_score
        self._max_retained_bytes = max_retained_bytes
        self._lock = threading.Lock()
        self._children: set[_Child] = set()
        self._idle_children: list[_Child] = []
        self._is_closed = False

    def call[Value](
        self,
        function: Callable[..., Value],
        *arguments: object,
        files: Sequence[IO[bytes]] = (),
        limits: ProcessLimits | None = None,
    ) -> Value:
        """Return `function(*arguments, *files)`, or raise what it raises.

        Raises TimeoutError or MemoryError past `limits`, and ProcessDied if the child exits.
        """
        child, is_reusable = self._acquire_child(), False
        try:
            try:
                child.connection.send((function, arguments, [file.mode for file in files]))
                for file in files:
                    send_handle(child.connection, file.fileno(), child.monitor.pid)
                if limits:
                    _enforce_limits(child, limits)
                value, error = child.connection.recv()
            except EOFError, ConnectionError:
                child.process.join(1)
                raise ProcessDied(child.process.exitcode) from None
            is_reusable = child.measure_rss() - child.initial_rss <= self._max_retained_bytes
        finally:
            if is_reusable:
                self._idle_children.append(child)
            else:
                self._discard_child(child)
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        """Kill every child. Calls in progress raise ProcessDied."""
        with self._lock:
            self._is_closed = True
            for child in list(self._children):
                child.kill()

    def _acquire_child(self) -> _Child:
        with self._lock:
            if self._is_closed:
                raise ProcessDied(None)
            # Last in, first out: the most recently used child has loaded the most code.
            while self._idle_children:
                child = self._idle_children.pop()
                if not child.connection.poll():  # readable only if the child has exited
                    return child
                self._discard_child(child)
            connection, child_connection = multiprocessing.Pipe()
            process = multiprocessing.Process(
                target=_serve_calls, args=(child_connection, self._oom_score)
            )
            with child_connection:
                process.start()
            child = _Child(process, psutil.Process(process.pid), connection, connection.recv())
            self._children.add(child)
            return child

    def _discard_child(self, child: _Child) -> None:
        child.kill()
        child.connection.close()
        self._children.discard(child)


def _enforce_limits(child: _Child, limits: ProcessLimits) -> None:
    """Return once the child has responded or exited."""
    deadline, max_rss = time.monotonic() + limits.seconds, child.measure_rss() + limits.memory_bytes
    descendants: list[psutil.Process] = []
    poll_count = 0
    while not child.connection.poll(_POLL_SECONDS):
        poll_count += 1
        if poll_count % 10 == 0:  # listing them scans every process of the machine
            descendants = child.list_descendants()
        if _measure_rss([child.monitor, *descendants]) > max_rss:
            raise MemoryError
        if time.monotonic() > deadline:
            raise TimeoutError


def _measure_rss(processes: Sequence[psutil.Process]) -> int:
    rss = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            rss += process.memory_info().rss
    return rss


def _serve_calls(connection: Connection, oom_score: int) -> None:
    """The child's main function. It ignores signals to the process group; its parent ends it."""
    from raid_store.logs import configure_logs  # imports SQLAlchemy, which the parent defers

    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_IGN)
    set_oom_score(oom_score)
    configure_logs()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        connection.send(psutil.Process().memory_info().rss)
        while True:
            connection.send(_execute_call(connection))


def _execute_call(connection: Connection) -> tuple[Any, Exception | None]:
    function, arguments, modes = connection.recv()
    handles = [recv_handle(connection) for _ in modes]
    try:
        with ExitStack() as stack:
            files = map(stack.enter_context, map(os.fdopen, handles, modes, strict=True))
            return function(*arguments, *files), None
    except Exception as error:
        return None, error


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    time.sleep(1)  # lets a worker release its run
    os._exit(1)
