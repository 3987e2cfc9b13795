"""A study's partition model: its variables, standardised and encoded for the sampler."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from raid_engine.compute.array_types import Bools, Floats
from raid_engine.partition.encode import Categorical, encode_similarity
from raid_engine.partition.responses import CATEGORY_CONCENTRATION
from raid_engine.partition.state import (
    CATEGORICAL,
    COUNT,
    GAUSSIAN,
    ORDINAL,
    Response,
    Similarity,
)
from raid_engine.spec import Prior
from raid_engine.study.observations import Observations
from raid_engine.table import Variable

_MIN_EXPOSURE = 1e-30
"""Relative to the mean exposure; float32 must hold it."""
_FAMILIES = {
    "continuous": GAUSSIAN,
    "ordinal": ORDINAL,
    "binary": CATEGORICAL,
    "nominal": CATEGORICAL,
    "count": COUNT,
}


class Standardization(NamedTuple):
    """A standardised value z is `centre + sd z` as a response, a log time or a rate."""

    centre: float = 0.0
    sd: float = 1.0


class PartitionModel(NamedTuple):
    similarity: Similarity
    response: Response
    standardization: Standardization


def build_model(
    response: Variable,
    covariates: Sequence[Variable],
    prior: Prior,
    queries: Floats | None = None,
    data: Observations | None = None,
) -> PartitionModel:
    """Encode the model. `queries`, shape (queries, covariates), become rows with no response.

    `data` gives the exposures or the censoring. Each row is one observation.
    """
    data = data or Observations(response.values)
    queries = np.empty((0, len(covariates))) if queries is None else queries
    row_count = len(response.values) + len(queries)
    family = _FAMILIES[response.kind]
    continuous, categorical = {}, []
    for variable, query_values in zip(covariates, queries.T, strict=True):
        values = np.append(variable.values, query_values)
        if variable.is_categorical:
            categorical.append(_encode_categorical(values, len(variable.levels), prior.dirichlet))
        else:
            centre, spread = _fit_standardization(variable.values)
            # Only a query can lie so far out, and float32 must hold its square.
            continuous[variable.name] = np.clip((values - centre) / spread, -1e6, 1e6)
    design: list[Floats] = [np.ones(row_count)]
    if prior.model == "anova_ddp":
        design += [np.nan_to_num(x) for x in continuous.values()]
        design += [
            x for column in categorical for x in _build_contrasts(column, len(response.values))
        ]
        continuous, categorical = {}, []
    y, standardization = _standardize_response(response.values, data.event, family)
    bounds = np.empty(0) if data.event is None else np.where(data.event, -np.inf, y)
    y = np.append(y, np.full(len(queries), np.nan))
    if data.offset is not None:
        exposure = np.exp(data.offset)
        design[0][: len(exposure)] = np.maximum(exposure / exposure.mean(), _MIN_EXPOSURE)
        standardization = Standardization(sd=1 / float(exposure.mean()))
    if family == CATEGORICAL:
        categorical.append(_encode_categorical(y, len(response.levels), CATEGORY_CONCENTRATION))
    similarity, entry = encode_similarity(continuous, categorical, prior, row_count)
    assert prior.A is not None
    gram_entries = (len(design) + 1) * (len(design) + 2) // 2
    return PartitionModel(
        similarity,
        Response(
            family=family,
            y=np.column_stack([*design, y]).astype(np.float32),
            bounds=bounds.astype(np.float32),
            first_entry=entry,
            entry_count={GAUSSIAN: gram_entries, COUNT: 2}.get(family, len(response.levels)),
            category_count=len(response.levels),
            min_sd=_compute_min_sd(y[: len(response.values)], prior.A, family),
            max_sd=float(prior.A),
            prior_rate=1 / float(response.values.mean()) if family == COUNT else 0.0,
        ),
        standardization,
    )


def _standardize_response(
    values: Floats, event: Bools | None, family: int
) -> tuple[Floats, Standardization]:
    """A censored time is logged, and standardised by a censored normal fit to all rows."""
    standardization = Standardization()
    if event is not None:
        values = np.log(np.where(values > 0, values, values[values > 0].min() / 2))
        standardization = _fit_censored_normal(values, event)
    elif family == GAUSSIAN:
        standardization = _fit_standardization(values)
    return (values - standardization.centre) / standardization.sd, standardization


def _fit_censored_normal(values: Floats, event: Bools) -> Standardization:
    """Maximise the likelihood, with sd at least that of `values`: few events could collapse it."""
    from scipy.optimize import minimize  # slow to import, and needed only here

    observed = _fit_standardization(values)
    standardized = (values - observed.centre) / observed.sd

    def compute_loss(parameters: Floats) -> float:
        z = (standardized - parameters[0]) / math.exp(parameters[1])
        return float(np.where(event, z * z / 2 + parameters[1], -log_ndtr(-z)).sum() / event.sum())

    mean, log_sd = minimize(compute_loss, np.zeros(2), bounds=[(None, None), (0, 10)]).x.tolist()
    return Standardization(observed.centre + observed.sd * mean, observed.sd * math.exp(log_sd))


def _fit_standardization(values: Floats) -> Standardization:
    observed = values[~np.isnan(values)]
    if len(observed) < 2:
        return Standardization(float(observed.sum()))
    return Standardization(float(observed.mean()), float(observed.std(ddof=1)) or 1.0)


def _encode_categorical(values: Floats, level_count: int, weight: float) -> Categorical:
    return Categorical(np.nan_to_num(values, nan=-1).astype(np.int32), level_count, weight)


def _build_contrasts(column: Categorical, fitted_rows: int) -> list[Floats]:
    """Return centred dummy variables, so that 0 imputes a missing cell by the mean."""
    observed = column.codes >= 0
    dummies = (column.codes == level for level in range(1, column.level_count))
    observed_count = max(observed[:fitted_rows].sum(), 1)
    return [observed * (dummy - dummy[:fitted_rows].sum() / observed_count) for dummy in dummies]


def _compute_min_sd(y: Floats, max_sd: float, family: int) -> float:
    """Return the lower bound on sd, without which tied responses make the likelihood unbounded.

    Ties are treated as rounding, and no cluster may give a rounded value a probability over 1.
    """
    distinct = np.unique(y)
    if family != GAUSSIAN or not 1 < len(distinct) < len(y):
        return 1e-5 * min(max_sd, 1.0)
    rounding = float(np.median(np.diff(distinct))) / math.sqrt(2 * math.pi)
    return min(max(rounding, 1e-5), max_sd / 2)
