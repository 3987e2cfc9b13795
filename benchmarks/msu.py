"""The MSU search: its speed beside numpy's bincount, and its type I error, on simulated tables.

python -m benchmarks.msu [speed | level | calibration] [--datasets N]
"""

import argparse
import time
from collections.abc import Callable
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from benchmarks.tables import print_header, print_row
from raid_engine import Table, analyze
from raid_engine.msu.counting import SetBlock, scan_sets
from raid_engine.msu.packing import pack_columns
from raid_engine.table import Variable

Draw = Callable[[np.random.Generator, tuple[int, int]], Any]


def build_level_sampler(count: int) -> Draw:
    return lambda rng, shape: rng.integers(0, count, shape)


def sample_rare_alleles(rng: np.random.Generator, shape: tuple[int, int]) -> Any:
    return rng.binomial(2, rng.uniform(0.01, 0.1, shape[1]), shape)


def sample_geometric(rng: np.random.Generator, shape: tuple[int, int]) -> Any:
    return rng.geometric(0.2, shape)


def sample_normal(rng: np.random.Generator, shape: tuple[int, int]) -> Any:
    return rng.normal(size=shape)


def sample_with_missing(rng: np.random.Generator, shape: tuple[int, int]) -> Any:
    return np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape))


def run_search(cells: Any, response: Any, max_order: int) -> tuple[Any, dict[str, float]]:
    """The result on one thread, and the CPU seconds of each stage."""
    frame = pd.DataFrame(cells).add_prefix("x")
    types = dict.fromkeys(frame, "nominal") if cells.dtype.kind == "i" else {}
    table = Table.from_frame(frame.assign(y=response))
    spec = {"method": "msu", "response": "y", "types": types, "max_order": max_order}
    starts: dict[str, float] = {}

    def record_stage(stage: str, _fraction: float) -> None:
        starts.setdefault(stage, time.process_time())

    result = analyze(table, spec, progress=record_stage, threads=1)
    return result, dict(zip(starts, np.diff([*starts.values(), time.process_time()]), strict=True))


def measure_bincount_rate(cells: Any, response: Any, count: int) -> float:
    """Pairs a second: one bincount each, and from it the information beyond the better member."""
    columns = np.ascontiguousarray(cells.T)
    with_response = columns * 2 + response
    scaled = columns * 2 * count

    def compute_entropy(counts: Any) -> float:
        proportions = counts[counts > 0] / len(response)
        return -proportions @ np.log2(proportions)

    def compute_information(table: Any) -> float:
        return compute_entropy(table.sum(axis=1)) - compute_entropy(table)

    marginal_information = [
        compute_information(np.bincount(c, minlength=2 * count).reshape(-1, 2))
        for c in with_response
    ]
    pairs = list(islice(combinations(range(len(columns)), 2), 20_000))
    started = time.process_time()
    for a, b in pairs:
        table = np.bincount(scaled[a] + with_response[b], minlength=2 * count**2)
        compute_information(table.reshape(-1, 2)) - max(
            marginal_information[a], marginal_information[b]
        )
    return len(pairs) / (time.process_time() - started)


def benchmark_speed() -> None:
    print_header(
        "Columns", "Table", "Order", "Sets", "Search, s", "Run, s", "Sets/s", "bincount", "Ratio"
    )
    rng = np.random.default_rng(0)
    run_search(build_level_sampler(3)(rng, (100, 3)), rng.integers(0, 2, 100), 2)
    for name, draw, shape, max_order, count in [
        ("3 levels", build_level_sampler(3), (10_000, 1000), 2, 3),
        ("continuous", sample_normal, (10_000, 1000), 2, 0),
        ("continuous, 20% missing", sample_with_missing, (10_000, 1000), 2, 0),
        ("10 levels", build_level_sampler(10), (10_000, 300), 2, 10),
        ("50 levels", build_level_sampler(50), (10_000, 100), 2, 50),
        ("3 levels", build_level_sampler(3), (2000, 200), 3, 0),
        ("continuous", sample_normal, (100_000, 100), 3, 0),
        ("continuous", sample_normal, (500_000, 10), 3, 0),
    ]:
        cells, response = draw(rng, shape), rng.integers(0, 2, shape[0])
        result, seconds = run_search(cells, response, max_order)
        sets = sum(order.searched for order in result.msu.orders)
        rate = sets / seconds["search"]
        peer = measure_bincount_rate(cells, response, count) if count else None
        peer_cells = (f"{peer:,.0f}", f"{rate / peer:.1f}x") if peer else ("", "")
        timing_cells = f"{seconds['search']:.2f}", f"{sum(seconds.values()):.2f}", f"{rate:,.0f}"
        print_row(
            name, f"{shape[0]:,} x {shape[1]:,}", max_order, f"{sets:,}", *timing_cells, *peer_cells
        )


def measure_type_one_error(datasets: int) -> None:
    print_header("Columns", "Table", "Response", f"Anything significant, of {datasets}")
    rng = np.random.default_rng(0)
    for name, draw, shape, response, proportions in [
        ("3 levels", build_level_sampler(3), (2000, 12), "binary", [0.5, 0.5]),
        ("continuous", sample_normal, (60, 12), "3 classes", [1 / 3] * 3),
        ("continuous, 20% missing", sample_with_missing, (200, 12), "3 classes", [1 / 3] * 3),
        ("rare alleles", sample_rare_alleles, (500, 12), "5% events", [0.95, 0.05]),
        ("10 levels", build_level_sampler(10), (400, 12), "binary", [0.5, 0.5]),
        ("50 levels", build_level_sampler(50), (10_000, 3), "binary", [0.5, 0.5]),
        ("long-tailed levels", sample_geometric, (1000, 6), "3 classes", [0.8, 0.15, 0.05]),
    ]:
        false_positive_count = 0
        for _ in range(datasets):
            outcome = rng.choice(list("abc")[: len(proportions)], shape[0], p=proportions)
            false_positive_count += run_search(draw(rng, shape), outcome, 3)[0].msu.significant > 0
        proportion = false_positive_count / datasets
        error = np.sqrt(proportion * (1 - proportion) / datasets)
        print_row(name, f"{shape[0]:,} x {shape[1]}", response, f"{proportion:.1%} ± {error:.1%}")


def measure_calibration() -> None:
    """Pairs with no response have one test and no reduction of G: the least favourable case."""
    print_header("Columns", "Rows", "Pairs", "p <= 0.05", "By G alone", "p <= 0.001", "By G alone")
    rng = np.random.default_rng(0)
    for name, draw, rows, columns in [
        ("3 levels", build_level_sampler(3), 2000, 450),
        ("3 levels", build_level_sampler(3), 60, 450),
        ("rare alleles", sample_rare_alleles, 300, 450),
        ("14 levels", build_level_sampler(14), 400, 450),
        ("30 levels", build_level_sampler(30), 2000, 200),
    ]:
        variables = [Variable("x", "nominal", x) for x in draw(rng, (rows, columns)).T * 1.0]
        data = pack_columns(variables, None, [], lambda: None)
        pairs = SetBlock.from_pairs(*np.triu_indices(columns, 1))
        # Under a threshold that no set reaches, the scan stops at the plain G.
        scans = (scan_sets(data, pairs, threshold) for threshold in (-np.inf, np.inf))
        p_values = [chi2.sf(results[:, 1], results[:, 2]) for results in scans]
        proportions = (f"{np.mean(p <= alpha):.4f}" for alpha in (0.05, 0.001) for p in p_values)
        print_row(name, f"{rows:,}", f"{len(p_values[0]):,}", *proportions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", nargs="?", choices=["speed", "level", "calibration"], default="speed"
    )
    parser.add_argument("--datasets", type=int, default=200)
    arguments = parser.parse_args()
    tables = {
        "speed": benchmark_speed,
        "level": lambda: measure_type_one_error(arguments.datasets),
        "calibration": measure_calibration,
    }
    tables[arguments.table]()


if __name__ == "__main__":
    main()
