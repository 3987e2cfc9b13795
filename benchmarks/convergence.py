"""Whether four dispersed chains agree under `raid`'s default settings, on simulated tables.

python -m benchmarks.convergence [SEED ...]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import print_header, print_row
from raid_engine import analyze


def iter_tables(seed):
    rng = np.random.default_rng(seed)
    cohort = pd.read_csv(Path(__file__).parents[1] / "examples" / "cohort.csv")
    yield "The example cohort", cohort, {"response": "Grade", "types": {"Grade": "ordinal"}}
    for name, x, size in (
        ("normal", rng.normal(size=(5000, 5)), 1),
        ("uniform", rng.uniform(-1, 1, (5000, 5)), 5),
    ):
        y = size * x[:, 0] * x[:, 1] + rng.normal(size=5000)
        frame = pd.DataFrame(x).add_prefix("X").assign(y=y)
        yield f"5,000 rows, 5 {name} covariates", frame, {"response": "y"}


def main():
    print_header(
        "Table", "Seed", "Stopped", "Sweeps", "R-hat: log posterior", "R-hat: clusters",
        "Least effective draws", "Rule disagreement", "Sampler, wall s",
    )  # fmt: skip
    for seed in map(int, sys.argv[1:] or [0]):
        for name, frame, spec in iter_tables(seed):
            result = analyze(frame, {"method": "raid", "seed": seed, **spec})
            diagnostics = result.diagnostics
            quantities = diagnostics.log_posterior, diagnostics.clusters
            print_row(
                name,
                seed,
                diagnostics.stopped,
                f"{diagnostics.sweeps:,}",
                *(
                    f"{quantity.r_hat:.3f}" if quantity.r_hat else "constant"
                    for quantity in quantities
                ),
                f"{min(quantity.ess for quantity in quantities if quantity.ess is not None):.0f}",
                f"{diagnostics.rule_disagreement:.2f}",
                f"{result.timings['sampler']:.0f}",
            )


if __name__ == "__main__":
    main()
