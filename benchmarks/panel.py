"""Runs over `responses`, on simulated panels. The figures are in docs/panels.md.

python -m benchmarks.panel speed        Needs Postgres and Redis. R's limma runs if installed.
python -m benchmarks.panel errors [PANELS] [KIND...]
python -m benchmarks.panel quick-errors [PANELS] [KIND...]      With a smaller nomination margin.
python -m benchmarks.panel nomination [PANELS] [KIND...]
"""

import json
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.interfaces import run_service
from benchmarks.panel_scenarios import (
    COVARIATES,
    KINDS,
    build_single_spec,
    select_single_frame,
    simulate_panel,
)
from benchmarks.peers import time_limma
from benchmarks.tables import print_header, print_row
from raid_engine import Table, analyze
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.panel import search
from raid_engine.panel.scan import scan_panel
from tests.support.stack import RAID_EXECUTABLE

ALPHA = 0.05
SIGNIFICANT = ("interaction", "scale_dependent")
LOOP_SAMPLE_SIZE = 40
SPEED_CASES = (("normal", 100), ("missing", 0), ("clustered", 0), ("counts", 0), ("normal", 0))
"""The kind and the number of planted interactions. The last is also run by command and HTTP."""
NULL_RESPONSE_COUNT = 500
TAIL_LEVELS = (1e-3, 1e-4, 2.5e-5)
PROGRESS_INTERVAL = 10
QUICK_MARGIN = 20


def measure_cpu_seconds(function, *arguments):
    """Return the CPU time of this process and of its children, both finished and running."""

    def read_clock():
        running = [child.cpu_times() for child in psutil.Process().children(recursive=True)]
        finished = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + sum(finished[:2]) + sum(sum(each[:4]) for each in running)

    start = read_clock()
    function(*arguments)
    return read_clock() - start


def run_loop(panel, names, alpha):
    return {
        name: analyze(select_single_frame(panel, name), build_single_spec(panel, name, alpha))
        for name in names
    }


def run_command(path, spec):
    arguments = [RAID_EXECUTABLE, "analyze", path, "--spec", json.dumps(spec), "--json"]
    subprocess.run(arguments, check=True, capture_output=True)


def run_over_http(client, path, spec):
    return client.analyze(client.upload(path), spec)


def time_loop(panel):
    """Return the CPU seconds of a single run for each response, scaled from a sample."""
    names = list(panel.frame.filter(regex="^y"))
    sample = names[:: len(names) // LOOP_SAMPLE_SIZE]
    seconds = measure_cpu_seconds(run_loop, panel, sample, ALPHA / len(names))
    return seconds * len(names) / len(sample)


def time_http(path, spec):
    with run_service(production=True) as client:
        run_over_http(client, path, spec | {"responses": ["y000*"], "covariates": COVARIATES})
        # A new service compiles kernels in the background, which must not count as the run's time.
        while measure_cpu_seconds(time.sleep, 5) > 0.3:
            pass
        return measure_cpu_seconds(run_over_http, client, path, spec)


def measure_speed():
    print_header("2,000 responses x 300 rows", "Loop", "Panel", "Ratio")
    warm_up = simulate_panel(np.random.default_rng(0), response_count=30)
    analyze(warm_up.frame, warm_up.spec)

    def print_times(label, loop_seconds, seconds):
        print_row(label, f"{loop_seconds:.0f}", f"{seconds:.2f}", f"{loop_seconds / seconds:.0f}x")

    for kind, planted_count in SPEED_CASES:
        panel = simulate_panel(np.random.default_rng(1), kind, planted_count=planted_count)
        loop_seconds = time_loop(panel)
        seconds = measure_cpu_seconds(analyze, panel.frame, panel.spec)
        print_times(f"Python: {kind}, {planted_count} planted", loop_seconds, seconds)
    with TemporaryDirectory() as directory:
        panel.frame.to_csv(path := Path(directory, "panel.csv"), index=False, float_format="%.6g")
        print_times("Command", loop_seconds, measure_cpu_seconds(run_command, path, panel.spec))
        if seconds := time_limma(panel.frame, COVARIATES):
            print_times("limma", loop_seconds, seconds)
        print_times("HTTP", loop_seconds, time_http(path, panel.spec))


def measure_errors(panel_count, kinds):
    """Print the counts so far at intervals, so that a long run can be stopped."""
    totals = {kind: Counter() for kind in kinds}
    for seed in range(panel_count):
        for kind, counts in totals.items():
            rng = np.random.default_rng([seed, KINDS.index(kind)])
            panel = simulate_panel(rng, kind, NULL_RESPONSE_COUNT)
            result = analyze(panel.frame, panel.spec, threads=1)
            # A transformed response does interact on the raw scale, but has no `interaction`.
            counts.update(
                {
                    row.verdict
                    for row in result.interactions
                    if row.verdict == "interaction" or row.response not in panel.transformed
                }
            )
            searched = [each for each in result.panel.responses if each.searched]
            counts["searched"] += len(searched)
            p_values = [
                each.p_value or 1 for each in searched if each.name not in panel.transformed
            ]
            counts.update(level for p in p_values for level in TAIL_LEVELS if p <= level)
        if (finished_count := seed + 1) % PROGRESS_INTERVAL and finished_count < panel_count:
            continue
        verdicts = (*SIGNIFICANT, "suggestive")
        tails = [
            f"p <= {level:g} (limit {level * finished_count * NULL_RESPONSE_COUNT:.3g})"
            for level in TAIL_LEVELS
        ]
        print_header(f"Of {finished_count} null panels", *verdicts, "Mean searched", *tails)
        for kind, counts in totals.items():
            print_row(
                kind,
                *(counts[verdict] for verdict in verdicts),
                f"{counts['searched'] / finished_count:.0f}",
                *(counts[level] for level in TAIL_LEVELS),
            )


def measure_nomination(panel_count, kinds):
    """Compare the scan with a loop, on responses near the level of a panel of 2,000.

    The scan's own threshold is used: in a run, other discoveries would only loosen it.
    """
    margins = search.ALPHA_MARGIN, QUICK_MARGIN
    headings = [f"Nominated at margin {margin}" for margin in margins]
    print_header("Kind", "Responses", "Significant in the loop", *headings, "Worst scan p / level")
    level, response_count = ALPHA / 2000, 50
    for kind in kinds:
        ratios = []
        for seed in range(panel_count):
            rng = np.random.default_rng([seed, KINDS.index(kind), 1])
            panel = simulate_panel(rng, kind, response_count, 300, response_count, (0.25, 0.55))
            study, runtime = prepare_study(Table.from_frame(panel.frame), panel.spec), Runtime()
            with runtime.stage("scan"):
                nominations = scan_panel(study, runtime)
            results = run_loop(panel, panel.planted, level).values()
            ratios += [
                np.exp(nomination.log_p) / level
                for nomination, result in zip(nominations, results, strict=True)
                if any((row.p_adjusted or 1) <= level for row in result.interactions)
            ]
        counts = [sum(ratio <= margin for ratio in ratios) for margin in margins]
        print_row(kind, panel_count * response_count, len(ratios), *counts, f"{max(ratios):.2g}")


if __name__ == "__main__":
    command, count, *selected_kinds = [*sys.argv[1:], None, None][: max(2, len(sys.argv) - 1)]
    match command:
        case "errors":
            measure_errors(int(count or 200), selected_kinds or KINDS)
        case "quick-errors":
            with patch.multiple(search, ALPHA_MARGIN=QUICK_MARGIN, MIN_SEARCHED_RESPONSES=1):
                measure_errors(int(count or 200), selected_kinds or KINDS)
        case "nomination":
            measure_nomination(int(count or 4), selected_kinds or KINDS)
        case _:
            measure_speed()
