"""The worker pools: processes that consume from Redis, or children of `raid serve`."""

import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import billiard
import structlog
from celery import Celery, shared_task, signals
from celery.worker import state
from celery.worker.consumer import Consumer
from kombu import Connection
from tenacity import RetryCallState, retry, retry_if_exception, wait_fixed

from raid_store import broker
from raid_store.database import Database
from raid_store.database_errors import is_outage
from raid_store.errors import NotReady
from raid_store.logs import configure_logs
from raid_store.migration import check_schema
from raid_store.processes import ProcessDied, ProcessPool
from raid_store.settings import Settings
from raid_worker.analysis import load_stages
from raid_worker.task import ANALYSIS_OOM_SCORE, drain_queue
from raid_worker.warm_up import compile_in_background

HEARTBEAT_FILE_SECONDS = 2
_POOL_CHECK_SECONDS = 0.1
_RECYCLE_BYTES = 2**30
"""A process that has grown beyond this is replaced once idle, which returns its memory."""

log = structlog.get_logger()


class _ReconnectingConsumer(Consumer):  # type: ignore[misc]
    """Reconnects to the broker every second; Celery's default backoff grows to 30 s."""

    def ensure_connected(self, conn: Connection) -> Connection:
        conn.ensure_connection(
            lambda error, _: log.warning("waiting for the broker", exc_info=error),
            interval_max=1,
            callback=state.maybe_shutdown,
        )
        return super().ensure_connected(conn)


def _handle_wakeup(task: Any) -> None:
    task.app.conf.raid_drain_queue()


def _configure_celery_logs(**_: Any) -> None:
    configure_logs()


# Registered on import, because a spawned process inherits nothing but the app's configuration.
shared_task(name=broker.TASK_NAME, bind=True)(_handle_wakeup)
signals.setup_logging.connect(_configure_celery_logs)


def run_process_pool(database: Database, settings: Settings, heartbeat_file: Path | None) -> int:
    """Run until SIGTERM. Each run has its own process, so a crash affects no other run."""
    with compile_in_background():
        load_stages()  # imported once, before the pool forks
        return _run_prefork_worker(database, settings, heartbeat_file)


def _run_prefork_worker(database: Database, settings: Settings, heartbeat_file: Path | None) -> int:
    _wait_for_schema(database)
    database.engine.dispose()  # a connection must not cross a fork
    stop_reader, stop_writer = billiard.Pipe(duplex=False)
    signals.worker_shutting_down.connect(lambda **_: stop_writer.send(None), weak=False)
    app = _create_worker_app(
        settings, partial(drain_queue, settings, secrets.token_hex(8), stop_reader)
    )
    app.conf.update(
        worker_consumer=_ReconnectingConsumer,
        worker_max_memory_per_child=_RECYCLE_BYTES // 1024,
        worker_proc_alive_timeout=120,  # a spawned process must first import the libraries
    )
    options = _build_worker_options(settings)
    worker = app.Worker(pool="prefork", quiet=True, redirect_stdouts=False, **options)
    # Celery's own timer replaces a process that has exited only every 5 s.
    worker.timer.call_repeatedly(_POOL_CHECK_SECONDS, lambda: worker.pool.maintain_pool())
    if heartbeat_file:
        # The timer runs in the consumer's event loop, so it stops if that loop stops.
        worker.timer.call_repeatedly(HEARTBEAT_FILE_SECONDS, heartbeat_file.touch)
    worker.start()
    return worker.exitcode or 0


@contextmanager
def run_embedded_pool(settings: Settings) -> Iterator[None]:
    """Consume from the in-memory broker on threads, each of which runs the task in a child."""
    worker_id, processes = secrets.token_hex(8), ProcessPool(ANALYSIS_OOM_SCORE, _RECYCLE_BYTES)
    # Closing the writer, or the death of this process, makes the reader readable.
    stop_reader, stop_writer = map(os.fdopen, os.pipe(), ("rb", "wb"), strict=True)

    def drain_queue_in_child() -> None:
        try:
            if not stop_writer.closed:
                processes.call(drain_queue, settings, worker_id, files=[stop_reader])
        except ProcessDied as error:
            log.warning("analysis process exited", exit_code=error.exit_code)

    app = _create_worker_app(settings, drain_queue_in_child)
    worker = app.WorkController(pool="threads", **_build_worker_options(settings))
    thread = threading.Thread(target=worker.start, name="worker", daemon=True)
    with compile_in_background(), stop_reader, closing(processes):
        processes.call(load_stages)  # starts the first child, so that the first run does not wait
        thread.start()
        try:
            yield
        finally:
            stop_writer.close()
            state.should_stop = 0
            with broker.connect_publisher(app) as connection:
                # The consumer checks `should_stop` after one message, and then waits for one more.
                for _ in range(2):
                    broker.publish_wakeup(app, connection)
            thread.join(timeout=3)  # long enough for the children to release their runs


def _create_worker_app(settings: Settings, drain: Callable[[], None]) -> Celery:
    app = broker.create_celery_app(settings)
    app.conf.update(raid_drain_queue=drain, imports=[__name__])
    app.set_default()  # where a pool's threads look the task up
    return app


def _build_worker_options(settings: Settings) -> dict[str, Any]:
    limits = settings.model_dump(include={"concurrency", "threads", "max_memory_bytes"})
    return {
        "concurrency": settings.concurrency,
        "ready_callback": lambda _: log.info("worker ready", **limits),
        "without_heartbeat": True,
        "without_mingle": True,
        "without_gossip": True,
    }


def _log_schema_error(state: RetryCallState) -> None:
    error = state.outcome and state.outcome.exception()
    if isinstance(error, NotReady):
        log.warning("waiting for the schema", detail=error.detail)
    else:
        log.warning("waiting for the database", exc_info=error)


@retry(
    retry=retry_if_exception(lambda error: isinstance(error, NotReady) or is_outage(error)),
    wait=wait_fixed(1),
    before_sleep=_log_schema_error,
)
def _wait_for_schema(database: Database) -> None:
    check_schema(database)
