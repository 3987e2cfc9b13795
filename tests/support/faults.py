"""Real analyses on two workers while processes are killed, suspended or flushed.

The suite runs one round of every fault; `python -m benchmarks.faults` runs more.
"""

import signal
from collections import Counter
from contextlib import contextmanager
from functools import cache

import pandas as pd
from sqlalchemy import func, select

from raid_api.examples import RECORDS
from raid_engine import Table, analyze
from raid_store.schema import results
from tests.support.calls import (
    QUICK_SPEC,
    drop_timings,
    fetch_run,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_result,
)
from tests.support.stack import run_production_stack, wait_until

FAULT_RECORDS = RECORDS * 3
FAULT_SPEC = QUICK_SPEC | {"sampler": {"chains": 1, "burn_in": 2000, "draws": 50}}
SETTINGS = {"lease_seconds": 3, "concurrency": 1, "threads": 1}


def kill_worker(stack, batch):
    with batch.start_runs(), stack.workers[0].stop_temporarily():
        pass


def kill_pool_process(stack, batch):
    with batch.start_runs():
        stack.workers[0].signal_children(signal.SIGKILL)


def terminate_worker(stack, batch):
    with batch.start_runs():
        assert stack.workers[0].terminate() == 0
    stack.workers[0].start().wait_until_ready()


def suspend_worker(stack, batch):
    """The worker resumes after the other has completed its run, and tries to complete it again."""
    with batch.start_runs(), stack.workers[0].suspend():
        batch.assert_results()


def stop_redis(stack, batch):
    with batch.start_runs(), stack.redis.stop_temporarily():
        batch.submit_runs()
        assert read_json(batch.http.get("/readyz"))["status"] == "degraded"


def stop_redis_before_ack(stack, batch):
    """Stop Redis after each worker has consumed a message and before it can acknowledge it."""
    for worker in stack.workers:
        worker.signal_children(signal.SIGSTOP)
    batch.submit_runs()
    wait_until(stack.redis.count_messages, "both workers to be full")
    with stack.redis.stop_temporarily():
        for worker in stack.workers:
            worker.signal_children(signal.SIGCONT)
        batch.http.get(batch.runs[0], params={"wait": 5})


def suspend_redis(stack, batch):
    with stack.redis.suspend():
        batch.submit_runs()
        assert read_json(batch.http.get("/readyz"))["status"] == "degraded"


def flush_redis(stack, batch):
    with stack.workers[0].suspend(), stack.workers[1].suspend():
        batch.submit_runs()
        wait_until(stack.redis.count_messages, "a message to lose")
        stack.redis.flush_all()


def crash_postgres(stack, batch):
    with batch.start_runs(), stack.postgres.stop_temporarily():
        assert read_json(batch.http.get("/readyz"), 503)["code"] == "database_unavailable"
        assert read_json(batch.http.get(batch.runs[0]), 503)["code"] == "database_unavailable"
        assert batch.http.get("/healthz").status_code == 200


def kill_api(stack, batch):
    with batch.start_runs(), stack.api.stop_temporarily():
        pass


FAULTS = [
    kill_worker,
    kill_pool_process,
    terminate_worker,
    suspend_worker,
    stop_redis_before_ack,
    suspend_redis,
    stop_redis,
    flush_redis,
    crash_postgres,
    kill_api,
]


class Batch:
    """The runs in progress when one fault is injected."""

    def __init__(self, stack, http, dataset, size):
        self.stack, self.http, self.dataset, self.size = stack, http, dataset, size
        self.runs = []

    def submit_runs(self):
        for _ in range(self.size):
            self.runs.append(
                submit_run(self.http, self.dataset, FAULT_SPEC | {"seed": len(self.runs)})
            )

    @contextmanager
    def start_runs(self):
        """Submit runs, and yield once the first worker, which the faults target, starts one."""
        worker = self.stack.workers[0]

        def count_starts():
            return sum(event["event"] == "run started" for event in worker.read_events())

        initial_count = count_starts()
        with self.stack.workers[1].suspend():
            self.submit_runs()
            wait_until(lambda: count_starts() > initial_count, "the worker to start a run")
        yield

    def assert_results(self):
        for seed, run in enumerate(self.runs):
            assert drop_timings(wait_for_result(self.http, run)) == compute_expected_result(seed)


@cache
def compute_expected_result(seed):
    table = Table.from_frame(pd.DataFrame(FAULT_RECORDS))
    return drop_timings(
        analyze(table, FAULT_SPEC | {"seed": seed}, threads=1).model_dump(mode="json")
    )


def run_under_faults(directory, rounds, batch_size):
    """Verify every run. Return the counts of runs and of retried runs, by fault."""
    runs, retried = Counter(), Counter()
    compute_expected_result(0)  # compiles once, for the workers too
    with (
        run_production_stack(directory, workers=2, **SETTINGS) as stack,
        stack.create_client() as http,
    ):
        dataset = upload_dataset(http, FAULT_RECORDS)
        for fault in FAULTS * rounds:
            batch = Batch(stack, http, dataset, batch_size)
            fault(stack, batch)
            batch.assert_results()
            runs[fault.__name__] += len(batch.runs)
            retried[fault.__name__] += sum(
                fetch_run(http, run)["attempt"] > 1 for run in batch.runs
            )

        with stack.database.connect() as connection:
            assert connection.scalar(select(func.count()).select_from(results)) == runs.total()
        events = [
            event for worker in stack.workers for event in worker.read_events(include_previous=True)
        ]
        end_counts = Counter(event["run_id"] for event in events if event["event"] == "run ended")
        assert set(end_counts.values()) == {1}
    return runs, retried
