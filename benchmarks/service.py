"""The service over HTTP, on private processes on loopback. Needs Postgres, Redis and wrk."""

import argparse
import io
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import httpx
import numpy as np
import pandas as pd

from benchmarks.scenarios import simulate_section52
from benchmarks.tables import print_header, print_row
from raid_store.keys import create_key
from tests.support.calls import (
    LONG_RUNNING_SPEC,
    QUICK_SPEC,
    fetch_run,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_end,
    wait_for_result,
    wait_for_sampling,
)
from tests.support.stack import Stack, run_production_stack, wait_until

Measurement = tuple[str, str]
COHORT = Path(__file__).parents[1] / "examples" / "cohort.csv"
WIDE = simulate_section52(np.random.default_rng(0), "mean").rename(columns={"y": "response"})


@contextmanager
def run_service(workers: int, **settings: Any) -> Iterator[tuple[Stack, httpx.Client]]:
    """Postgres and Redis with this many workers; with none, the one-process service."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        stack = (
            run_production_stack(directory, workers, **settings)
            if workers
            else Stack(directory, **settings)
        )
        with (
            stack as started_stack,
            started_stack.create_client(create_key(started_stack.database, "benchmark")) as http,
        ):
            wait_for_result(http, submit_run(http, upload_dataset(http)))
            yield started_stack, http


def compute_interval(run: dict[str, Any], first: str, last: str) -> float:
    return (datetime.fromisoformat(run[last]) - datetime.fromisoformat(run[first])).total_seconds()


def format_latencies(seconds: list[float]) -> str:
    return f"median {1000 * np.median(seconds):.0f} ms, worst {1000 * max(seconds):.0f} ms"


def measure_start_latency(stack: Stack, http: httpx.Client) -> Measurement:
    """From before the request is sent to the run's `started_at`."""
    dataset, delays = upload_dataset(http, WIDE.to_dict("records")), []
    for delay in np.random.default_rng(0).uniform(0.1, 0.3, 20):
        time.sleep(delay)
        submit_time = time.time()
        run = wait_for_end(http, submit_run(http, dataset))
        delays.append(datetime.fromisoformat(run["started_at"]).timestamp() - submit_time)
    return "Submit to start, idle worker, 500 x 21, 20 runs", format_latencies(delays)


def measure_polling(stack: Stack, http: httpx.Client) -> Measurement:
    four_chain_spec = LONG_RUNNING_SPEC | {"sampler": {"chains": 4, "burn_in": 10**7}}
    run = submit_run(http, upload_dataset(http, WIDE.to_dict("records")), four_chain_spec)
    wait_for_sampling(http, run)
    key = f"Authorization: {http.headers['authorization']}"
    wrk_command = ["wrk", "-t1", "-c100", "-d10s", "--latency", "-H", key, stack.url + run]
    output = subprocess.check_output(wrk_command, text=True)
    assert read_json(http.post(f"{run}/cancel"))["status"] == "cancelled"
    rate = float(re.findall(r"Requests/sec:\s*(\S+)", output)[0])
    p99_latency = re.findall(r"99%\s*(\S+)", output)[0]
    errors = "; ".join(re.findall(r"(?:Socket errors|Non-2xx).*", output)) or "no errors"
    return (
        "Status polls while a run samples, 100 clients",
        f"{rate:.0f}/s, p99 {p99_latency}, {errors}",
    )


def measure_cancellation(stack: Stack, http: httpx.Client) -> Measurement:
    """Until the next run has started on the slot that the cancelled one held."""
    dataset, delays = upload_dataset(http, WIDE.to_dict("records")), []
    for _ in range(5):
        run, next_run = submit_run(http, dataset, LONG_RUNNING_SPEC), submit_run(http, dataset)
        wait_for_sampling(http, run)
        times = read_json(http.post(f"{run}/cancel")) | {
            "next": wait_for_end(http, next_run)["started_at"]
        }
        delays.append(compute_interval(times, "finished_at", "next"))
    return "Cancel to a free worker, 5 runs", format_latencies(delays)


def measure_upload_latency(stack: Stack, http: httpx.Client) -> Measurement:
    text = io.BytesIO()
    block = pd.DataFrame(np.random.default_rng(0).normal(size=(135_000, 100)).round(4))
    block.add_prefix("x").to_csv(text, index=False)
    run, delays = submit_run(http, upload_dataset(http)), []
    wait_for_end(http, run)
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(http.post, "/v1/datasets", files={"file": text.getvalue()})
        while not upload.done():
            delays.append(http.get(run).raise_for_status().elapsed.total_seconds())
            time.sleep(0.05)
    upload.result().raise_for_status()
    return f"Status polls during a {text.tell() / 1e6:.0f} MB upload", format_latencies(delays)


def time_batch(workers: int) -> float:
    spec = QUICK_SPEC | {"sampler": {"chains": 1, "burn_in": 10_000, "draws": 250}}
    with run_service(workers, concurrency=1, threads=1) as (_, http):
        dataset = upload_dataset(http, WIDE.to_dict("records"))
        for size in 2, 12:  # the first batch warms every worker
            start_time = time.perf_counter()
            for run in [submit_run(http, dataset, spec | {"seed": seed}) for seed in range(size)]:
                wait_for_result(http, run)
        return time.perf_counter() - start_time


def measure_scaling() -> Measurement:
    one, two = time_batch(1), time_batch(2)
    summary = f"{one:.1f} s and {two:.1f} s: {one / two:.2f} times as fast"
    return "12 runs of 10,250 sweeps on one worker and on two, of one thread each", summary


def measure_cold_cancellation() -> Measurement:
    """Cancel runs that are compiling their kernels, which nothing can interrupt."""
    delays = []
    with (
        TemporaryDirectory() as name,
        patch.dict(os.environ, NUMBA_CACHE_DIR=f"{name}/cache"),
        run_production_stack(Path(name), concurrency=1) as stack,
        stack.create_client() as http,
    ):
        dataset = upload_dataset(http)
        for run, next_run in pairwise([submit_run(http, dataset) for _ in range(4)]):
            wait_until(lambda run=run: fetch_run(http, run)["progress"]["stage"] == "compile")
            times = read_json(http.post(f"{run}/cancel"))
            times["next"] = wait_until(lambda run=next_run: fetch_run(http, run)["started_at"])
            delays.append(compute_interval(times, "finished_at", "next"))
    return "Cancel to a free worker during the first compile, 3 runs", format_latencies(delays)


def measure_sensitivity() -> Measurement:
    """RAID 6.1 on the simulated cohort's complete rows, on one worker with default settings."""
    cohort = pd.read_csv(COHORT).dropna()
    spec = {"method": "sensitivity", "response": "Grade", "types": {"Grade": "ordinal"}}
    with run_service(1) as (_, http):
        dataset = upload_dataset(http, cohort.to_dict("records"))
        for burn_in, thin in (10, 1), (15_000, 10):  # the first warms every process
            sampler = {"chains": 1, "burn_in": burn_in, "draws": 1000, "thin": thin}
            start_time = time.perf_counter()
            result = wait_for_result(http, submit_run(http, dataset, spec | {"sampler": sampler}))
        seconds = time.perf_counter() - start_time
    work = f"18 priors of 25,000 sweeps, {len(cohort)} x {cohort.shape[1] - 1}, ordinal"
    return work, f"{seconds:.1f} s; the priors add up to {sum(result['timings'].values()):.1f} s"


SHARED_STACK_BENCHMARKS: dict[str, Callable[[Stack, httpx.Client], Measurement]] = {
    "start": measure_start_latency,
    "polling": measure_polling,
    "cancel": measure_cancellation,
    "upload": measure_upload_latency,
}
OWN_STACK_BENCHMARKS = {
    "cold-cancel": measure_cold_cancellation,
    "scaling": measure_scaling,
    "sensitivity": measure_sensitivity,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[*SHARED_STACK_BENCHMARKS, *OWN_STACK_BENCHMARKS]
    )
    selected = parser.parse_args().only or [*SHARED_STACK_BENCHMARKS, *OWN_STACK_BENCHMARKS]
    measures = [measure for name, measure in SHARED_STACK_BENCHMARKS.items() if name in selected]
    print_header("Stack", "Work", "Measured")
    for name, workers in [("One process", 0), ("Postgres and Redis", 1)] if measures else []:
        with run_service(workers, concurrency=1) as (stack, http):
            for measure in measures:
                print_row(name, *measure(stack, http))
    for name, measure in OWN_STACK_BENCHMARKS.items():
        if name in selected:
            print_row("Postgres and Redis", *measure())


if __name__ == "__main__":
    main()
