import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select

from raid_store.schema import runs
from tests.support.calls import (
    LONG_RUNNING_SPEC,
    drop_timings,
    fetch_run,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_end,
    wait_for_result,
    wait_for_sampling,
)
from tests.support.faults import (
    FAULT_RECORDS,
    FAULT_SPEC,
    compute_expected_result,
    run_under_faults,
)
from tests.support.stack import Redis, Stack, wait_until


def get_status_and_lost_attempts(stack):
    with stack.database.connect() as connection:
        return tuple(connection.execute(select(runs.c.status, runs.c.lost_attempts)).first())


@pytest.mark.usefixtures("postgres")
def test_every_run_has_one_correct_result_under_each_fault(tmp_path):
    _, retried = run_under_faults(tmp_path, rounds=1, batch_size=2)
    assert retried.total() > 0


def test_sigterm_requeues_a_run_and_three_crashes_fail_it(tmp_path, postgres):
    with (
        Redis(tmp_path) as broker,
        Stack(tmp_path, 1, postgres, broker, lease_seconds=4, concurrency=1) as stack,
        stack.create_client() as http,
    ):
        (worker,), dataset = stack.workers, upload_dataset(http)
        run = submit_run(http, dataset, LONG_RUNNING_SPEC)
        wait_for_sampling(http, run)
        worker.signal_group(signal.SIGTERM)  # to the process group, as systemd does
        worker.popen.wait()
        assert get_status_and_lost_attempts(stack) == ("queued", 0)

        worker.start()
        for attempt in 2, 3, 4:
            wait_until(lambda n=attempt: fetch_run(http, run)["attempt"] == n, "the next attempt")
            worker.signal_children(signal.SIGKILL)
        error = wait_for_end(http, run)["error"]
        assert (error["code"], error["fault"]) == ("worker_lost", "service")
        assert "3 attempts" in error["detail"]
        assert wait_for_result(http, submit_run(http, dataset))


def test_the_embedded_service_survives_sigterm_and_kill(tmp_path):
    with Stack(tmp_path, lease_seconds=4, concurrency=1) as stack, stack.create_client() as http:
        dataset = upload_dataset(http, FAULT_RECORDS)
        long_run, queued_run = (
            submit_run(http, dataset, LONG_RUNNING_SPEC),
            submit_run(http, dataset, FAULT_SPEC),
        )
        with ThreadPoolExecutor(1) as pool:
            poll = pool.submit(http.get, f"{queued_run}?wait=60")
            wait_for_sampling(http, long_run)
            stack.api.terminate()
            assert read_json(poll.result())["status"] == "queued"
        copy = shutil.copy(tmp_path / "data" / "raid.db", tmp_path)  # without its log
        with closing(sqlite3.connect(copy)) as connection:
            assert connection.execute("SELECT count(*) FROM runs").fetchone() == (2,)
        assert get_status_and_lost_attempts(stack) == ("queued", 0)

        stack.api.start().wait_until_ready()
        wait_until(lambda: fetch_run(http, long_run)["attempt"] == 2, "the second attempt")
        with stack.api.stop_temporarily():
            pass
        assert drop_timings(wait_for_result(http, queued_run)) == compute_expected_result(0)
        wait_for_sampling(http, long_run, attempt=3)
