"""CPU seconds of short `raid` commands, beside those of another checkout, such as a release's.

python -m benchmarks.startup [OTHER_CHECKOUT]
"""

import os
import statistics
import subprocess
import sys
import tomllib
from pathlib import Path

from benchmarks.tables import print_header, print_row

ANALYZE = "analyze examples/trial.csv --response response --method"
COMMANDS = "--version", f"{ANALYZE} screen", f"{ANALYZE} discover"


def measure_cpu_seconds(checkout, command):
    entry_point = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["scripts"]
    module, function = entry_point["raid"].split(":")
    arguments = [sys.executable, "-c", f"from {module} import {function}; {function}()"]
    # An installation has its bytecode cached.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    start_seconds = sum(os.times()[2:4])
    subprocess.run(
        [*arguments, *command.split()], cwd=checkout, env=env, check=True, capture_output=True
    )
    return sum(os.times()[2:4]) - start_seconds


def main():
    checkouts = [Path(__file__).parents[1], *map(Path, sys.argv[1:])]
    print_header("Command", "CPU s", *sys.argv[1:])
    for command in COMMANDS:
        # The median of three disregards a first run that compiles.
        rounds = [[measure_cpu_seconds(each, command) for each in checkouts] for _ in range(3)]
        medians = map(statistics.median, zip(*rounds, strict=True))
        print_row(f"`raid {command}`", *(f"{seconds:.2f}" for seconds in medians))


if __name__ == "__main__":
    main()
