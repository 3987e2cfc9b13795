"""Reading, storing and loading simulated wide tables, and building their studies, in CPU seconds.

python -m benchmarks.wide_tables [--columns 20000] [--rows 2000] [--only plink]

The last three columns are what a worker does for each piece of a scan, in a new process.
"""

import argparse
import io
import multiprocessing
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.genotypes import simulate_unlinked_calls
from benchmarks.tables import print_header, print_row
from raid_engine.spec import parse_spec
from raid_engine.study import build_study
from raid_engine.table import Table, read_table
from raid_engine.table.structure.pedigree import PEDIGREE_NAMES


def encode_fileset(genotypes, phenotypes):
    """Return the bytes of each file of a PLINK fileset, by suffix."""
    codes = np.array([3, 2, 0, 1], np.uint8)[np.pad(genotypes, [(0, 0), (0, -len(phenotypes) % 4)])]
    packed = codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
    snps = (f"1 rs{index} 0 {index + 1} A G\n" for index in range(len(genotypes)))
    samples = (f"F{index} I{index} 0 0 0 {y}\n" for index, y in enumerate(phenotypes))
    return {
        ".bed": b"\x6c\x1b\x01" + packed.tobytes(),
        ".bim": "".join(snps).encode(),
        ".fam": "".join(samples).encode(),
    }


def zip_fileset(files):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        for suffix, content in files.items():
            archive.writestr(f"genotypes{suffix}", content)
    return sink.getvalue()


def write_plink(rng, row_count, column_count):
    genotypes = simulate_unlinked_calls(rng, row_count, column_count)
    return zip_fileset(encode_fileset(genotypes, rng.integers(1, 3, row_count)))


def write_raw(rng, row_count, column_count):
    """Return what `plink --recode A` writes."""
    names = PEDIGREE_NAMES + [f"rs{index}_A" for index in range(column_count)]
    lines, cells = [" ".join(names).encode()], np.array([b" 0", b" 1", b" 2", b" ?"])
    for index, calls in enumerate(simulate_unlinked_calls(rng, row_count, column_count).T):
        pedigree = f"F{index} I{index} 0 0 0 {rng.integers(1, 3)}".encode()
        lines.append(pedigree + cells[calls].tobytes().replace(b"?", b"NA"))
    return b"\n".join(lines)


def write_parquet(rng, columns):
    names = [f"x{index}" for index in range(len(columns))]
    table = pa.table([rng.normal(size=len(columns[0])), *columns], names=["PHENOTYPE", *names])
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink)
    return sink.getvalue().to_pybytes()


def write_genotype_parquet(rng, row_count, column_count):
    genotypes = simulate_unlinked_calls(rng, row_count, column_count)
    return write_parquet(rng, [pa.array(calls, mask=calls < 0) for calls in genotypes])


def write_continuous_parquet(rng, row_count, column_count):
    return write_parquet(rng, list(rng.normal(size=(column_count // 2, row_count))))


FILES = {
    "plink": write_plink,
    "raw": write_raw,
    "parquet": write_genotype_parquet,
    "continuous": write_continuous_parquet,
}


def measure_call(function, *arguments):
    start_time = time.process_time()
    return function(*arguments), f"{time.process_time() - start_time:.2f}"


def measure_worker(stored_table, spec):
    """Return the times to load the table and to build the study, and the peak memory in GB."""
    table, load_seconds = measure_call(Table.from_bytes, stored_table)
    _, study_seconds = measure_call(lambda: build_study(table, parse_spec(spec)))
    # Unlike ru_maxrss, VmHWM is not inherited from the parent process.
    kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return load_seconds, study_seconds, f"{kilobytes * 1024 / 1e9:.2f}"


def benchmark_file(name, row_count, column_count):
    data = FILES[name](np.random.default_rng(0), row_count, column_count)
    table, read_seconds = measure_call(read_table, data)
    spec = parse_spec({"method": "screen", "response": "PHENOTYPE"})
    study, study_seconds = measure_call(build_study, table, spec)
    stored_table, store_seconds = measure_call(table.to_bytes)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        worker_cells = pool.submit(measure_worker, stored_table, study.spec.model_dump()).result()
    shape = f"{table.rows:,} x {len(study.covariates):,}"
    sizes = (f"{len(content) / 1e6:.0f}" for content in (data, stored_table))
    return name, shape, *sizes, read_seconds, study_seconds, store_seconds, *worker_cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=20_000, help="SNPs; half if continuous")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--only", choices=FILES, action="append")
    arguments = parser.parse_args()
    upload_cells = "File MB", "Stored MB", "Read", "Study", "Store"
    print_header("File", "Shape", *upload_cells, "Load", "Study again", "Peak GB")
    for name in arguments.only or FILES:
        print_row(*benchmark_file(name, arguments.rows, arguments.columns))


if __name__ == "__main__":
    main()
