"""Simulated tables with no interaction, whose rows are dependent or whose response is censored.

Each scenario gives only the response, so its design has to be inferred.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.scenarios import Scenario, build_frame, draw_correlated_covariates


def shuffle_rows(rng, frame):
    return frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)


def draw_response(rng, kind, predictor, noise_sd):
    """Return a response that is additive in `predictor` on the identity, logit or log scale."""
    if kind == "binary":
        return (rng.random(len(predictor)) < expit(1.7 * predictor)).astype(int)
    if kind == "count":
        return rng.poisson(np.exp(1.5 + 0.5 * predictor))
    return predictor + noise_sd * rng.normal(size=len(predictor))


def label_clusters(rng, clusters, style):
    """Return ids as "text", as consecutive "integer"s, or as "sparse" six-digit integers."""
    if style == "text":
        return [f"S{cluster + 1:04}" for cluster in clusters]
    if style == "sparse":
        return 100_000 + rng.choice(900_000, clusters.max() + 1, replace=False)[clusters]
    return clusters + 1


def simulate_repeated_measures(
    rng,
    subject_count=40,
    visit_count=10,
    *,
    icc=0.5,
    slope_sd=0.0,
    response="normal",
    id_column="subject_id",
    id_style="text",
    is_balanced=True,
):
    """Random intercepts and slopes. X1 (binary) to X5 are constant within a subject."""
    sizes = np.full(subject_count, visit_count)
    if not is_balanced:
        sizes = 1 + rng.negative_binomial(2, 2 / (visit_count + 1), subject_count)
    subjects = np.repeat(np.arange(subject_count), sizes)
    time = np.concatenate([np.arange(size) for size in sizes])
    scaled_time = (time - time.mean()) / time.std()
    x = rng.normal(size=(5, subject_count))
    x[0] = rng.permutation(subject_count) % 2
    intercepts, slopes = rng.normal(size=(2, subject_count))[:, subjects]
    predictor = 0.5 * x[0, subjects] + 0.4 * x[1, subjects] + np.sqrt(icc) * intercepts
    predictor += (0.3 + slope_sd * slopes) * scaled_time
    y = draw_response(rng, response, predictor, np.sqrt(1 - icc))
    frame = build_frame(x[:, subjects], y).assign(time=time)
    if id_column:
        frame[id_column] = label_clusters(rng, subjects, id_style)
    return shuffle_rows(rng, frame)


def simulate_group_factorial(rng, group_count=24, group_size=8, id_column="litter"):
    """Whole groups get the cells of a 2 x 2 x 2 factorial; X4 and X5 vary within a group."""
    groups = np.repeat(np.arange(group_count), group_size)
    cells = rng.permutation(group_count)[groups] % 8
    x = [cells % 2, cells // 2 % 2, cells // 4, rng.integers(0, 2, len(groups))]
    x.append(rng.normal(size=len(groups)))
    predictor = 0.6 * x[0] + 0.4 * x[1] + 0.4 * x[3]
    predictor += np.sqrt(0.3) * rng.normal(size=group_count)[groups]
    y = draw_response(rng, "normal", predictor, np.sqrt(0.7))
    return shuffle_rows(rng, build_frame(x, y).assign(**{id_column: groups + 1}))


def simulate_growth_curves(rng, animal_count=48, visit_count=8):
    """The animals `q` are numbered by diet, so `q` and X1 resemble an age and its age group."""
    animals = np.repeat(np.arange(animal_count), visit_count)
    time = np.tile(np.arange(visit_count), animal_count)
    diets = animals * 4 // animal_count
    intercepts, slopes = rng.normal(size=(2, animal_count))[:, animals]
    y = draw_response(rng, "normal", 0.3 * diets + intercepts + (1 + 0.15 * slopes) * time, 0.7)
    frame = build_frame([np.array(list("abcd"))[diets]], y)
    return shuffle_rows(rng, frame.assign(time=time, q=animals + 1))


def simulate_nested_units(rng, school_count=30, pupil_count=6, visit_count=3):
    """Visits within pupils `p` within schools `s`. X1, X2 describe a school; X3, X4 a pupil."""
    pupils = np.repeat(np.arange(school_count * pupil_count), visit_count)
    schools = pupils // pupil_count
    school_values = rng.normal(size=(3, school_count))[:, schools]
    pupil_values = rng.normal(size=(3, school_count * pupil_count))[:, pupils]
    x = np.vstack([school_values[:2], pupil_values[:2], rng.normal(size=len(pupils))])
    x[0] = (rng.permutation(school_count) % 2)[schools]
    predictor = 0.4 * (x[0] + x[2] + x[4]) + 0.5 * (school_values[2] + pupil_values[2])
    frame = build_frame(x, draw_response(rng, "normal", predictor, 0.7))
    return shuffle_rows(rng, frame.assign(p=pupils + 1, s=schools + 1))


def simulate_random_slopes(rng, subject_count=40, visit_count=12):
    """Every covariate varies within the subjects `q`, so only the response shows the clusters."""
    subjects = np.repeat(np.arange(subject_count), visit_count)
    x = rng.normal(size=(4, len(subjects)))
    intercepts, slopes = rng.normal(size=(2, subject_count))[:, subjects]
    y = draw_response(rng, "normal", intercepts + (0.5 + 0.4 * slopes) * x[0] + 0.4 * x[1], 0.8)
    return shuffle_rows(rng, build_frame(x, y).assign(q=subjects + 1))


def simulate_replicates(rng, unit_count=150, copy_count=2, proportion=1.0, replicate_sd=0.0):
    """A `proportion` of the units has `copy_count` rows, and no column identifies a unit."""
    x = rng.normal(size=(8, unit_count))
    y = draw_response(rng, "normal", x[0] + 0.5 * x[1], 1)
    sizes = np.where(rng.random(unit_count) < proportion, copy_count, 1)
    units = np.repeat(np.arange(unit_count), sizes)
    y = draw_response(rng, "normal", y[units], replicate_sd)
    return shuffle_rows(rng, build_frame(x[:, units], y))


def simulate_daily_series(rng, autocorrelation=0.8, day_count=365):
    """Six covariates and the error are independent AR(1) series along `date`."""
    series = rng.normal(size=(7, day_count))
    for day in range(1, day_count):
        series[:, day] *= np.sqrt(1 - autocorrelation**2)
        series[:, day] += autocorrelation * series[:, day - 1]
    dates = pd.date_range("2024-01-01", periods=day_count).strftime("%Y-%m-%d")
    frame = build_frame(series[:6], series[0] + 0.5 * series[1] + series[6])
    return shuffle_rows(rng, frame.assign(date=dates))


def simulate_overdispersed_trials(rng, row_count=120):
    """`y` successes out of `n`, with a random effect of each row on the log odds."""
    x = rng.normal(size=(5, row_count))
    trial_counts = rng.integers(20, 60, row_count)
    predictor = draw_response(rng, "normal", 0.6 * x[0] + 0.4 * x[1], 0.6)
    return build_frame(x, rng.binomial(trial_counts, expit(predictor))).assign(n=trial_counts)


def simulate_survival(
    rng, censoring="uniform", censored_proportion=0.4, times="weibull", row_count=500
):
    """A censored `time` and its `status`. X1 is binary; X1, X2 and X4 act on the time.

    Weibull times are additive in both the log hazard and the log time, and log-normal times in the
    log time. With "crossing", the log hazard is additive and the effect of X1 changes sign.
    """
    x = draw_correlated_covariates(rng, row_count, 6)
    x[0] = x[0] > 0
    predictor = 0.7 * x[1] + 0.4 * x[3]
    if times == "log-normal":
        event_times = np.exp(rng.normal(size=row_count) - predictor - 0.8 * x[0])
    elif times == "crossing":
        shapes = np.where(x[0], 2.0, 0.8)
        event_times = (rng.exponential(size=row_count) / np.exp(predictor)) ** (1 / shapes)
    else:
        event_times = (rng.exponential(size=row_count) / np.exp(predictor + 0.8 * x[0])) ** (2 / 3)
    limits = {
        "uniform": rng.uniform(0, 1, row_count),
        "staggered": rng.uniform(0.5, 1, row_count),
        "fixed": np.ones(row_count),
        "covariates": rng.exponential(size=row_count) * np.exp(0.8 * x[0] * x[2] - 0.5 * x[1]),
    }[censoring]
    limits *= np.quantile(event_times / limits, 1 - censored_proportion)
    frame = build_frame(x, 36 * np.minimum(event_times, limits)).rename(columns={"y": "time"})
    return frame.assign(status=(event_times <= limits).astype(int))


def _define_scenario(simulate, *args, spec=None, cost=1, **options):
    return Scenario(lambda rng: simulate(rng, *args, **options), spec=spec or {}, cost=cost)


_define_repeated = partial(_define_scenario, simulate_repeated_measures)
_define_unnamed = partial(_define_repeated, id_column="q", id_style="integer")
_define_censored = partial(_define_scenario, simulate_survival, spec={"response": "time"})

DEPENDENT = {
    "40 x 10, ICC 0": _define_repeated(icc=0.0),
    "40 x 10, ICC 0.2": _define_repeated(icc=0.2),
    "40 x 10, ICC 0.5": _define_repeated(),
    "100 x 3": _define_repeated(100, 3),
    "150 x 2, ICC 0.7": _define_repeated(150, 2, icc=0.7),
    "40 x 10, binary": _define_repeated(response="binary"),
    "40 x 10, random slopes": _define_repeated(slope_sd=0.5),
    "40 x 10, random slopes, adjusted for the id": _define_repeated(
        slope_sd=0.5, spec={"adjust_for": ["subject_id"]}
    ),
    "40 x 10, integer ids named q": _define_unnamed(),
    "40 x 10, text ids named q": _define_unnamed(id_style="text"),
    "40 x 10, six-digit ids named q": _define_unnamed(id_style="sparse"),
    "40 x 10, no id": _define_repeated(id_column=None),
    "8 x 20, named q": _define_unnamed(8, 20),
    "12 x 10, unbalanced, named q": _define_unnamed(12, 10, is_balanced=False),
    "60 x 5, unbalanced, binary, named q": _define_unnamed(
        60, 5, is_balanced=False, response="binary"
    ),
    "60 x 5, unbalanced, count, named q": _define_unnamed(
        60, 5, is_balanced=False, response="count"
    ),
    "1,000 x 3, unbalanced, named q": _define_unnamed(1000, 3, is_balanced=False),
    "24 litters of 8": _define_scenario(simulate_group_factorial),
    "24 litters of 8, named q": _define_scenario(simulate_group_factorial, id_column="q"),
    "16 plates of 24": _define_scenario(simulate_group_factorial, 16, 24, "plate"),
    "growth curves, numbered by diet": Scenario(simulate_growth_curves),
    "pupils in 30 schools": Scenario(simulate_nested_units),
    "random slopes, no covariate of the subject": Scenario(simulate_random_slopes),
    "every row duplicated": Scenario(simulate_replicates),
    "20% of rows duplicated": _define_scenario(simulate_replicates, proportion=0.2),
    "technical triplicates": _define_scenario(simulate_replicates, 60, 3, replicate_sd=0.3),
    "daily series, AR 0.5": _define_scenario(simulate_daily_series, 0.5),
    "daily series, AR 0.8": Scenario(simulate_daily_series),
    "overdispersed trials": Scenario(simulate_overdispersed_trials),
}

CENSORED = {
    "uniform censoring": _define_censored(),
    "staggered entry": _define_censored("staggered"),
    "staggered entry, 2,000 rows": _define_censored("staggered", row_count=2000),
    "fixed follow-up": _define_censored("fixed"),
    "censoring depends on covariates": _define_censored("covariates"),
    "10% censored": _define_censored("staggered", 0.1),
    "70% censored": _define_censored("staggered", 0.7),
    "90% censored": _define_censored("staggered", 0.9),
    "log-normal times": _define_censored("staggered", times="log-normal"),
    "crossing hazards": _define_censored("staggered", times="crossing"),
}
