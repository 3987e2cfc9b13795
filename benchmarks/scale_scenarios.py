"""Simulated tables that are additive on a scale other than the response's own, or on every one."""

import itertools
from functools import partial

import numpy as np
from scipy.special import expit, ndtr

from benchmarks.scenarios import Scenario, build_frame


def draw_latent(rng, row_count=500, noise_sd=0.7):
    """Return six independent covariates, and X1 + X2 + X3 / 2 + noise."""
    x = rng.normal(size=(6, row_count))
    return x, x[0] + x[1] + 0.5 * x[2] + noise_sd * rng.normal(size=row_count)


def simulate_transformed(rng, transform):
    x, latent = draw_latent(rng)
    return build_frame(x, transform(latent))


def clip_at_quantiles(latent, lower=0.0, upper=0.0):
    return np.clip(latent, *np.quantile(latent, [lower, 1 - upper]))


def apply_detection_limit(latent, proportion):
    limit = np.quantile(latent, proportion)
    return np.where(latent < limit, np.exp(limit / 2) / 2, np.exp(latent / 2))


def simulate_zero_inflated(rng, zero_logit=-0.5, is_count=False):
    """X1 sets P(y = 0); X2 and X3 set the log mean of the other component."""
    x = rng.normal(size=(6, 1000))
    log_mean = 1.5 + 0.6 * x[1] + 0.4 * x[2]
    amount = rng.poisson(np.exp(log_mean)) if is_count else rng.lognormal(log_mean, 0.5)
    return build_frame(x, amount * (rng.random(1000) > expit(zero_logit + x[0])))


def simulate_proportion(rng):
    x, predictor = draw_latent(rng, 300, 0)
    return build_frame(x, rng.binomial(100, expit(predictor)) / 100)


def simulate_binary_link(rng, link, row_count=5000):
    x = rng.normal(size=(6, row_count))
    predictor, exposures = x[0] + 0.8 * x[1] + 0.5 * x[2] - 1, (x[:2] > 0).sum(axis=0)
    if link in ("identity", "log"):
        x[:2] = x[:2] > 0
    probability = {
        "probit": ndtr(predictor),
        "cloglog": 1 - np.exp(-np.exp(predictor)),
        "identity": 0.05 + 0.15 * exposures,
        "log": 0.1 * 2.5**exposures,
        "misclassified": 0.05 + 0.85 * expit(predictor),
    }[link]
    return build_frame(x, 1 * (rng.random(row_count) < probability))


def simulate_nonproportional_odds(rng, row_count):
    """Every cumulative logit is additive, but the coefficient of X1 differs by threshold."""
    x = rng.normal(size=(6, row_count))
    x[0] = x[0] > 0
    thresholds = np.array([[-2.0], [0.0], [2.0]]) - np.array([[0.0], [0.8], [1.6]]) * x[0]
    latent = x[1] + 0.5 * x[2] + rng.logistic(size=row_count)
    return build_frame(x, 1 + (latent > thresholds).sum(axis=0))


def simulate_additive_spread(rng, power, row_count=1000):
    """Binary X1 and X2 each add to sd^`power`."""
    x = rng.normal(size=(6, row_count))
    x[:2] = x[:2] > 0
    sd = (1 + (2**power - 1) * (x[0] + x[1])) ** (1 / power)
    return build_frame(x, x[2] + sd * rng.normal(size=row_count))


def simulate_constant_cv(rng):
    x = rng.uniform(size=(6, 500))
    return build_frame(x, (1 + 4 * x[0] + 4 * x[1]) * (1 + 0.15 * rng.normal(size=500)))


def simulate_factorial(rng, levels, row_count, effect=0.0, errors="normal", main_effects=(1.5, 1)):
    """A balanced factorial; `effect` is the X1 x X2 difference of differences in error SDs."""
    cells = np.array(list(itertools.product(*map(range, levels)))).T
    codes = np.tile(cells, row_count // cells.shape[1])
    first, second = (codes / (np.array(levels)[:, None] - 1) - 0.5)[:2]
    noise = {
        "normal": rng.normal(size=row_count),
        "skewed": rng.exponential(size=row_count) - 1,
        "unequal": rng.normal(size=row_count) * 2 ** (first + second),
        "positive": rng.lognormal(1, 0.5, row_count) + 1,
    }[errors]
    y = main_effects[0] * first + main_effects[1] * second + effect * first * second + noise
    return build_frame(np.array(list("abcdefghijkl"))[codes], y)


def simulate_linear_pair(
    rng, row_count, covariate_count, effect=0.0, errors="normal", correlation=0.0
):
    """Linear main effects of X1, X3 and X8, and `effect` X3 X8; neighbours have `correlation`."""
    x = rng.normal(size=(covariate_count, row_count))
    for index in range(1, covariate_count):
        x[index] = correlation * x[index - 1] + np.sqrt(1 - correlation**2) * x[index]
    noise = {
        "normal": rng.normal(size=row_count),
        "skewed": rng.exponential(size=row_count) - 1,
        "unequal": rng.normal(size=row_count) * np.exp(0.3 * x[0] + 0.3 * x[2]),
    }[errors]
    return build_frame(x, 0.5 * x[0] + 0.5 * x[2] + 0.3 * x[7] + effect * x[2] * x[7] + noise)


_TRANSFORMS = {
    "square": lambda z: (7 + z) ** 2,
    "reciprocal": lambda z: 1 / np.maximum(8 + z, 0.5),
    "percentage": lambda z: 100 * expit(z),
    "high percentage": lambda z: 100 * expit(2 + 0.5 * z),
    "blank subtracted": lambda z: np.exp(0.5 * z) - 0.4,
    "percent change": lambda z: 100 * (np.exp(0.25 * z) - 1),
    "background added": lambda z: np.exp(0.5 * z) + 2,
    "detection limit, 10%": partial(apply_detection_limit, proportion=0.1),
    "detection limit, 30%": partial(apply_detection_limit, proportion=0.3),
    "floor, 10%": partial(clip_at_quantiles, lower=0.1),
    **{
        f"ceiling, {p:.0%}": lambda z, p=p: 50 + 8 * clip_at_quantiles(z, upper=p)
        for p in (0.05, 0.12, 0.2)
    },
    "floor and ceiling": lambda z: (clipped := clip_at_quantiles(z, 0.1, 0.1)) - clipped.min(),
}
_ORDINAL, _COUNT = ({"types": {"y": kind}} for kind in ("ordinal", "count"))

OTHER_SCALE = {
    **{
        name: Scenario(partial(simulate_transformed, transform=f))
        for name, f in _TRANSFORMS.items()
    },
    "40% zeros": Scenario(simulate_zero_inflated),
    "11% zeros": Scenario(partial(simulate_zero_inflated, zero_logit=-2.5)),
    "zero-inflated count": Scenario(partial(simulate_zero_inflated, is_count=True), spec=_COUNT),
    "binomial proportion": Scenario(simulate_proportion),
    **{
        f"binary, {link}": Scenario(partial(simulate_binary_link, link=link))
        for link in ("probit", "cloglog", "identity", "log", "misclassified")
    },
    **{
        f"binary, {link}, 20,000 rows": Scenario(
            partial(simulate_binary_link, link=link, row_count=20_000), cost=10
        )
        for link in ("probit", "cloglog", "misclassified")
    },
    **{
        f"non-proportional odds, {n:,} rows": Scenario(
            partial(simulate_nonproportional_odds, row_count=n), spec=_ORDINAL
        )
        for n in (1000, 5000)
    },
    "additive variances": Scenario(partial(simulate_additive_spread, power=2)),
    "additive standard deviations": Scenario(partial(simulate_additive_spread, power=1)),
    "constant coefficient of variation": Scenario(simulate_constant_cv),
}

_FACTORIALS = {
    "2 x 2": ((2, 2), 16),
    "3 x 3": ((3, 3), 36),
    "2 x 12": ((2, 12), 120),
    "2^4": ((2,) * 4, 16),
}

SMALL = {
    **{
        f"{name}, {errors} errors": Scenario(
            partial(
                simulate_factorial,
                levels=levels,
                row_count=n,
                errors=errors,
                main_effects=(1.5, errors != "positive"),
            )
        )
        for name, (levels, n) in _FACTORIALS.items()
        for errors in ("skewed", "unequal", "positive")
    },
    **{
        f"100 x 10, {errors} errors": Scenario(
            partial(simulate_linear_pair, row_count=100, covariate_count=10, errors=errors)
        )
        for errors in ("skewed", "unequal")
    },
}
"""A positive response is searched on two scales, so only one of its factors has an effect."""
