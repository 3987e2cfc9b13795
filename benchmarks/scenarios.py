"""Simulated tables with a known truth. The response is `y`; covariates are `X1`, `X2`, ..."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, softmax

ROW_COUNT = 500
COVARIATE_COUNT = 21
PAIR = frozenset({"X1", "X2"})


@dataclass(frozen=True)
class Scenario:
    draw: Callable[[Generator], pd.DataFrame]
    truth: frozenset[str] | None = None
    """The one set that interacts."""
    spec: dict[str, Any] = field(default_factory=dict)
    cost: int = 1
    """A benchmark divides its number of data sets by this."""


def build_frame(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({f"X{j + 1}": column for j, column in enumerate(x)} | {"y": y})


def simulate_table4(
    rng: Generator, column: str, wide: bool = False, rows: int = ROW_COUNT
) -> pd.DataFrame:
    """Table 4 of the RAID paper; `column` is f0 (nothing), f1 (mean), f2 (spread) or f3 (shape).

    Wide, 19 uniform noise columns replace the binary X3, as in section 5.2.
    """
    x1, x2 = rng.integers(0, 2, (2, rows))
    noise = (
        rng.uniform(-1, 1, (COVARIATE_COUNT - 2, rows)) if wide else rng.integers(0, 2, (1, rows))
    )
    normal = rng.normal(size=rows)
    bimodal = rng.choice([-1, 1], rows) * np.sqrt(15) / 4 + normal / 4
    first, second = {
        "f0": (normal, normal),
        "f1": (2 + normal, 4 + normal),
        "f2": (3 * normal, 6 * normal),
        "f3": (_draw_skew_normal(rng, 20, rows), bimodal),
    }[column]
    return build_frame(
        np.vstack([x1, x2, noise]), np.where(x2, normal, np.where(x1, first, second))
    )


def _draw_skew_normal(rng: Generator, skew: float, rows: int) -> np.ndarray:
    """With mean 0 and variance 1."""
    delta = skew / np.hypot(1, skew)
    draws = delta * np.abs(rng.normal(size=rows)) + np.sqrt(1 - delta**2) * rng.normal(size=rows)
    mean = delta * np.sqrt(2 / np.pi)
    return (draws - mean) / np.sqrt(1 - mean**2)


def simulate_section52(
    rng: Generator, facet: str, sigma: float = 1.0, share: float = 1.0, rows: int = ROW_COUNT
) -> pd.DataFrame:
    """Section 5.2: uniform X1 and X2 act on the mean, spread or shape in a `share` of the rows."""
    x = np.vstack([rng.uniform(-1, 1, (COVARIATE_COUNT - 2, rows)), rng.integers(0, 2, (2, rows))])
    product, noise = x[0] * x[1], sigma * rng.normal(size=rows)
    modes = rng.choice([-0.5, 0.5], rows) * (rng.random(rows) < expit(200 * product))
    y = {"mean": 5 * product + noise, "spread": np.exp(5 * product) * noise, "shape": modes + noise}
    return build_frame(x, np.where(rng.random(rows) < share, y[facet], rng.normal(size=rows)))


def draw_correlated_covariates(
    rng: Generator, rows: int, covariates: int = COVARIATE_COUNT
) -> np.ndarray:
    """Standard normal covariates, one to a row, each correlated at 0.7 with its neighbours."""
    x = rng.normal(size=(covariates, rows))
    for j in range(1, covariates):
        x[j] = 0.7 * x[j - 1] + np.sqrt(1 - 0.7**2) * x[j]
    return x


_MAIN_EFFECTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: x[0] + 0.8 * x[1] - 0.6 * x[3] + 0.5 * x[6] + 0.5 * x[9],
    "curved": lambda x: x[0] + 0.6 * x[1] ** 2 + np.sin(2 * x[3]) + np.abs(x[4]) + np.exp(x[6] / 2),
    "steps": lambda x: 2.0 * (x[0] > 0) + 1.5 * (x[1] > 0.6) - 2.0 * (x[3] > -0.8) + (x[6] > 1),
}


def _draw_categories(rng: Generator, probabilities: np.ndarray) -> np.ndarray:
    return (rng.random(probabilities.shape[1]) > probabilities.cumsum(axis=0)[:-1]).sum(axis=0)


def _draw_response(rng: Generator, kind: str, eta: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A response that is additive, on its own scale, wherever `eta` is."""
    rows = len(eta)
    responses: dict[str, Callable[[], np.ndarray]] = {
        "normal": lambda: eta + rng.normal(size=rows),
        "precise": lambda: eta + 0.1 * rng.normal(size=rows),
        "positive": lambda: 1 + eta - eta.min() + rng.gamma(4, 0.5, rows),
        "spread": lambda: (
            eta + np.exp(0.4 * x[0] + 0.4 * x[2] - 0.3 * x[6]) * rng.normal(size=rows)
        ),
        "t3": lambda: eta + rng.standard_t(3, rows),
        "skewed": lambda: eta + rng.lognormal(0, 0.8, rows),
        "spiked": lambda: (
            eta + rng.normal(0, 0.05, rows) + (rng.random(rows) < 0.2) * rng.gamma(4, 1, rows)
        ),
        "log": lambda: np.exp(0.5 * eta + 0.5 * rng.normal(size=rows)),
        "binary": lambda: (rng.random(rows) < expit(eta)).astype(int),
        "rare": lambda: (rng.random(rows) < expit(eta - 3.2)).astype(int),
        "ordinal": lambda: 1 + np.digitize(eta + rng.logistic(size=rows), [-2, -0.5, 1, 2.5]),
        "nominal": lambda: np.array(["a", "b", "c"])[
            _draw_categories(rng, softmax([0 * eta, eta, x[2] - 0.5 * x[0]], axis=0))
        ],
        "score": lambda: rng.binomial(20, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(0.5 + 0.4 * eta)),
        "overdispersed": lambda: rng.poisson(np.exp(3 + 0.4 * eta) * rng.gamma(3, 1 / 3, rows)),
    }
    return responses[kind]()


def simulate_additive(
    rng: Generator,
    effects: str = "linear",
    response: str = "normal",
    *,
    rows: int = ROW_COUNT,
    covariates: int = COVARIATE_COUNT,
    missing: float = 0.0,
    pair: float = 0.0,
    triple: float = 0.0,
) -> pd.DataFrame:
    """Main effects of correlated covariates, plus `pair` X3 X8 and `triple` X3 X8 X13."""
    x = draw_correlated_covariates(rng, rows, covariates)
    eta = _MAIN_EFFECTS[effects](x) + pair * x[2] * x[7]
    if triple:
        eta += triple * x[2] * x[7] * x[12]
    y = _draw_response(rng, response, eta - eta.mean(), x)
    return build_frame(np.where(rng.random(x.shape) < missing, np.nan, x), y)


def simulate_log_normal_covariates(rng: Generator) -> pd.DataFrame:
    x = np.exp(draw_correlated_covariates(rng, ROW_COUNT))
    return build_frame(
        x, x[0] + 0.5 * x[1] - np.log(x[3]) + np.sqrt(x[4]) + rng.normal(size=ROW_COUNT) - 5
    )


def simulate_rare_categories(rng: Generator, response: str = "skewed") -> pd.DataFrame:
    """Half the covariates are categorical, with levels that hold 1% to 5% of the rows."""
    x = draw_correlated_covariates(rng, ROW_COUNT)
    codes = np.digitize(x[::2], [-2.3, -1.7, 0, 1.6, 2.1])
    codes[1::2] = x[2::4] > 1.7
    eta = np.array([2, -1, 0, 0.5, -1, 1.5])[codes[0]] + 1.5 * codes[1] + 0.7 * x[1] + 0.5 * x[3]
    labels = {f"X{2 * j + 1}": np.array(list("abcdef"))[column] for j, column in enumerate(codes)}
    return build_frame(x, _draw_response(rng, response, eta - 1, x)).assign(**labels)


def simulate_skewed_factorial(rng: Generator, rows: int = 200) -> pd.DataFrame:
    """Three binary factors: with so few sets, Bonferroni's slack cannot mask a liberal test."""
    x, errors = rng.integers(0, 2, (3, rows)), rng.lognormal(size=rows) - np.exp(0.5)
    return build_frame(x, 2 * x[0] + x[1] + np.exp(x[0] + x[1]) * errors)


def simulate_dispersed_counts(rng: Generator) -> pd.DataFrame:
    """Negative binomial, and far more dispersed where binary X1 and X2 are both 1."""
    x = 1 * (draw_correlated_covariates(rng, ROW_COUNT)[rng.permutation(COVARIATE_COUNT)] > 0)
    shape = np.where(x[0] * x[1], 1.5, 20)
    return build_frame(x, rng.poisson(np.exp(3 + 0.5 * x[3]) * rng.gamma(shape, 1 / shape)))


def _define_additive_scenario(
    *args: str, kind: str | None = None, cost: int = 1, **options: Any
) -> Scenario:
    truth = {"X3", "X8", "X13"} if "triple" in options else {"X3", "X8"}
    return Scenario(
        lambda rng: simulate_additive(rng, *args, **options),
        frozenset(truth) if options.keys() & {"pair", "triple"} else None,
        {"types": {"y": kind}} if kind else {},
        cost,
    )


_TABLE4 = {"mean": "f1", "spread": "f2", "shape": "f3"}

PAPER = {
    "Table 4: nothing": Scenario(partial(simulate_table4, column="f0")),
    **{
        f"Table 4: {f}": Scenario(partial(simulate_table4, column=c), PAIR)
        for f, c in _TABLE4.items()
    },
    **{
        f"Table 4, wide: {facet}": Scenario(
            partial(simulate_table4, column=column, wide=True), PAIR
        )
        for facet, column in _TABLE4.items()
    },
    "5.2: mean": Scenario(partial(simulate_section52, facet="mean"), PAIR),
    "5.2: spread": Scenario(partial(simulate_section52, facet="spread"), PAIR),
    "5.2: shape, sigma 0.1": Scenario(partial(simulate_section52, facet="shape", sigma=0.1), PAIR),
    "5.2: mean, in 25% of rows": Scenario(
        partial(simulate_section52, facet="mean", share=0.25), PAIR
    ),
}

ADDITIVE = {
    "linear": _define_additive_scenario("linear"),
    "curved": _define_additive_scenario("curved"),
    "steps": _define_additive_scenario("steps"),
    "curved, little noise": _define_additive_scenario("curved", "precise"),
    "steps, little noise": _define_additive_scenario("steps", "precise"),
    "log-additive spread": _define_additive_scenario("curved", "spread"),
    "t(3) errors": _define_additive_scenario("curved", "t3"),
    "skewed errors": _define_additive_scenario("curved", "skewed"),
    "tight errors, 20% far off": _define_additive_scenario("linear", "spiked"),
    "skewed errors and spread, 200 x 3": Scenario(simulate_skewed_factorial),
    "log-normal covariates": Scenario(simulate_log_normal_covariates),
    "positive response": _define_additive_scenario("curved", "positive"),
    "log-additive response": _define_additive_scenario("linear", "log"),
    "binary": _define_additive_scenario("curved", "binary"),
    "binary, 10% events": _define_additive_scenario("linear", "rare"),
    "ordinal": _define_additive_scenario("curved", "ordinal", kind="ordinal"),
    "ordinal, untyped": _define_additive_scenario("linear", "ordinal"),
    "score out of 20, untyped": _define_additive_scenario("linear", "score"),
    "nominal": _define_additive_scenario("curved", "nominal"),
    "count": _define_additive_scenario("curved", "poisson", kind="count"),
    "count, untyped": _define_additive_scenario("linear", "poisson"),
    "overdispersed count": _define_additive_scenario("linear", "overdispersed", kind="count"),
    "overdispersed count, untyped": _define_additive_scenario("linear", "overdispersed"),
    "20% missing": _define_additive_scenario("curved", missing=0.2),
    "20% missing, binary": _define_additive_scenario("curved", "binary", missing=0.2),
    "rare categories": Scenario(simulate_rare_categories),
    "rare categories, binary": Scenario(partial(simulate_rare_categories, response="binary")),
    "40 rows": _define_additive_scenario("linear", rows=40),
    "60 rows": _define_additive_scenario("curved", rows=60),
    "60 rows, binary": _define_additive_scenario("linear", "binary", rows=60),
    "60 rows, log-additive spread": _define_additive_scenario("linear", "spread", rows=60),
    "20,000 rows, curved": _define_additive_scenario("curved", rows=20_000, cost=10),
    "20,000 rows, steps": _define_additive_scenario("steps", rows=20_000, cost=10),
    "20,000 rows, binary": _define_additive_scenario("steps", "binary", rows=20_000, cost=10),
    "20,000 x 3, skewed errors and spread": Scenario(
        partial(simulate_skewed_factorial, rows=20_000)
    ),
    "20,000 rows, missing": _define_additive_scenario("curved", rows=20_000, missing=0.2, cost=10),
    "20,000 rows, missing, spread": _define_additive_scenario(
        "steps", "spread", rows=20_000, missing=0.2, cost=10
    ),
}

PLANTED = {
    "pair": _define_additive_scenario("curved", pair=0.5),
    "weak pair": _define_additive_scenario("curved", pair=0.25),
    "pair, log scale": _define_additive_scenario("linear", "log", pair=0.7),
    "pair, binary": _define_additive_scenario("linear", "binary", pair=1.2),
    "pair, ordinal": _define_additive_scenario("linear", "ordinal", kind="ordinal", pair=0.8),
    "pair, nominal": _define_additive_scenario("linear", "nominal", pair=1.2),
    "pair, count": _define_additive_scenario("linear", "poisson", kind="count", pair=0.7),
    "pair, count's spread": Scenario(simulate_dispersed_counts, PAIR, {"types": {"y": "count"}}),
    "pair, 20% missing": _define_additive_scenario("curved", missing=0.2, pair=1.0),
    "pair, 60 rows": _define_additive_scenario("linear", rows=60, pair=2.0),
    "pair, 20,000 rows": _define_additive_scenario("curved", rows=20_000, pair=0.5, cost=10),
    "triple": _define_additive_scenario("linear", triple=0.7),
}

SCENARIOS = PAPER | ADDITIVE | PLANTED
