"""Every method, response type and design through every interface, in wall seconds.

python -m benchmarks.interfaces [methods] [designs] [shapes] [start]

The tables are simulated. It needs Postgres and Redis.
"""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.scenarios import simulate_additive, simulate_section52
from benchmarks.tables import print_header, print_row
from raid_cli.client import Client
from raid_engine import analyze, execute
from tests.support.stack import RAID_EXECUTABLE, Stack, run_production_stack

# A fixed length, so that times compare; by default a run's length depends on how it mixes.
SAMPLER = {"chains": 2, "burn_in": 500, "draws": 250, "thin": 2}
INTERFACES = "Python", "Command", "HTTP, one process", "HTTP, Postgres"
RESPONSES = {
    "continuous": "normal",
    "binary": "binary",
    "ordinal": "ordinal",
    "nominal": "nominal",
    "count": "poisson",
}


def simulate_table(rows=2000, covariates=20, response="normal", **options):
    rng = np.random.default_rng(7)
    return simulate_additive(
        rng, "curved", response, rows=rows, covariates=covariates, pair=0.7, **options
    )


def simulate_many_categories():
    frame = simulate_table()
    return frame.assign(
        **{x: "c" + (frame[x] * 8).round().astype(str) for x in frame.columns[10:20]}
    )


def simulate_many_clusters():
    rng = np.random.default_rng(7)
    centres = 10 * rng.normal(size=(100, 21))[rng.integers(100, size=2000)]
    return simulate_table() + centres


SHAPES = {
    "2,000 x 20": (simulate_table, {}),
    "Ten times the rows": (partial(simulate_table, 20_000), {}),
    "Ten times the columns": (partial(simulate_table, covariates=200), {}),
    "Ten covariates of 50 categories": (simulate_many_categories, {}),
    "30% of cells missing": (partial(simulate_table, missing=0.3), {}),
    "100 clusters": (simulate_many_clusters, {"prior": {"kappa0": 0.01, "k0": 0.01}}),
}


def simulate_designs():
    """Return a table of 1,500 x 14 and the spec fields for each design, by its name."""
    frame, rng = simulate_table(1500, 14), np.random.default_rng(7)
    eta, row_count = frame.y / frame.y.std(), len(frame)
    unit, size = rng.integers(150, size=row_count), rng.integers(1, 20, row_count)
    probability, time_at_risk = expit(eta), rng.lognormal(0.5, 1, row_count)
    analytes = {f"y{index}": eta * (index < 5) + rng.normal(size=row_count) for index in range(100)}
    return {
        "cluster": (
            frame.assign(unit=unit, y=eta + rng.normal(0, 0.5, 150)[unit]),
            {"cluster": "unit"},
        ),
        "frequency": (
            frame.assign(n=1 + (size == 1), y=rng.binomial(1, probability)),
            {"frequency": "n"},
        ),
        "trials": (frame.assign(n=size, y=rng.binomial(size, probability)), {"trials": "n"}),
        "exposure": (
            frame.assign(years=time_at_risk, y=rng.poisson(time_at_risk * np.exp(eta / 2))),
            {"exposure": "years"},
        ),
        "sampling_weights": (frame.assign(weight=size), {"sampling_weights": "weight"}),
        "event": (
            frame.assign(
                y=np.minimum(np.exp(eta), time_at_risk), died=1 * (np.exp(eta) < time_at_risk)
            ),
            {"event": "died"},
        ),
        "treatment": (
            frame.assign(arm=np.where(size > 10, "drug", "placebo")),
            {"treatment": "arm"},
        ),
        "responses": (
            frame.drop(columns="y").join(pd.DataFrame(analytes)),
            {"response": None, "responses": ["y*"]},
        ),
    }


def time_call(function, *arguments, **options):
    start_time = time.perf_counter()
    function(*arguments, **options)
    return f"{time.perf_counter() - start_time:.2f}"


@contextmanager
def run_service(production):
    with TemporaryDirectory() as name:
        stack = run_production_stack(Path(name)) if production else Stack(Path(name))
        with stack as started_stack, Client(started_stack.url) as client:
            yield client


def warm_up_service(client):
    """Submit concurrent runs, so that every worker process loads its kernels."""
    dataset = client.upload(simulate_table(200, 10))
    for run in [client.submit(dataset, {"response": "y", "sampler": SAMPLER}) for _ in range(4)]:
        client.wait(run)


def time_command(frame, spec, **environment):
    with TemporaryDirectory() as directory:
        frame.to_csv(path := Path(directory, "table.csv"), index=False)
        arguments = [RAID_EXECUTABLE, "analyze", path, "--spec", json.dumps(spec), "--json"]
        options = {"check": True, "capture_output": True, "env": os.environ | environment}
        return time_call(subprocess.run, arguments, **options)


@contextmanager
def run_warm_services():
    """Yield a client of each kind of service, once this process has loaded its kernels too."""
    for method in "discover", "msu":
        analyze(simulate_table(200, 10), {"response": "y", "method": method, "sampler": SAMPLER})
    with run_service(False) as embedded, run_service(True) as production:
        for client in embedded, production:
            warm_up_service(client)
        yield embedded, production


def time_interfaces(frame, spec, clients):
    """Return a time for each of `INTERFACES`."""
    local = time_call(analyze, frame, spec), time_command(frame, spec)
    return [*local, *(time_call(client.analyze, frame, spec) for client in clients)]


def measure_methods():
    print_header("500 x 12", "Response", *INTERFACES)
    with run_warm_services() as clients:
        for kind, response in RESPONSES.items():
            frame = simulate_table(500, 12, response)
            base = {"response": "y", "types": {"y": kind}, "sampler": SAMPLER}
            for method in "screen", "msu", "discover", "raid", "sensitivity":
                print_row(method, kind, *time_interfaces(frame, base | {"method": method}, clients))
            print_row(
                "predict", kind, *_time_predictions(frame, base | {"method": "raid"}, clients)
            )


def measure_designs():
    print_header("`discover`, 1,500 x 14", *INTERFACES)
    with run_warm_services() as clients:
        for name, (frame, fields) in simulate_designs().items():
            spec = {"response": "y", "sampler": SAMPLER} | fields
            print_row(f"`{name}`", *time_interfaces(frame, spec, clients))


def _time_predictions(frame, fit, clients):
    """Time the prediction of 100 rows. The command line does not support `predict`."""
    spec = {"method": "predict", "rows": frame.drop(columns="y").head(100).to_dict("records")}
    times = [time_call(analyze, frame, spec, source=execute(frame, fit)), ""]
    for client in clients:
        run = client.wait(client.submit(client.upload(frame), fit))
        times.append(
            time_call(_fetch_run_result, client, run.dataset_id, spec | {"from_run": run.id})
        )
    return times


def _fetch_run_result(client, dataset, spec):
    return client.result(client.wait(client.submit(dataset, spec)))


def _measure_in_process(shape, method):
    simulate, spec_overrides = SHAPES[shape]
    spec = {"response": "y", "method": method, "sampler": SAMPLER}
    analyze(simulate_table(200, 10), spec)
    elapsed = time_call(analyze, simulate(), spec | spec_overrides)
    # Not getrusage, whose peak a child inherits from its parent.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return f"{elapsed} s, {peak / 2**20:.2f} GB"


def measure_shapes():
    methods = "screen", "msu", "discover", "raid"
    print_header("Python: time, peak memory", *methods)
    for shape in SHAPES:
        # A process each, so that the peak of memory is its own.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            print_row(shape, *pool.map(partial(_measure_in_process, shape), methods))
    print_header("`raid` on Postgres", "Upload", "Run and store", "Result", "Draws", "Report")
    with run_service(True) as client:
        warm_up_service(client)
        for shape, (simulate, spec_overrides) in SHAPES.items():
            data = simulate().to_csv(index=False).encode()
            upload_seconds = time_call(client.upload, data, "table.csv")
            spec = {"response": "y", "method": "raid", "sampler": SAMPLER} | spec_overrides
            run = client.submit(next(client.datasets()), spec)
            fetches = client.wait, client.result, client.draws, client.report
            print_row(shape, upload_seconds, *(time_call(fetch, run) for fetch in fetches))


def measure_startup():
    """`discover` on 500 x 21, with default settings."""
    frames = [simulate_section52(np.random.default_rng(seed), "mean") for seed in range(9)]
    spec = {"response": "y"}
    print_header("`discover`, 500 x 21", "Seconds")
    with TemporaryDirectory() as cache:
        for when in "with nothing compiled", "again":
            print_row(f"Command, {when}", time_command(frames[0], spec, NUMBA_CACHE_DIR=cache))
    analyze(frames[0], spec)  # a restart finds the kernels compiled
    for name, production in ("one process", False), ("Postgres", True):
        start_time = time.perf_counter()
        with run_service(production) as client:
            first = time_call(client.analyze, frames[0], spec)
            print_row(f"HTTP, {name}: first upload to result after a restart", first)
            if not production:
                print_row("The same, from launch", f"{time.perf_counter() - start_time:.2f}")
            warm_up_service(client)
            times = pd.Series([float(time_call(client.analyze, frame, spec)) for frame in frames])
            summary = f"median {times.median():.2f}, longest {times.max():.2f}"
            print_row(f"HTTP, {name}: upload to result, 9 tables", summary)


if __name__ == "__main__":
    parts = {
        "methods": measure_methods,
        "designs": measure_designs,
        "shapes": measure_shapes,
        "start": measure_startup,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
