"""Peak memory beside its estimate, on simulated tables. Needs Linux's /proc.

python -m benchmarks.memory [--count 20] [--seed 0]
    [--shape METHOD,ROWS,COLUMNS,LEVELS,RESPONSE,CLUSTER_SIZE]

Each run has its own process, forked after the kernels are loaded. Shapes are drawn at random.
"""

import argparse
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.tables import print_header, print_row
from raid_engine import Table, execute
from raid_engine.methods.cost import estimate_cost
from raid_engine.methods.dispatch import prepare_study
from raid_store.results import serialize_outcome
from raid_worker.warm_up import compile_kernels

THREADS = 2
SAMPLER = {"chains": 2, "burn_in": 30, "draws": 50}
RESPONSES = {
    "continuous": lambda eta: eta,
    "positive": lambda eta: np.exp(eta / 3),
    "censored": lambda eta: np.exp(eta / 3),
    "binary": lambda eta: np.where(eta > 0, "yes", "no"),
    "nominal": lambda eta: np.char.add("class ", (np.floor(eta) % 6).astype(int).astype(str)),
}


class Shape(NamedTuple):
    method: str
    row_count: int
    column_count: int
    level_count: int = 0
    """Of each covariate; 0 if they are continuous."""
    response: str = "continuous"
    cluster_size: int = 0
    """0 if the rows are independent."""


def simulate_table(shape):
    """Return a table with five curved main effects and one interaction."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(shape.row_count, shape.column_count))
    eta = np.sin(6 * x[:, :5]).sum(axis=1) + 4 * (x[:, 0] - 0.5) * (x[:, 1] > 0.5)
    frame = pd.DataFrame(x).add_prefix("x")
    if shape.level_count:
        labels = np.array([f"{chr(97 + index % 26)}{index}x" for index in range(shape.level_count)])
        frame = pd.DataFrame(labels[(x * shape.level_count).astype(int)]).add_prefix("x")
    if shape.cluster_size:
        frame["unit"] = np.arange(len(x)) // shape.cluster_size
        eta += rng.normal(size=len(x))[frame["unit"]]
    if shape.response == "censored":
        frame["died"] = 1 * (rng.random(len(x)) < 0.7)
    return frame.assign(y=RESPONSES[shape.response](eta + rng.normal(size=len(x))))


def build_spec(shape):
    types = {f"x{index}": "nominal" for index in range(shape.column_count) if shape.level_count}
    spec = {"response": "y", "method": shape.method, "sampler": SAMPLER, "types": types}
    spec |= {"event": "died"} if shape.response == "censored" else {}
    return spec | ({"cluster": "unit"} if shape.cluster_size else {})


def load_kernels(shape):
    small_shape = Shape(shape.method, 60, 4, response=shape.response)
    serialize_outcome(execute(simulate_table(small_shape), build_spec(small_shape), threads=1))


def read_memory_field(name):
    return 1024 * int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure_peak(shape, stored_table):
    """Return how far loading the table, running and serializing raise this process's memory."""
    load_kernels(shape)
    initial_rss = read_memory_field("VmRSS")
    serialize_outcome(execute(Table.from_bytes(stored_table), build_spec(shape), threads=THREADS))
    return read_memory_field("VmHWM") - initial_rss


def compare_with_estimate(shape):
    """Return (peak, estimate) in bytes."""
    compile_kernels()  # here, since the compiler would set the measured process's peak
    table = Table.from_frame(simulate_table(shape))
    estimate = estimate_cost(prepare_study(table, build_spec(shape)), THREADS, table).memory
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["raid_engine.methods.discover", "raid_store.fork_server"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(measure_peak, shape, table.to_bytes()).result(), estimate


def draw_shape(rng):
    """Return a shape of up to a million cells, log-uniform in rows and in columns."""
    method = str(rng.choice(["screen", "screen", "discover", "raid", "msu"]))
    level_count = int(rng.choice([0, 0, 3, 12, 200]))
    row_count = int(np.exp(rng.uniform(np.log(100 + 5 * level_count), np.log(60_000))))
    max_column_count = min(10**6 // row_count, 1500 // max(1, min(level_count, 30) // 2))
    column_count = int(np.exp(rng.uniform(np.log(5), np.log(max_column_count))))
    cluster_size = int(rng.choice([0, 2, row_count // 50])) if method == "screen" else 0
    response = str(rng.choice(list(RESPONSES)))
    return Shape(method, row_count, column_count, level_count, response, cluster_size)


def parse_shape(text):
    return Shape(*(int(field) if field.isdigit() else field for field in text.split(",")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--shape", nargs="+", type=parse_shape, help="such as screen,100,6000,0,binary"
    )
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print_header(
        "Method", "Rows", "Columns", "Levels", "Response", "Cluster size", "Peak MB", "Estimate MB"
    )
    for shape in options.shape or [draw_shape(rng) for _ in range(options.count)]:
        print_row(*shape, *(f"{size / 1e6:.0f}" for size in compare_with_estimate(shape)))


if __name__ == "__main__":
    main()
