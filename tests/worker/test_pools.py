"""The processes that analyses run in."""

import sys
from contextlib import suppress

import psutil

from raid_store.runs import get_run
from tests.support.calls import (
    LONG_RUNNING_SPEC,
    fetch_run,
    submit_run,
    upload_dataset,
    wait_for_result,
    wait_for_sampling,
)
from tests.support.stack import (
    Stack,
    wait_until,
)

SPAWNING_MAIN = (
    "import billiard, multiprocessing; from raid_cli.main import app\n"
    "billiard.set_start_method('spawn'); multiprocessing.set_start_method('spawn'); app()"
)


def test_cancellation_frees_the_slot_during_a_compilation(stack, tmp_path):
    stack.env["NUMBA_CACHE_DIR"] = str(tmp_path / "empty-cache")
    with stack, stack.create_client() as http:
        dataset = upload_dataset(http)
        run, next_run = submit_run(http, dataset), submit_run(http, dataset)
        wait_until(
            lambda: fetch_run(http, run)["progress"]["stage"] == "compile", "the compilation"
        )
        http.post(f"{run}/cancel")
        wait_until(lambda: fetch_run(http, next_run)["attempt"], "the next run", timeout=4)
        [executor] = stack.workers or [stack.api]
        assert "exiting to stop the attempt" in {event["event"] for event in executor.read_events()}


def test_runs_execute_and_are_released_when_processes_are_spawned(stack):
    [executor] = stack.workers or [stack.api]
    executor.command[:1] = [sys.executable, "-c", SPAWNING_MAIN]
    with stack, stack.create_client() as http:
        dataset = upload_dataset(http)
        assert wait_for_result(http, submit_run(http, dataset))
        run = submit_run(http, dataset, LONG_RUNNING_SPEC)
        wait_for_sampling(http, run)
        children = psutil.Process(executor.popen.pid).children()
        assert any("spawn_main" in " ".join(child.cmdline()) for child in children)
        executor.terminate()
        assert get_run(stack.database, "default", run.rpartition("/")[2]).status == "queued"


def test_killed_analysis_affects_neither_the_embedded_api_nor_another_run(tmp_path):
    with Stack(tmp_path, concurrency=2, lease_seconds=4) as stack, stack.create_client() as http:
        dataset = upload_dataset(http)
        runs = [submit_run(http, dataset, LONG_RUNNING_SPEC) for _ in range(2)]
        for run in runs:
            wait_for_sampling(http, run)
        descendants = psutil.Process(stack.api.popen.pid).children(recursive=True)
        max(descendants, key=lambda process: process.create_time()).kill()
        wait_until(lambda: sorted(fetch_run(http, run)["attempt"] for run in runs) == [1, 2])

        descendants = psutil.Process(stack.api.popen.pid).children(recursive=True)
        stack.api.popen.kill()
        wait_until(lambda: not any(map(is_alive, descendants)), "the orphans to exit")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
