"""Coverage of the intervals in `treatment_effects`, and the cost of effects and curves.

python -m benchmarks.trials [--datasets 400] [--rows 300 ...] [--only WORD ...] [--speed]

In every simulated trial the effect differs by sex, and is constant within each sex. Each row's
outcome depends on nothing else, but for a cluster's random intercept in a continuous outcome. So
the true effect is known in each sex, and for a continuous or binary outcome in every subgroup.
For a censored time, where a mixture's hazard ratio is not constant, the effect is the same for all.
"""

import argparse
import cProfile
import pstats
import time
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_header, print_row
from raid_engine import Table, analyze
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.verdict.search.transitions import select_main_effects
from raid_engine.verdict.settings import DEFAULT_SETTINGS
from raid_engine.verdict.summary.treatment_effects import estimate_treatment_effects

EFFECTS = {"F": 0.8, "M": 0.2}
BASELINE_LOG_ODDS, LOG_HAZARD_RATIO = -1.0, -0.4


class Trial(NamedTuple):
    simulate: Callable
    compute_truth: Callable
    """From the sexes that a subgroup has, which are equally likely."""
    spec: dict


def simulate_covariates(rng, row_count):
    return pd.DataFrame(
        {
            "arm": rng.choice(["placebo", "drug"], row_count),
            "sex": rng.choice(list(EFFECTS), row_count),
            "site": rng.choice(["A", "B", "C"], row_count, p=[0.6, 0.3, 0.1]),
            "age": rng.uniform(20, 80, row_count),
        }
    )


def compute_row_effects(frame):
    return (frame.arm == "drug") * frame.sex.map(EFFECTS)


def simulate_continuous(rng, frame):
    """The drug also doubles the standard deviation."""
    noise = rng.normal(size=len(frame)) * np.where(frame.arm == "drug", 2, 1)
    return frame.assign(y=compute_row_effects(frame) + frame.age / 30 + noise)


def simulate_binary(rng, frame):
    return frame.assign(y=rng.binomial(1, expit(BASELINE_LOG_ODDS + compute_row_effects(frame))))


def simulate_censored(rng, frame):
    times = rng.weibull(1.5, len(frame)) / np.exp(LOG_HAZARD_RATIO / 1.5 * (frame.arm == "drug"))
    follow_up = rng.uniform(0.2, 2, len(frame))
    return frame.assign(y=np.minimum(times, follow_up), status=1 * (times < follow_up))


def simulate_clustered(rng, frame):
    """30 clinics of unequal sizes are randomised. The intraclass correlation is about 0.2."""
    clinic = rng.choice(30, len(frame), p=rng.dirichlet(np.full(30, 4)))
    frame = frame.assign(clinic=clinic, arm=np.where(clinic % 2, "drug", "placebo"))
    noise = 0.5 * rng.normal(size=30)[clinic] + rng.normal(size=len(frame))
    return frame.assign(y=compute_row_effects(frame) + noise)


def compute_mean_difference(sexes):
    return np.mean([EFFECTS[sex] for sex in sexes])


def compute_odds_ratio(sexes):
    risk = np.mean([expit(BASELINE_LOG_ODDS + EFFECTS[sex]) for sex in sexes])
    return np.exp(logit(risk) - BASELINE_LOG_ODDS)


TRIALS = {
    "continuous": Trial(simulate_continuous, compute_mean_difference, {}),
    "binary": Trial(simulate_binary, compute_odds_ratio, {}),
    "censored": Trial(simulate_censored, lambda _: np.exp(LOG_HAZARD_RATIO), {"event": "status"}),
    "clustered": Trial(simulate_clustered, compute_mean_difference, {"cluster": "clinic"}),
}
SPEC = {"method": "screen", "response": "y", "treatment": "arm"}


def measure_coverage(name, row_count, dataset_count):
    """Return a row for each interval: its data set, its subgroup, and whether it has the truth."""
    trial, records, model = TRIALS[name], [], None
    rng = np.random.default_rng([zlib.crc32(name.encode()), row_count])
    for dataset in range(dataset_count):
        frame = trial.simulate(rng, simulate_covariates(rng, row_count))
        study = prepare_study(Table.from_frame(frame), SPEC | trial.spec)
        # Effects take only the family and the covariance estimator from the search, which is slow.
        model = (
            model or select_main_effects(study, Runtime(None, 1), DEFAULT_SETTINGS).null_models[0]
        )
        for effect in estimate_treatment_effects(study, model, ["sex", "site", "age"]):
            truth = trial.compute_truth([effect.level] if effect.variable == "sex" else EFFECTS)
            low, high = effect.interval or (np.nan, np.nan)
            covers = float(low <= truth <= high) if effect.interval else np.nan
            records.append((dataset, effect.variable, effect.level, covers))
    return pd.DataFrame(records, columns=["dataset", "variable", "level", "covers"])


def format_coverage(intervals):
    """The Monte Carlo standard error is taken over data sets, whose intervals are dependent."""
    by_dataset = intervals.groupby("dataset").covers.mean().dropna()
    return f"{by_dataset.mean():.3f} ± {by_dataset.sem():.3f}"


def print_coverage(names, row_counts, dataset_count):
    print_header("Trial", "Rows", "Overall", "All subgroups", "The smallest", "With no estimate")
    for name in names:
        for row_count in row_counts:
            intervals = measure_coverage(name, row_count, dataset_count)
            subgroups = intervals[intervals.variable.notna()]
            parts = (
                intervals[intervals.variable.isna()],
                subgroups,
                subgroups[subgroups.level == "C"],
            )
            missing = f"{subgroups.covers.isna().mean():.1%}"
            print_row(name, row_count, *map(format_coverage, parts), missing)


def print_speed(names):
    """20 covariates, of which one modifies the treatment's effect; times are CPU seconds."""
    print_header("Trial", "Rows", "`screen`", "Of which effects", "Of which curves")
    for name in names:
        for row_count in 600, 100_000:
            rng = np.random.default_rng(0)
            frame = TRIALS[name].simulate(rng, simulate_covariates(rng, row_count))
            frame = frame.join(pd.DataFrame(rng.normal(size=(row_count, 16))).add_prefix("x"))
            spec = SPEC | TRIALS[name].spec | {"sets": [["arm", "age"]]}
            with cProfile.Profile(time.process_time) as profile:
                analyze(frame, spec, threads=1)
            functions = pstats.Stats(profile).get_stats_profile().func_profiles
            stages = "run_screen", "estimate_treatment_effects", "fit_curves"
            print_row(name, f"{row_count:,}", *(f"{functions[s].cumtime:.2f}" for s in stages))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=400)
    parser.add_argument("--rows", type=int, nargs="+", default=[300])
    parser.add_argument("--only", nargs="+", choices=list(TRIALS), default=list(TRIALS))
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.speed:
            print_speed(arguments.only)
        else:
            print_coverage(arguments.only, arguments.rows, arguments.datasets)
