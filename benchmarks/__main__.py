"""Every speed benchmark in turn, in about two hours: `python -m benchmarks`."""

import subprocess
import sys

for benchmark in (
    "interfaces",
    "startup",
    "sampler",
    "repeatability",
    "convergence",
    "screen",
    "screen --large",
    "designs",
    "panel",
    "msu",
    "memory",
    "service",
    "genome",
    "genome_service",
    "upload",
    "wide_tables",
):
    print(f"\n## {benchmark}", flush=True)
    subprocess.run([sys.executable, "-m", *f"benchmarks.{benchmark}".split()], check=True)
