"""Publishes wake-up messages and enforces leases and deadlines. Instances may run concurrently."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from raid_store import broker
from raid_store.database import Database
from raid_store.deletion import purge_hidden_rows
from raid_store.scheduling import count_claimable_runs
from raid_store.settings import Settings
from raid_store.transitions import enforce_deadlines, recover_lost_runs

PERIOD_SECONDS = 0.25
GRACE_SECONDS = 1.0
"""The time that live workers have to renew their leases after a database outage."""
MAX_MESSAGES = 256
"""One message makes a worker drain the queue, so more messages would have no effect."""

log = structlog.get_logger()


class Reconciler:
    """Uses separate threads, so that an unresponsive broker delays no request or deadline."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._max_running_runs = settings.max_running_runs
        self._celery = broker.create_celery_app(settings)
        self._publish_requested = threading.Event()
        self._closed = threading.Event()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        for target in self._publish_wakeups, self._supervise_runs, self._resume_deletions:
            threading.Thread(target=target, name="reconciler", daemon=True).start()
        try:
            yield
        finally:
            self._closed.set()

    def request_publish(self) -> None:
        """Publish wake-up messages now, rather than at the end of the period."""
        self._publish_requested.set()

    def is_broker_reachable(self) -> bool:
        try:
            with broker.connect_publisher(self._celery) as connection:
                broker.count_messages(connection)
        except Exception:
            return False
        return True

    def _publish_wakeups(self) -> None:
        while not self._closed.is_set():
            with (
                self._log_errors("cannot wake workers"),
                broker.connect_publisher(self._celery) as connection,
            ):
                while not self._closed.is_set():
                    self._publish_requested.clear()
                    claimable_count = count_claimable_runs(self._database, self._max_running_runs)
                    if required_count := min(claimable_count, MAX_MESSAGES):
                        for _ in range(required_count - broker.count_messages(connection)):
                            broker.publish_wakeup(self._celery, connection)
                    self._publish_requested.wait(PERIOD_SECONDS)

    def _supervise_runs(self) -> None:
        while not self._closed.is_set():
            with self._log_errors("cannot check leases"):
                enforce_deadlines(self._database)
                connected_time = time.monotonic()
                while not self._closed.wait(PERIOD_SECONDS):
                    enforce_deadlines(self._database)
                    if time.monotonic() - connected_time > GRACE_SECONDS:
                        recover_lost_runs(self._database)
                    if self._database.is_checkpoint_pending:
                        self._database.checkpoint(timeout_ms=0)

    def _resume_deletions(self) -> None:
        with self._log_errors("cannot complete interrupted deletions"):
            purge_hidden_rows(self._database)

    @contextmanager
    def _log_errors(self, event: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            log.warning(event, exc_info=True)
            self._closed.wait(1)
