"""The task: claim, analyse, record, until the queue is empty."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import wait
from typing import Any

import structlog
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_fixed

from raid_engine import InputError
from raid_engine.compute.runtime import Runtime
from raid_store.database import Database
from raid_store.database_errors import get_sqlstate, is_disk_full, is_outage
from raid_store.errors import Conflict, NotFound, QuotaExceeded, StorageFull
from raid_store.processes import set_oom_score
from raid_store.runs import RunError
from raid_store.scheduling import ClaimPolicy, count_claimable_runs
from raid_store.settings import Settings
from raid_store.transitions import Claim, claim_next_run, complete_run, fail_run, release_run
from raid_worker.analysis import InputLoader, run_analysis
from raid_worker.lease import OUT_OF_MEMORY_ERROR, Lease, LeaseLost

ANALYSIS_OOM_SCORE = 500
"""Above the API's and the worker's main process, and below an upload parser's."""
_MEMORY_POLL_SECONDS = 0.1

log = structlog.get_logger()


def drain_queue(settings: Settings, worker_id: str, stop_pipe: Any) -> None:
    """Run the task in a pool's process, until the queue is empty or `stop_pipe` is readable."""
    set_oom_score(ANALYSIS_OOM_SCORE)
    Task(
        _get_database(settings), settings, lambda: bool(wait([stop_pipe], 0)), worker_id
    ).drain_queue()


_get_database = cache(Database)


@dataclass(frozen=True)
class Task:
    database: Database
    settings: Settings
    is_stopping: Callable[[], bool]
    worker_id: str | None = None

    def drain_queue(self) -> None:
        """Execute runs until none is claimable, which needs no broker after the first message."""
        settings, loader = self.settings, InputLoader(self.database)
        policy = ClaimPolicy(self.worker_id, settings.max_memory_bytes, settings.max_running_runs)
        try:
            while not self.is_stopping():
                if claim := claim_next_run(self.database, settings.lease_seconds, policy):
                    with structlog.contextvars.bound_contextvars(run_id=claim.root_id):
                        self._run_attempt(claim, loader)
                elif count_claimable_runs(self.database, settings.max_running_runs):
                    # The next run is waiting for memory, and no estimate counts an idle cache.
                    loader = InputLoader(self.database)
                    time.sleep(_MEMORY_POLL_SECONDS)
                else:
                    break
        except Exception:
            # The reconciler publishes another message for each run that is still queued.
            log.exception("cannot take runs")

    def _run_attempt(self, claim: Claim, loader: InputLoader) -> None:
        log.info("run started", attempt=claim.attempt, piece=claim.piece_index)
        lease = Lease(self.database, claim, self.settings, self.is_stopping)
        with suppress(LeaseLost), lease:
            try:
                inputs = _retry_during_outage(lease, loader.load_input, claim)
                runtime = Runtime(lease.report_progress, self.settings.threads)
                serialized = run_analysis(claim, inputs, runtime)
                lease.report_progress("store", 0.0)
                quota = self.settings.max_storage_bytes
                _retry_during_outage(lease, complete_run, self.database, claim, serialized, quota)
            except LeaseLost:
                log.info("attempt stopped", attempt=claim.attempt)
            except SystemExit:  # raised in a pool process by a SIGTERM to the process group
                release_run(self.database, claim)
                raise
            except Exception as error:
                _retry_during_outage(lease, fail_run, self.database, claim, _build_run_error(error))


def _retry_during_outage[Value](
    lease: Lease, action: Callable[..., Value], *arguments: object
) -> Value:
    """Call `action`, retrying each second during a database outage until the lease is lost."""

    def report_outage(state: RetryCallState) -> None:
        log.warning(
            "waiting for the database", exc_info=state.outcome and state.outcome.exception()
        )
        lease.report_progress("database", 0.0)

    retrying = Retrying(
        retry=retry_if_exception(is_outage), wait=wait_fixed(1), before_sleep=report_outage
    )
    return retrying(action, *arguments)


def _build_run_error(error: Exception) -> RunError:
    if isinstance(error, InputError | NotFound | Conflict | QuotaExceeded):
        return RunError(code=error.code, detail=error.detail, fault="user")
    log.error("analysis failed", exc_info=error)
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY_ERROR
    if isinstance(error, StorageFull) or is_disk_full(error):
        code, detail = StorageFull().code, StorageFull().detail
    elif sqlstate := get_sqlstate(error):
        code, detail = "database_error", f"the database rejected a statement with code {sqlstate}"
    else:
        code = "internal_error"
        detail = (
            f"the analysis failed ({type(error).__name__}); the log has more under the run's id"
        )
    return RunError(code=code, detail=detail, fault="service")
