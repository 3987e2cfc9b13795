"""Time and memory of `screen` beside InterpretML's FAST, and of `discover` on large tables.

python -m benchmarks.screen [--large]
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

from benchmarks.scenarios import simulate_additive
from benchmarks.tables import print_header, print_row
from raid_engine import analyze

FAST_SHAPES = [(10_000, 100), (2000, 300)]
LARGE_SHAPES = [(100_000, 100), (500_000, 10), (2000, 1000)]


def simulate_table(
    rows: int, covariates: int, response: str = "normal", seed: int = 0
) -> pd.DataFrame:
    """Correlated covariates, five with curved main effects, and X3 x X8."""
    rng = np.random.default_rng(seed)
    return simulate_additive(rng, "curved", response, rows=rows, covariates=covariates, pair=0.5)


def measure_cpu_seconds(
    function: Callable[[pd.DataFrame], object], frames: list[pd.DataFrame]
) -> float:
    """The median over the tables."""

    def measure_once(frame: pd.DataFrame) -> float:
        started = time.process_time()
        function(frame)
        return time.process_time() - started

    return float(np.median([measure_once(frame) for frame in frames]))


def compare_with_fast(rows: int, covariates: int, response: str) -> list[str]:
    from interpret.utils import measure_interactions

    frames = [simulate_table(rows, covariates, response, seed) for seed in range(3)]
    spec = {"response": "y", "method": "screen", "max_order": 2}
    analyze(simulate_table(200, 10, response), spec)
    screen_seconds = measure_cpu_seconds(lambda frame: analyze(frame, spec, threads=1), frames)
    fast_seconds = measure_cpu_seconds(
        lambda f: measure_interactions(f.drop(columns="y"), f["y"]), frames
    )
    return [f"{screen_seconds:.2f}", f"{fast_seconds:.2f}", f"{fast_seconds / screen_seconds:.1f}x"]


def measure_run(rows: int, covariates: int, response: str, method: str) -> list[str]:
    spec = {"response": "y", "method": method}
    analyze(simulate_table(200, 10, response), spec)
    frame = simulate_table(rows, covariates, response)
    started, cpu = time.perf_counter(), time.process_time()
    result = analyze(frame, spec)
    wall, cpu = time.perf_counter() - started, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    interactions = [
        " x ".join(r.variables) for r in result.interactions if r.verdict == "interaction"
    ]
    return [
        *(f"{x:.2f}" for x in (wall, result.timings["verdict"], cpu, peak)),
        ", ".join(interactions),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="whole runs on large tables instead")
    parser.add_argument("--method", default="discover", choices=["discover", "screen"])
    parser.add_argument("--responses", nargs="+", default=["normal", "log", "binary"])
    options = parser.parse_args()
    if not options.large:
        print_header("Table", "Response", "`screen`, CPU s", "FAST, CPU s", "Ratio")
        for size in FAST_SHAPES:
            for response in options.responses:
                print_row(
                    "{:,} x {:,}".format(*size), response, *compare_with_fast(*size, response)
                )
        return
    print_header("Table", "Response", "Wall s", "Of it, verdicts", "CPU s", "Peak GB", "Found")
    for size in [(500, 21), *LARGE_SHAPES]:
        for response in options.responses:
            # A process each, so that the peak of memory is its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                cells = pool.submit(measure_run, *size, response, options.method).result()
            print_row("{:,} x {:,}".format(*size), response, *cells)


if __name__ == "__main__":
    main()
