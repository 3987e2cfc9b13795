"""The RAID paper's simulations, with `raid` and with `screen` on the same data.

python -m benchmarks.paper {tables,study} [--data-sets N]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations, product

import numpy as np

from benchmarks.scenarios import PAIR, simulate_section52, simulate_table4
from benchmarks.tables import print_header, print_row
from raid_engine import analyze

COLUMNS = ("f0", "f1", "f2", "f3")
SIZES = (50, 100, 250)
PAIRS = [list(pair) for pair in combinations(("X1", "X2", "X3"), 2)]
ONE_CHAIN = {"chains": 1, "burn_in": 1000, "draws": 250, "thin": 4}
FITS = {
    "PPMx": {},
    "ANOVA DDP": {"prior": {"A": 1, "model": "anova_ddp"}},
    "PPMx, 500 sweeps": {"sampler": {"chains": 1, "burn_in": 0, "draws": 500}},
}


def run_raid(frame, **spec):
    """Section 5's settings: A = 1, pairs only."""
    settings = {
        "prior": {"A": 1},
        "sampler": ONE_CHAIN,
        "max_order": 2,
        "rules": {"per_subgroup": 0},
    }
    return analyze(frame, {"method": "raid", "response": "y", **settings, **spec}, threads=1)


def run_screen(frame):
    result = analyze(frame, {"method": "screen", "response": "y"}, threads=1)
    return [set(row.variables) for row in result.interactions if row.verdict == "interaction"]


def run_table4_raid(fit, column, size, seed):
    """Each pair's p-value and the value at which the third covariate was held; X1 x X2's flag."""
    frame = simulate_table4(np.random.default_rng(seed), column)
    test = {"draws": size, "replicates": 1, "cutoff": 0.05}
    rows = run_raid(frame, seed=seed, sets=PAIRS, test=test, **FITS[fit]).interactions
    by_pair = [next(row for row in rows if row.variables == pair) for pair in PAIRS]
    fixed_value = [frame[name].mode()[0] for name in ("X3", "X2", "X1")]
    return *(row.predictive.p_value for row in by_pair), *fixed_value, by_pair[0].flagged


def run_table4_screen(column, seed):
    return PAIR in run_screen(simulate_table4(np.random.default_rng(seed), column))


def print_tables(repeat):
    runs = {
        case: np.array(repeat(partial(run_table4_raid, *case)), float)
        for case in product(FITS, COLUMNS, SIZES)
    }
    print_header("Table 5: mean p-value", "N", *COLUMNS)
    for (index, pair), size in product(enumerate(PAIRS), SIZES):
        for fixed_value in (1, 0) if index else (None,):
            ours = [runs["PPMx", column, size] for column in COLUMNS]
            means = [
                r[(r[:, 3 + index] == fixed_value) | (fixed_value is None), index].mean()
                for r in ours
            ]
            name = " x ".join(pair) + (
                "" if fixed_value is None else f", the third at {fixed_value}"
            )
            print_row(name, size, *(f"{mean:.2f}" for mean in means))
    print_header("Table 6: X1 x X2 found", "N", *COLUMNS)
    for fit, size in product(FITS, SIZES):
        print_row(fit, size, *(f"{runs[fit, c, size][:, -1].mean():.2f}" for c in COLUMNS))
    print_row(
        "screen", "", *(f"{np.mean(repeat(partial(run_table4_screen, c))):.2f}" for c in COLUMNS)
    )


def run_wide_case(draw, max_sd, seed):
    frame = draw(np.random.default_rng(seed))
    rows = run_raid(frame, seed=seed, prior={"A": max_sd}).interactions
    flagged = [set(row.variables) for row in rows if row.flagged]
    verdicts = run_screen(frame)
    unrelated = sum(not flagged_set & PAIR for flagged_set in flagged)
    is_flagged, has_verdict = PAIR in flagged, PAIR in verdicts
    return (
        is_flagged,
        len(flagged) - is_flagged,
        unrelated,
        has_verdict,
        len(verdicts) - has_verdict,
    )


def print_study(repeat, max_sd):
    print_header(
        "Section 5.2", "Share of rows", "Sigma", "raid: found", "Other pairs",
        "Of them, without X1 or X2", "screen: found", "Other sets",
    )  # fmt: skip
    cases = {
        (f"binary, {facet}", 1, 1): partial(simulate_table4, column=column, wide=True)
        for facet, column in zip(("mean", "spread", "shape"), COLUMNS[1:], strict=True)
    } | {
        (f"continuous, {facet}", share, sigma): partial(
            simulate_section52, facet=facet, sigma=sigma, share=share
        )
        for facet, share, sigma in product(
            ("mean", "spread", "shape"), (1, 0.6, 0.25), (0.001, 0.01, 0.1, 1)
        )
    }
    for case, draw in cases.items():
        means = np.mean(repeat(partial(run_wide_case, draw, max_sd)), axis=0)
        print_row(*case, *(f"{mean:.2f}" for mean in means))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tables", "study"])
    parser.add_argument("--data-sets", type=int, default=100)
    parser.add_argument("--processes", type=int)
    parser.add_argument("-A", type=float, default=1, help="for the study; the paper's is 1")
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes) as pool:
        run = {"tables": print_tables, "study": partial(print_study, max_sd=options.A)}[
            options.part
        ]
        run(lambda run_seed: list(pool.map(run_seed, range(options.data_sets))))


if __name__ == "__main__":
    main()
