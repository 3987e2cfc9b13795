"""The long form of the suite's fault test. Needs Postgres and Redis; starts private ones."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tables import print_header, print_row
from tests.support.faults import run_under_faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="injections of each fault")
    parser.add_argument("--batch", type=int, default=4, help="runs in flight at each injection")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        runs, retried = run_under_faults(Path(directory), options.rounds, options.batch)
    print_header("Fault", "Runs", "Retried")
    for fault, count in runs.items():
        print_row(fault.replace("_", " "), count, retried[fault])
    print(f"\nEach of {runs.total()} runs has one result, equal to the undisturbed one.")


if __name__ == "__main__":
    main()
