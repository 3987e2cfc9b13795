"""Simulated panels: correlated responses on five shared covariates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

COVARIATES = ["age", "bmi", "dose", "sex", "site"]
KINDS = (
    "normal",
    "skewed",
    "heteroscedastic",
    "mixed types",
    "missing",
    "clustered",
    "counts",
    "log-normal",
    "zero-inflated",
    "heavy tails",
)
_FACTOR_COUNT = 5
_PATTERNS = ("mean", "mean", "spread", "mean", "mean", "shape", "triple", "spread", "curved")


class Panel(NamedTuple):
    frame: pd.DataFrame
    spec: dict
    planted: dict
    """The interacting set of each response that has one."""
    transformed: set
    """The responses that are additive only on another scale than the raw one, which is searched."""


def simulate_panel(
    rng, kind="normal", response_count=2000, row_count=300, planted_count=0, effects=(0.3, 0.6)
):
    """Half of each error's variance is shared factors. Each main effect is in 40% of responses.

    A planted response has one interaction of `_PATTERNS`, with a coefficient within `effects`.
    """
    shape = response_count, row_count
    subjects = np.arange(row_count) // 4
    x = rng.normal(size=(5, row_count))
    if kind == "clustered":
        x[[0, 3]] = x[[0, 3]][:, subjects]
    x[1] = 0.3 * x[0] + 0.95 * x[1]
    x[2], x[3], sites = 12**0.5 * (ndtr(x[2]) - 0.5), np.sign(x[3]), (3 * ndtr(x[4])).astype(int)
    x[4] = np.array([1.2, -1.2, 0])[sites]
    loadings = rng.normal(size=(response_count, _FACTOR_COUNT))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    errors = (
        loadings @ rng.normal(size=(_FACTOR_COUNT, row_count)) + rng.normal(size=shape)
    ) / 2**0.5
    if kind == "clustered":
        errors = 0.7 * (errors + rng.normal(size=shape)[:, subjects])
    if kind == "skewed":
        errors = (np.exp(0.7 * errors) - 1.28) / 1.02
    if kind == "heavy tails":
        errors = 0.7 * errors / np.sqrt(rng.chisquare(2.5, shape) / 2.5)

    def draw_effects(sd, terms):
        size = response_count, len(terms)
        return (rng.normal(0, sd, size) * (rng.random(size) < 0.4)) @ terms

    mean = draw_effects(0.5, np.vstack([x, np.square(x[0]) / 2, np.sin(2 * x[2])]))
    log_sd = draw_effects(0.3, x) if kind == "heteroscedastic" else np.zeros(shape)
    names, planted = [f"y{index:04}" for index in range(response_count)], {}
    for index in range(planted_count):
        pattern = _PATTERNS[index % len(_PATTERNS)]
        members = sorted(rng.choice(5, 3 if pattern == "triple" else 2, replace=False))
        effect, product = rng.uniform(*effects), x[members].prod(axis=0)
        if pattern == "spread" and kind != "mixed types":
            log_sd[index] += 0.8 * effect * product
        elif pattern == "shape" and kind != "mixed types":
            skew = effect * np.sign(product)
            errors[index] = (errors[index] + skew * (errors[index] ** 2 - 1)) / np.sqrt(
                1 + 2 * skew**2
            )
        elif pattern == "curved":
            mean[index] += 1.4 * effect * np.cos(2 * x[members[0]]) * x[members[1]]
        else:
            mean[index] += effect * product
        planted[names[index]] = [COVARIATES[member] for member in members]
    y = mean + np.exp(log_sd) * errors
    y = {"log-normal": np.exp(0.7 * y.clip(-50, 50)), "zero-inflated": np.maximum(y + 0.5, 0)}.get(
        kind, y
    )
    columns = dict(zip(names, y, strict=True))
    spec = {"method": "screen", "responses": ["y*"]}
    if kind == "mixed types":
        for index, name in enumerate(names):
            columns[name] = _convert_response(rng, index % 5, mean[index], errors[index])
        spec["types"] = dict.fromkeys(names[3::5], "count") | dict.fromkeys(names[2::5], "ordinal")
    if kind == "missing":
        is_missing = rng.random(shape) < rng.uniform(0, 0.3, (response_count, 1)) * 2 * ndtr(x[0])
        columns = dict(zip(names, np.where(is_missing, np.nan, y), strict=True))
        x[1, rng.random(row_count) < 0.1] = np.nan
    covariates = {
        "age": 50 + 10 * x[0],
        "bmi": 26 + 4 * x[1],
        "dose": 2 + x[2],
        "sex": np.where(x[3] > 0, "M", "F"),
        "site": np.array(["north", "south", "west"])[sites],
    }
    if kind == "clustered":
        covariates["subject"] = [f"s{subject}" for subject in subjects]
    if kind == "counts":
        covariates["depth"] = rng.lognormal(0, 0.4, row_count)
        rates = rng.lognormal(2.5, 1, (response_count, 1)) * np.exp(mean / 2 + (y - mean) / 2)
        columns = dict(zip(names, rng.poisson(covariates["depth"] * rates), strict=True))
        spec["exposure"] = "depth"
    transformed = {"mixed types": names[4::5], "log-normal": names, "zero-inflated": names}
    return Panel(pd.DataFrame(covariates | columns), spec, planted, set(transformed.get(kind, [])))


def _convert_response(rng, type_index, mean, errors):
    """Return a response that is additive on its own scale: numeric, binary, ordinal or a count."""
    logistic = np.log(ndtr(errors) / ndtr(-errors))
    return [
        mean + errors,
        1.0 * (2 * mean + logistic > 0),
        np.digitize(expit(1.5 * mean + logistic), [0.2, 0.4, 0.6, 0.8]),
        rng.poisson(np.exp(1.5 + mean / 2 + errors / 3)),
        np.exp(2 + (mean + errors) / 3),
    ][type_index]


def build_single_spec(panel, name, alpha):
    """Return the spec of a run of the response `name` alone."""
    types = {key: kind for key, kind in panel.spec.get("types", {}).items() if key == name}
    fields = {key: value for key, value in panel.spec.items() if key != "responses"}
    return fields | {"response": name, "types": types, "alpha": alpha}


def select_single_frame(panel, name):
    frame = panel.frame
    return frame[[*frame.columns[~frame.columns.str.startswith("y")], name]]
