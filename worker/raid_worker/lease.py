"""The lease that a worker holds on a run during its analysis."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil
import structlog
from sqlalchemy.exc import SQLAlchemyError

from raid_store.database import Database
from raid_store.runs import RunError
from raid_store.settings import Settings
from raid_store.transitions import Claim, fail_run, release_run, renew_lease

HEARTBEAT_SECONDS = 0.25
STOP_GRACE_SECONDS = 0.5
"""How long an analysis may continue after its lease has ended, before its process exits."""
_BASELINE_BYTES = 2**30
"""What a process may hold beyond `max_memory_bytes`: its libraries, kernels and compiler."""
OUT_OF_MEMORY_ERROR = RunError(
    code="out_of_memory", detail="the run needed more memory than a worker allows", fault="service"
)

log = structlog.get_logger()


class LeaseLost(Exception):
    """The claim is no longer current: the run ended, was deleted, or was requeued."""


class Lease:
    """A thread that renews the claim, records progress, and releases the run at shutdown.

    It is independent of the analysis, so it continues during an uninterruptible compilation.
    If such a step outlasts the lease, the thread ends the process, which its pool replaces.
    It also fails a run whose memory exceeds the limit despite its estimate.
    """

    def __init__(
        self, database: Database, claim: Claim, settings: Settings, is_stopping: Callable[[], bool]
    ) -> None:
        self._database = database
        self._claim = claim
        self._settings = settings
        self._is_stopping = is_stopping
        self._progress = ("prepare", 0.0)
        self._is_lost = False
        self._exited = threading.Event()
        self._thread = threading.Thread(target=self._send_heartbeats, name="lease", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._exited.set()
        self._thread.join()

    def report_progress(self, stage: str, fraction: float) -> None:
        """Record progress for the next heartbeat. Raises LeaseLost if the lease has ended."""
        if self._is_lost:
            raise LeaseLost
        self._progress = (stage, fraction)

    def _send_heartbeats(self) -> None:
        max_rss = self._settings.max_memory_bytes + _BASELINE_BYTES
        while not self._is_lost and not self._exited.wait(HEARTBEAT_SECONDS):
            # The analysis continues during an outage, and its claim may outlast it.
            with suppress(SQLAlchemyError):
                if self._is_stopping():
                    self._is_lost = True
                    release_run(self._database, self._claim)
                elif psutil.Process().memory_info().rss > max_rss:
                    self._is_lost = True
                    fail_run(self._database, self._claim, OUT_OF_MEMORY_ERROR)
                else:
                    arguments = self._claim, self._settings.lease_seconds, *self._progress
                    self._is_lost = not renew_lease(self._database, *arguments)
        if not self._exited.wait(STOP_GRACE_SECONDS):
            log.warning("exiting to stop the attempt", run_id=self._claim.root_id)
            os._exit(1)
