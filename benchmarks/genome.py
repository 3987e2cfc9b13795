"""Scans of all pairs of simulated wide tables, from the file to the verdicts, beside their peers.

python -m benchmarks.genome [--snps 20000] [--columns 10000] [--only genotypes continuous]

Needs plink1.9. Set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx2,+fma to time AVX2.
"""

import argparse
import json
import math
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.genotypes import drop_calls, simulate_genotypes, standardize_calls
from benchmarks.interfaces import run_service
from benchmarks.tables import print_header, print_row
from benchmarks.wide_tables import encode_fileset, zip_fileset
from raid_engine.compute.runtime import Runtime
from tests.support.stack import RAID_EXECUTABLE

PEOPLE = 2000
INTERFACES = ("python", "command", "http")
_ANALYZE = """
import json, pathlib, sys
from raid_engine import analyze, read_table
table = read_table(pathlib.Path(sys.argv[1]).read_bytes())
print(analyze(table, json.loads(sys.argv[2])).model_dump_json())
"""
# Scores and variances: 4 + 4 for the mean, as many for the spread, and 4 + 1 for the shape.
_PRODUCTS_PER_PAIR = 21


def measure_process(arguments):
    """Return the output, the wall and CPU seconds, and the peak memory in GB."""
    timed = ["/usr/bin/time", "--format", "%e %U %S %M", *map(str, arguments)]
    process = subprocess.run(timed, check=True, capture_output=True, text=True)
    wall, user, system, kilobytes = map(float, process.stderr.split()[-4:])
    return process.stdout, wall, user + system, kilobytes / 1e6


def measure_descendants():
    """Return the CPU seconds of this process's descendants, with their finished children."""
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def measure_interface(interface, path, spec, client):
    if interface == "http":
        start_time, start_cpu = time.perf_counter(), measure_descendants()
        run = client.wait(client.submit(client.upload(path.read_bytes(), path.name), spec))
        output = client.result(run).model_dump_json()
        return output, time.perf_counter() - start_time, measure_descendants() - start_cpu, math.nan
    if interface == "python":
        return measure_process([sys.executable, "-c", _ANALYZE, path, json.dumps(spec)])
    return measure_process([RAID_EXECUTABLE, "analyze", path, "--spec", json.dumps(spec), "--json"])


def print_measurements(label, path, spec, peer_seconds, interfaces, client):
    for interface in interfaces:
        output, wall, cpu, peak = measure_interface(interface, path, spec, client)
        first_pair = " x ".join(json.loads(output)["interactions"][0]["variables"])
        cells = (f"{value:.2f}" for value in (wall, cpu, peer_seconds / cpu, peak))
        print_row(label, spec["method"], interface, *cells, first_pair)


def write_genotypes(directory, snp_count):
    """Write a fileset for each phenotype, with 1% of calls missing and one pair in the mean."""
    rng = np.random.default_rng(1)
    genotypes = simulate_genotypes(rng, PEOPLE, snp_count, min_frequency=0.05)
    first, second, third = map(standardize_calls, genotypes[[100, snp_count - 100, 300]])
    y = 0.3 * first * second + 0.2 * third + rng.normal(size=PEOPLE)
    genotypes = drop_calls(rng, genotypes, 0.01)
    for name, phenotypes in ("numeric", y.round(5)), ("binary", 1 + (y > 0)):
        files = encode_fileset(genotypes, phenotypes)
        (directory / f"{name}.zip").write_bytes(zip_fileset(files))
    for suffix, content in files.items():
        (directory / f"binary{suffix}").write_bytes(content)


def benchmark_genotypes(directory, snp_count, interfaces, client):
    cases = ("binary", "screen"), ("numeric", "screen"), ("binary", "msu")
    specs = [{"response": "PHENOTYPE", "method": method} for _, method in cases]
    write_genotypes(directory, 700)
    for (name, _), spec in zip(cases, specs, strict=True):  # compiles and loads the kernels
        for interface in interfaces[-1:]:
            measure_interface(interface, directory / f"{name}.zip", spec, client)
    write_genotypes(directory, snp_count)
    prefix = directory / "binary"
    options = ["--fast-epistasis", "boost", "--allow-no-sex", "--threads", 1, "--out", prefix]
    _, wall, cpu, peak = measure_process(["plink1.9", "--bfile", prefix, *options])
    label = f"{snp_count:,} SNPs"
    print_row(label, "PLINK's BOOST", "", f"{wall:.2f}", f"{cpu:.2f}", "1", f"{peak:.2f}", "")
    for (name, _), spec in zip(cases, specs, strict=True):
        path = directory / f"{name}.zip"
        print_measurements(f"{label}, {name}", path, spec, cpu, interfaces, client)


def benchmark_continuous(directory, column_count, interfaces, client):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(PEOPLE, column_count))).add_prefix("x")
    frame["y"] = 0.3 * frame.x100 * frame.x500 + 0.2 * frame.x300 + rng.normal(size=PEOPLE)
    frame.to_parquet(path := directory / "continuous.parquet")
    left, right = rng.normal(size=(2, 4000, PEOPLE)).astype(np.float32)
    # On as many threads as the scan has, since busy neighbouring cores raise CPU times.
    with threadpool_limits(1):
        start_cpu = time.process_time()
        product_count = sum(Runtime().map(lambda _: (left @ right.T).size, range(8)))
        seconds_per_product = (time.process_time() - start_cpu) / product_count
    seconds = seconds_per_product * _PRODUCTS_PER_PAIR * math.comb(column_count, 2)
    label, spec = f"{column_count:,} continuous", {"response": "y", "method": "screen"}
    print_row(label, "the matrix products alone", "", "", f"{seconds:.2f}", "1", "", "")
    print_measurements(label, path, spec, seconds, interfaces, client)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snps", type=int, default=20_000)
    parser.add_argument("--columns", type=int, default=10_000)
    parser.add_argument("--only", nargs="+", default=["genotypes", "continuous"])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    options = parser.parse_args()
    print_header("Table", "Method", "Through", "Wall s", "CPU s", "Ratio", "Peak GB", "First row")
    with TemporaryDirectory() as name, run_service(production=False) as client:
        if "genotypes" in options.only:
            benchmark_genotypes(Path(name), options.snps, options.interfaces, client)
        if "continuous" in options.only:
            benchmark_continuous(Path(name), options.columns, options.interfaces, client)


if __name__ == "__main__":
    main()
