"""The power of `screen` beside the classical test, with Bonferroni, on the same data sets.

python -m benchmarks.power [--datasets 200] [--only WORD ...]
"""

import argparse
import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import fdtrc, ndtri

from benchmarks.accuracy import ALPHA, draw_dataset
from benchmarks.scale_scenarios import simulate_factorial, simulate_linear_pair
from benchmarks.scenarios import PAIR, Scenario, build_frame
from benchmarks.tables import print_header, print_row
from raid_engine import analyze

LINEAR_PAIR = frozenset({"X3", "X8"})


def simulate_trial(rng, row_count, effect, has_subgroup=False):
    """The treatment X1 is modified by X2, which with `has_subgroup` marks 10% of the rows."""
    x = rng.normal(size=(11, row_count))
    x[0] = np.arange(row_count) % 2
    if has_subgroup:
        x[1] = x[1] > ndtri(0.9)
    return build_frame(
        x, 0.4 * x[:3].sum(axis=0) + effect * (x[0] - 0.5) * x[1] + rng.normal(size=row_count)
    )


def simulate_snp_pair(rng):
    x = rng.binomial(2, 0.2, (20, 1000))
    return build_frame(x, 0.46 * x[0] * x[1] + rng.normal(size=1000))


def simulate_treatment_by_time(rng, subject_count=40, visit_count=10, covariate_count=6):
    """X1 is the subject's arm and X2 the time; the other covariates are the subject's too."""
    subject = np.repeat(np.arange(subject_count), visit_count)
    x = rng.normal(size=(covariate_count, subject_count))[:, subject]
    x[0], x[1] = subject % 2, np.tile(np.arange(visit_count), subject_count)
    time = (x[1] - x[1].mean()) / x[1].std()
    noise = np.sqrt(0.5) * (rng.normal(size=subject_count)[subject] + rng.normal(size=len(subject)))
    y = 0.5 * x[0] + 0.3 * time + 0.4 * x[2] + 0.28 * (x[0] - 0.5) * time + noise
    return build_frame(x, y).assign(subject_id=subject + 1)


def simulate_hazard_pair(rng, row_count=500, covariate_count=6):
    x = rng.normal(size=(covariate_count, row_count))
    x[0] = x[0] > 0
    log_hazard = 0.8 * x[0] + 0.7 * x[1] + 0.4 * x[2] + 0.48 * (x[0] - 0.5) * x[1]
    event_time, limit = (
        (rng.exponential(size=row_count) / np.exp(log_hazard)) ** (2 / 3),
        rng.uniform(0, 1.8, row_count),
    )
    return build_frame(x, np.minimum(event_time, limit)).assign(status=1 * (event_time <= limit))


def compute_classical_p_value(frame, truth, test):
    """Test the true pair's product beside linear main effects."""
    blocks = {
        name: pd.get_dummies(frame[[name]], drop_first=True).to_numpy(float).T
        for name in frame
        if name.startswith("X")
    }
    products = [a * b for a, b in itertools.product(*(blocks[name] for name in truth))]
    design = np.column_stack([*products, *np.vstack(list(blocks.values())), np.ones(len(frame))])
    y, count = frame.y.to_numpy(), len(products)
    if test == "Cox":
        return sm.PHReg(y, design[:, :-1], frame.status, ties="efron").fit().pvalues[0]
    if test == "mixed model":
        with warnings.catch_warnings(action="ignore"):
            return sm.MixedLM(y, design, frame.subject_id).fit().pvalues[0]
    fit = sm.OLS(y, design).fit(cov_type="HC3" if test == "HC3" else "nonrobust")
    statistic = fit.params[:count] @ np.linalg.solve(
        fit.cov_params()[:count, :count], fit.params[:count]
    )
    return fdtrc(count, fit.df_resid, statistic / count)


def _define_factorial(levels, row_count, effect):
    return Scenario(
        partial(simulate_factorial, levels=levels, row_count=row_count, effect=effect), PAIR
    ), "F"


def _define_linear_pair(row_count, covariate_count, effect, **options):
    simulate = partial(
        simulate_linear_pair,
        row_count=row_count,
        covariate_count=covariate_count,
        effect=effect,
        **options,
    )
    return Scenario(simulate, LINEAR_PAIR)


_INVOLVING = {"involving": ["X1"]}
SCENARIOS = {
    "2 x 2, 16 rows": _define_factorial((2, 2), 16, 3.05),
    "3 x 3, 36 rows": _define_factorial((3, 3), 36, 3.7),
    "4 x 6, 72 rows": _define_factorial((4, 6), 72, 5.2),
    "2 x 12, 120 rows": _define_factorial((2, 12), 120, 2.5),
    "100 x 10": (_define_linear_pair(100, 10, 0.49), "HC3"),
    "a 10% subgroup in 200 rows": (
        Scenario(
            partial(simulate_trial, row_count=200, effect=1.85, has_subgroup=True), PAIR, _INVOLVING
        ),
        "HC3",
    ),
    "500 x 20": (_define_linear_pair(500, 20, 0.21), "HC3"),
    "a trial of 300": (
        Scenario(partial(simulate_trial, row_count=300, effect=0.44), PAIR, _INVOLVING),
        "HC3",
    ),
    "a SNP pair": (Scenario(simulate_snp_pair, PAIR), "HC3"),
    "correlation 0.7": (_define_linear_pair(300, 10, 0.28, correlation=0.7), "F"),
    "treatment x time in 40 clusters": (Scenario(simulate_treatment_by_time, PAIR), "mixed model"),
    "a pair on the hazard": (Scenario(simulate_hazard_pair, PAIR, {"event": "status"}), "Cox"),
}


def compare_on_dataset(name, index):
    """Return whether the pair is found, an `interaction`, listed with proxies, and classically."""
    scenario, test = SCENARIOS[name]
    frame = draw_dataset(name, scenario, 0, index)
    result = analyze(frame, {"response": "y", "method": "screen", **scenario.spec}, threads=1)
    findings = [row for row in result.interactions if row.affects]
    verdict = next((row.verdict for row in findings if set(row.variables) == scenario.truth), None)
    pair_count = (
        result.coverage.covariates - 1 if "involving" in scenario.spec else result.coverage.pairs
    )
    return (
        verdict in ("interaction", "scale_dependent"),
        verdict == "interaction",
        any(scenario.truth <= {*row.variables, *row.proxies} for row in findings),
        compute_classical_p_value(frame, scenario.truth, test) * pair_count < ALPHA,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=20)
    parser.add_argument("--only", nargs="+", default=[""], help="scenarios with one of these words")
    options = parser.parse_args()
    print_header(
        "Scenario", "Found", "`interaction`", "Listed", "Classical", "Test", "Found / classical"
    )
    with ProcessPoolExecutor() as pool:
        for name, (_, test) in SCENARIOS.items():
            if any(word in name for word in options.only):
                outcomes = pool.map(
                    partial(compare_on_dataset, name), range(options.datasets), chunksize=5
                )
                rates = np.mean(list(outcomes), axis=0)
                print_row(
                    name, *(f"{rate:.3f}" for rate in rates), test, f"{rates[0] / rates[3]:.2f}"
                )


if __name__ == "__main__":
    main()
