"""How much rule probabilities vary between seeds, beside the Monte Carlo errors that runs report.

python -m benchmarks.repeatability [DIRECTORY SPECS] [--seeds FIRST COUNT] [--only NAME ...]

SPECS is a JSON file that maps the name of each CSV file in DIRECTORY, less its suffix, to a spec.
The default is the examples.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import print_header, print_row
from raid_engine import Table, execute
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.methods.partition_sample import restore_partition_rows
from raid_engine.partition.serialization import read_fit_metadata
from raid_engine.rules.items import encode_items
from raid_engine.rules.nominate import nominate_sets
from raid_engine.rules.selection import should_count_triples
from raid_engine.study.binning import bin_by_spec

EXAMPLES = Path(__file__).parents[1] / "examples"
EXAMPLE_SPECS = {
    "trial": {"response": "response"},
    "cohort": {"response": "Grade", "types": {"Grade": "ordinal"}},
    "survival_trial": {"response": "survival_months"},
}


def compute_all_rules(table, outcome):
    """Return the rule of every nominated set by its names, since a result lists only some."""
    spec = outcome.result.spec
    study = restore_partition_rows(prepare_study(table, spec), read_fit_metadata(outcome.draws))
    rules, _ = nominate_sets(
        encode_items([bin_by_spec(variable, study) for variable in study.covariates]),
        np.stack(outcome.draws["labels"].to_numpy()),
        spec.sampler.chains,
        spec.rules,
        should_count_triples(spec, len(study.covariates)),
        Runtime(threads=1),
    )
    return {" ".join(study.covariates[i].name for i in key): rule for key, rule in rules.items()}


def measure_table(frame, spec, seeds):
    """Return the cells of one table's row."""
    table, results, rules, seconds = Table.from_frame(frame), [], [], []
    for seed in seeds:
        started = time.process_time()
        outcome = execute(table, spec | {"seed": seed}, threads=1)
        seconds.append(time.process_time() - started)
        if outcome.draws is None:
            return ["RAID skipped", *[""] * 7]
        results.append(outcome.result)
        rules.append(compute_all_rules(table, outcome))
    probabilities, errors = (
        pd.DataFrame(
            [{key: getattr(rule, field) for key, rule in run.items()} for run in rules], dtype=float
        ).fillna(0)
        for field in ("probability", "mcse")
    )
    sds, mean_square_errors = probabilities.std().to_numpy(), (errors**2).mean().to_numpy()
    cells = ["0", "0", ""]
    if sds.any():
        cells = [
            f"{sds.max():.3f}",
            f"{np.sqrt(mean_square_errors[sds.argmax()]):.3f}",
            f"{np.sqrt((sds**2).sum() / mean_square_errors.sum()):.2f}",
        ]
    stop_counts = Counter(result.diagnostics.stopped for result in results)
    return [
        *cells,
        sum(any(note.code == "not_converged" for note in result.notes) for result in results),
        sum(result.diagnostics.converged for result in results),
        stop_counts["budget"],
        f"{np.median([result.diagnostics.sweeps for result in results]):,.0f}",
        f"{np.median(seconds):.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=EXAMPLES)
    parser.add_argument("specs", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 10), metavar=("FIRST", "COUNT"))
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options = parser.parse_args()
    specs = json.loads(options.specs.read_text()) if options.specs else EXAMPLE_SPECS
    first_seed, seed_count = options.seeds
    seeds = range(first_seed, first_seed + seed_count)
    print_header(
        "Table", "Largest SD", "Its MCSE", "SD / MCSE, all rules", "Runs with the note",
        "Converged", "Stopped at budget", "Sweeps", "CPU s",
    )  # fmt: skip
    for name in options.only or specs:
        frame = pd.read_csv(options.directory / f"{name}.csv")
        print_row(name, *measure_table(frame, specs[name], seeds))


if __name__ == "__main__":
    main()
