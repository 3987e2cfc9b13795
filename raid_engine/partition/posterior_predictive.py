"""The posterior predictive at new covariate values, as a mixture over every draw's clusters."""

from collections.abc import Iterator, Sequence

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import as_int, kernel
from raid_engine.compute.mixture import Mixture
from raid_engine.compute.runtime import Runtime
from raid_engine.compute.simd import WIDTH, store
from raid_engine.partition import similarity as prior
from raid_engine.partition import slots
from raid_engine.partition.draws import Draws
from raid_engine.partition.model_builder import build_model
from raid_engine.partition.state import (
    CATEGORICAL,
    COUNT,
    Response,
    Similarity,
    State,
    allocate_state,
)
from raid_engine.spec import Prior
from raid_engine.study.observations import Observations
from raid_engine.table import Variable

_MAX_DRAWS, _MIN_DRAWS = 400, 20
_MAX_COMPONENTS, _MAX_ROW_VISITS = 8000, 10_000_000
_QUERY_BATCH_SIZE, _DRAW_BATCH_SIZE = 1024, 10


def compute_posterior_predictive(
    response: Variable,
    covariates: Sequence[Variable],
    settings: Prior,
    seed: int,
    draws: Draws,
    chain_count: int,
    runtime: Runtime,
    queries: Floats,
    data: Observations | None = None,
) -> Iterator[Mixture]:
    """Yield mixtures for successive rows of `queries`, shape (queries, covariates).

    Each draw contributes its clusters, and one new cluster with parameters from the prior.
    """
    row_count, is_regression = len(response.values), settings.model == "anova_ddp"
    # A regression's components differ from query to query, so it is given fewer.
    max_components = _MAX_COMPONENTS / (4 if is_regression else 1)
    max_draw_count = min(
        max_components / (draws.cluster_counts.mean() + 1), _MAX_ROW_VISITS / row_count, _MAX_DRAWS
    )
    draws = draws.thin_to(max(int(max_draw_count), _MIN_DRAWS))
    parameters, draw_starts = None, np.append(0, np.cumsum(draws.cluster_counts + 1)[:-1])
    for first in range(0, len(queries), _QUERY_BATCH_SIZE):
        batch = queries[first : first + _QUERY_BATCH_SIZE]
        similarity, encoded, standardization = build_model(
            response, covariates, settings, batch, data
        )
        if parameters is None:
            prior_parameters = _sample_prior_parameters(
                encoded, draws.hyperparameters, np.random.default_rng([seed, 2])
            )
            parameters = np.insert(
                draws.parameters, np.cumsum(draws.cluster_counts), prior_parameters, axis=0
            )
        weights = _compute_mixture_weights(
            similarity, allocate_state(similarity, encoded, row_count), draws, runtime
        )
        if encoded.family in (CATEGORICAL, COUNT):
            yield Mixture(weights, standardization.sd * parameters, draw_starts, chain_count)
            continue
        for part in np.split(np.arange(len(batch)), len(batch) if is_regression else 1):
            means = standardization.centre + standardization.sd * (
                parameters[:, :-1] @ encoded.y[row_count + part[0], :-1]
            )
            yield Mixture(
                weights[part],
                np.column_stack([means, standardization.sd * parameters[:, -1]]),
                draw_starts,
                chain_count,
            )


def _sample_prior_parameters(
    response: Response, hyperparameters: Floats, rng: np.random.Generator
) -> Floats:
    count = len(hyperparameters)
    if response.family == CATEGORICAL:
        return np.full((count, response.category_count), 1 / response.category_count)
    if response.family == COUNT:
        return rng.exponential(1 / response.prior_rate, (count, 1))
    sds = rng.uniform(response.min_sd, response.max_sd, count)
    return np.column_stack([rng.normal(hyperparameters[:, 0], hyperparameters[:, 1]), sds])


def _compute_mixture_weights(
    similarity: Similarity, state: State, draws: Draws, runtime: Runtime
) -> Floats:
    """Return the weights, shape (queries, components); each draw has equal total weight."""
    query_count, parts = len(similarity.x) - len(state.labels), []
    for first in range(0, len(draws.cluster_counts), _DRAW_BATCH_SIZE):
        runtime.report()
        chunk = slice(first, first + _DRAW_BATCH_SIZE)
        sizes = draws.cluster_counts[chunk] + 1
        scores = np.empty((query_count, sizes.sum()))
        _score_queries(similarity, state, draws.labels[chunk], draws.cluster_counts[chunk], scores)
        starts = np.cumsum(sizes) - sizes
        weights = np.exp(scores - np.maximum.reduceat(scores, starts, axis=1).repeat(sizes, axis=1))
        parts.append(weights / np.add.reduceat(weights, starts, axis=1).repeat(sizes, axis=1))
    return np.hstack(parts) / len(draws.cluster_counts)


@kernel
def _score_queries(
    similarity: Similarity, state: State, labels: Ints, cluster_counts: Ints, out: Floats
) -> None:
    """Write each query's log prior weight in each cluster to `out`: (queries, components)."""
    row_count, first = len(state.labels), 0
    for draw in range(len(cluster_counts)):
        for row in range(row_count):
            state.labels[row] = labels[draw, row]
        slots.rebuild_statistics(similarity, state, cluster_counts[draw])
        for query in range(len(out)):
            for block in range(slots.count_active_blocks(state)):
                score = prior.score_row(similarity, state, row_count + query, block, as_int(WIDTH))
                store(state.weights, block, score)
            for slot in range(cluster_counts[draw] + 1):
                out[query, first + slot] = state.weights[slot]
        first += cluster_counts[draw] + 1
