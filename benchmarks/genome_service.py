"""A scan of simulated genotypes on Postgres and Redis: one worker, two, and two with one killed.

python -m benchmarks.genome_service [--snps 100000] [--people 2000] [--pieces N] [--only killed]

One pair of SNPs acts on the phenotype's mean, and one on its spread. Each worker has one process
and one thread. `--pieces` divides a scan that is too small for the service to divide.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.genotypes import simulate_genotypes, standardize_calls
from benchmarks.tables import print_header, print_row
from benchmarks.wide_tables import encode_fileset, zip_fileset
from raid_engine import analyze, read_table
from raid_store.settings import Settings
from raid_store.submission import Submission, enqueue_run
from tests.support.calls import drop_timings, fetch_run, read_json, submit_run, wait_for_result
from tests.support.stack import read_peak_rss, run_production_stack, wait_until

SPEC = {"method": "screen", "response": "PHENOTYPE"}
SCENARIOS = {"one": "One worker", "two": "Two workers", "killed": "Two workers, one killed"}
_SCAN_TIMEOUT_SECONDS = 7200


class Genome(NamedTuple):
    archive: bytes
    """A zipped PLINK fileset."""
    planted_pairs: dict[str, set[str]]
    """By the facet that they affect."""


class Measurement(NamedTuple):
    result: dict
    seconds: float
    cpu_seconds: float
    peak_rss: int
    attempts: list[tuple[int | None, int]]


def simulate_genome(person_count, snp_count, effect_size=0.25):
    """Return y = b z1 z2 + exp(0.8 b z3 z4) e, for standardized common SNPs z and b the size."""
    rng = np.random.default_rng(0)
    genotypes = simulate_genotypes(rng, person_count, snp_count)
    common_indices = np.flatnonzero(genotypes.mean(axis=1) > 0.6)
    indices = [part[len(part) // 2] for part in np.array_split(common_indices, 4)]
    z1, z3, z2, z4 = map(standardize_calls, genotypes[indices])
    errors = np.exp(0.8 * effect_size * z3 * z4) * rng.normal(size=person_count)
    archive = zip_fileset(encode_fileset(genotypes, (effect_size * z1 * z2 + errors).round(5)))
    names = [f"rs{index}" for index in indices]
    return Genome(archive, {"mean": set(names[0::2]), "spread": set(names[1::2])})


def list_found_facets(genome, result):
    """Return the facets whose planted pair is a finding that affects that facet."""
    return [
        facet
        for facet, pair in genome.planted_pairs.items()
        for row in result["interactions"]
        if set(row["variables"]) == pair
        and row["verdict"] in ("interaction", "scale_dependent")
        and facet in row["affects"]
    ]


def submit_divided_run(stack, dataset, piece_count, spec=SPEC):
    """Queue a run of `piece_count` pieces whatever its size, and return its path."""
    settings, request = Settings(**stack.settings), Submission(dataset_id=dataset, spec=spec)
    with patch("raid_store.submission.count_pieces", return_value=piece_count):
        return f"/v1/runs/{enqueue_run(stack.database, settings, 'default', request)}"


def list_attempts(workers, run):
    """Return (piece index, attempt) of each start in the workers' logs; None is the last step."""
    return [
        (event["piece"], event["attempt"])
        for worker in workers
        for event in worker.read_events(include_previous=True)
        if event["event"] == "run started" and run.endswith(event["run_id"])
    ]


def kill_busy_worker(stack, run):
    """Kill a worker that has started a piece of `run`, and return it."""
    busy_workers = wait_until(
        lambda: [each for each in stack.workers if list_attempts([each], run)]
    )
    busy_workers[0].kill()
    return busy_workers[0]


def measure_workers(stack, usage_by_pid):
    """Record (CPU seconds, peak memory) of each analysis process, which outlives its entry."""
    for worker in stack.workers:
        try:
            for process in psutil.Process(worker.popen.pid).children():
                usage_by_pid[process.pid] = sum(process.cpu_times()[:2]), read_peak_rss(process.pid)
        except psutil.Error, OSError, TypeError:
            continue  # the process has exited


def measure_scan(stack, http, dataset, scenario, piece_count):
    usage_by_pid, start_time = {}, time.perf_counter()
    if piece_count:
        run = submit_divided_run(stack, dataset, piece_count)
    else:
        run = submit_run(http, dataset, SPEC)
    submit_seconds = time.perf_counter() - start_time
    if scenario == "killed":
        wait_until(lambda: fetch_run(http, run)["progress"]["fraction"] > 0, timeout=600)
        measure_workers(stack, usage_by_pid)
        kill_busy_worker(stack, run)

    def has_ended():
        measure_workers(stack, usage_by_pid)
        return read_json(http.get(run, params={"wait": 0.5}))["finished_at"]

    wait_until(has_ended, "the scan", _SCAN_TIMEOUT_SECONDS)
    seconds = time.perf_counter() - start_time
    cpu_seconds, peak_sizes = zip(*usage_by_pid.values(), strict=True)
    result, attempts = wait_for_result(http, run), list_attempts(stack.workers, run)
    measurement = Measurement(result, seconds, sum(cpu_seconds), max(peak_sizes), attempts)
    return measurement, run, submit_seconds


def describe_response(name, response):
    response.raise_for_status()
    return name, f"{response.elapsed.total_seconds():.3f}", f"{len(response.content) / 1e3:,.1f}"


def run_scenario(genome, scenario, piece_count):
    """Return the scan's measurement, and a row for each request."""
    worker_count = 1 if scenario == "one" else 2
    with (
        TemporaryDirectory() as directory,
        run_production_stack(Path(directory), worker_count, concurrency=1, threads=1) as stack,
        stack.create_client() as http,
    ):
        upload = http.post("/v1/datasets", content=genome.archive)
        dataset = read_json(upload, 201)["id"]
        measurement, run, submit_seconds = measure_scan(stack, http, dataset, scenario, piece_count)
        paths = {"List": "/v1/datasets", "Poll": run}
        paths |= {"Result": f"{run}/result", "Report": f"{run}/report"}
        return measurement, [
            describe_response(f"Upload of {len(genome.archive) / 1e6:.0f} MB", upload),
            ("Submit", f"{submit_seconds:.3f}", ""),
            *(describe_response(name, http.get(path)) for name, path in paths.items()),
            (f"The API's peak memory is {stack.api.measure_peak_rss() / 1e9:.2f} GB", "", ""),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snps", type=int, default=100_000)
    parser.add_argument("--people", type=int, default=2000)
    parser.add_argument("--pieces", type=int)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    options = parser.parse_args()
    analyze(read_table(simulate_genome(200, 700).archive), SPEC)  # compiles the kernels
    genome, first_result = simulate_genome(options.people, options.snps), None
    print_header(
        *("Workers", "Wall s", "Workers' CPU s", "Peak GB of each", "Pieces", "Repeated"),
        *("Found", "Equals the first result"),
    )
    for scenario in options.only:
        measurement, request_rows = run_scenario(genome, scenario, options.pieces)
        result, seconds, cpu_seconds, peak_rss, attempts = measurement
        first_result = first_result or result
        print_row(
            *(SCENARIOS[scenario], f"{seconds:.1f}", f"{cpu_seconds:.1f}", f"{peak_rss / 1e9:.2f}"),
            len({index for index, _ in attempts} - {None}) or 1,
            sum(attempt > 1 for _, attempt in attempts),
            ", ".join(list_found_facets(genome, result)),
            drop_timings(result) == drop_timings(first_result),
        )
    print_header("Request", "Wall s", "Response, kB")
    for row in request_rows:
        print_row(*row)


if __name__ == "__main__":
    main()
