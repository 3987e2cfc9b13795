"""Uploading and profiling simulated CSV files through a real `raid serve`, beside pandas' parser.

python -m benchmarks.upload [--megabytes 100] [--only measurements]

CPU time and resident memory (sampled every 0.1 s) are sums over the server's process tree.
"""

import argparse
import io
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.tables import print_header, print_row
from tests.support.stack import Stack


def simulate_measurements(rng, row_count, column_count=21):
    return {f"x{index}": rng.normal(50, 10, row_count).round(4) for index in range(column_count)}


def simulate_cohort(rng, row_count):
    """Include an identifier, dates, categories, missing cells and a detection limit."""
    crp = rng.lognormal(0.5, 1, row_count).round(2)
    return simulate_measurements(rng, row_count, 12) | {
        "sample": np.char.add("S", np.arange(row_count).astype(str)),
        "drawn": (np.datetime64("2020-01-01") + rng.integers(0, 1500, row_count)).astype(str),
        "sex": rng.choice(["female", "male", "Male"], row_count),
        "severity": rng.choice(["low", "medium", "high", "NA"], row_count),
        "site": rng.choice([f"site {index}" for index in range(40)], row_count),
        "crp": np.where(crp < 0.5, "<0.5", crp.astype(str)),
    }


def simulate_genotypes(rng, row_count):
    return {f"x{index}": rng.integers(0, 3, row_count, np.int8) for index in range(1000)}


def simulate_wide_table(rng, row_count):
    return simulate_measurements(rng, row_count, 5000)


FILES = {
    "measurements": (simulate_measurements, ","),
    "decimal commas": (simulate_measurements, ";"),
    "cohort": (simulate_cohort, ","),
    "genotypes": (simulate_genotypes, ","),
    "wide": (simulate_wide_table, ","),
}


def simulate_csv(simulate, separator, megabytes):
    def write_csv(row_count):
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_style="none")
        pyarrow.csv.write_csv(
            pa.table(simulate(np.random.default_rng(0), row_count)), sink, options
        )
        data = sink.getvalue().to_pybytes()
        return data.replace(b".", b",") if separator == ";" else data

    return write_csv(int(megabytes * 1e6 / (len(write_csv(400)) - len(write_csv(200))) * 200))


def measure_cpu_time(function):
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def list_processes(pid):
    """Return the server and its descendants, one of which parses the upload."""
    server = psutil.Process(pid)
    return [server, *server.children(recursive=True)]


def read_cpu_time(pid):
    """Return the user and system time of the process tree, including exited children."""
    seconds = 0.0
    for process in list_processes(pid):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def read_resident_bytes(pid):
    byte_count = 0
    for process in list_processes(pid):
        with suppress(psutil.NoSuchProcess):
            byte_count += process.memory_info().rss
    return byte_count


def wait_until_idle(pid):
    """A new server loads the methods in the background, which is no part of an upload's cost."""
    previous_seconds = -1.0
    while (seconds := read_cpu_time(pid)) - previous_seconds > 0.25:
        previous_seconds = seconds
        time.sleep(2)


def measure_upload(stack, data):
    """Return the dataset, the wall time, and the server's CPU time and peak memory in GB."""
    pid, peak_bytes = stack.api.popen.pid, 0
    wait_until_idle(pid)
    with stack.create_client() as http, ThreadPoolExecutor(1) as executor:
        cpu_seconds, start_time = read_cpu_time(pid), time.perf_counter()
        response = executor.submit(http.post, "/v1/datasets", content=data, timeout=300)
        while not wait([response], timeout=0.1).done:
            peak_bytes = max(peak_bytes, read_resident_bytes(pid))
        wall_seconds = time.perf_counter() - start_time
    wait_until_idle(pid)
    dataset = response.result().raise_for_status().json()
    return dataset, wall_seconds, read_cpu_time(pid) - cpu_seconds, peak_bytes / 1e9


def benchmark_file(stack, name, megabytes):
    simulate, separator = FILES[name]
    data = simulate_csv(simulate, separator, megabytes)
    dataset, wall_seconds, cpu_seconds, peak_memory = measure_upload(stack, data)
    dialect = {"sep": separator, "decimal": "," if separator == ";" else "."}
    pandas_seconds = measure_cpu_time(
        lambda: pd.read_csv(io.BytesIO(data), low_memory=False, **dialect)
    )
    shape = f"{dataset['rows']:,} x {len(dataset['columns']):,}"
    server_cells = f"{wall_seconds:.1f}", f"{cpu_seconds:.1f}", f"{peak_memory:.2f}"
    return (
        name,
        f"{len(data) / 1e6:.0f}",
        shape,
        *server_cells,
        f"{pandas_seconds:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--only", choices=FILES, action="append")
    arguments = parser.parse_args()
    server_cells = "Upload, wall s", "Server CPU s", "Server peak GB"
    reference_cells = ("pandas.read_csv alone, CPU s",)
    print_header("File", "MB", "Shape", *server_cells, *reference_cells)
    with TemporaryDirectory() as directory, Stack(Path(directory)) as stack:
        for name in arguments.only or FILES:
            print_row(*benchmark_file(stack, name, arguments.megabytes))


if __name__ == "__main__":
    main()
