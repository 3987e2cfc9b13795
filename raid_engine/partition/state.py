"""The arrays that the sampler's kernels operate on.

Each cluster occupies a slot. A slot has exact sufficient statistics (`counts`, `sums`) and the
float32 coefficients that score a row against it (`score_table`), interleaved in blocks of eight
slots. `sums` and `score_table` share one entry index: counters, then groups, then the response.
"""

from typing import Any, NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.simd import WIDTH
from raid_engine.partition.templates import MAX_TEMPLATE_CLUSTERS

GAUSSIAN, ORDINAL, CATEGORICAL, COUNT = range(4)
"""Response families."""

SIZE, MISSING = 0, 1
"""Indices of the counter of a cluster's rows, and of the dummy counter for missing cells."""

FACTOR, EXPONENT, SHIFT, MOMENTS = 0, 2, 4, 5
"""A group's entries. Like a counter, the first two have a second value for a row's own cluster."""

MAX_CLUSTERS = 2000

GROUP_DTYPE = np.dtype(
    [
        ("start", np.uint32),
        ("stop", np.uint32),
        ("counter", np.uint32),
        ("first_entry", np.uint32),
        ("joint", np.bool_),
        ("power", np.float64),
        ("shape", np.float64),
    ],
    align=True,
)
"""Continuous columns that are observed on the same rows, and so share one Student-t exponent."""

SLOT_COUNTS_DTYPE = np.dtype(
    [("cluster_count", np.int64), ("auxiliary_slot", np.int64), ("slot_count", np.int64)]
)
"""`auxiliary_slot` is the empty slot for a new cluster; slots from `slot_count` on are unused."""


class Similarity(NamedTuple):
    """The covariates, and the prior that they put on partitions."""

    x: Floats
    """(rows, columns) float32: standardised less `m0`, by group; NaN where missing."""
    groups: Any
    counters: Ints
    """(rows, counters per row): the indices of the counters that each row increments."""
    table_index: Ints
    """(counters,): each counter's row of `log_weight_tables`."""
    log_weight_tables: Floats
    """(tables, rows + 2): a counter's term of the log cohesion and similarity, by its count."""
    k0: float
    prior_sum_of_squares: float
    """2 kappa0, the prior sum of squares."""


class Response(NamedTuple):
    family: int
    y: Floats
    """(rows, predictors + 1) float32: the design, then the response or its category's number.

    A count's design is its exposure over the mean exposure. A censored row's response is latent.
    """
    bounds: Floats
    """(rows,) float32: where a row is censored, or -inf for an event. Empty without censoring."""
    first_entry: int
    entry_count: int
    category_count: int
    min_sd: float
    max_sd: float
    prior_rate: float
    """The rate of the exponential prior on a Poisson mean."""


class State(NamedTuple):
    labels: Ints
    """(rows,): each row's slot."""
    slot_counts: Any
    counts: Ints
    """(slots, counters)"""
    sums: Floats
    """(slots, entries)"""
    score_table: Floats
    """(slots / 8, entries, 8)"""
    parameters: Floats
    """(slots, any): coefficients and sd, a rate, or category probabilities."""
    hyperparameters: Floats
    """(2, predictors): mu0 and sigma0 of each coefficient."""
    weights: Floats
    """(slots,) scratch."""
    scratch_matrix: Floats
    """Square scratch."""


def allocate_state(similarity: Similarity, response: Response, row_count: int) -> State:
    """Allocate a zeroed state. The last 8 + `MAX_TEMPLATE_CLUSTERS` slots are for proposals."""
    block_count = (min(row_count, MAX_CLUSTERS) + MAX_TEMPLATE_CLUSTERS) // WIDTH + 2
    slot_count, entry_count = block_count * WIDTH, response.first_entry + response.entry_count
    predictor_count = response.y.shape[1] - 1
    parameter_count = {CATEGORICAL: response.category_count, COUNT: 1}.get(
        response.family, predictor_count + 1
    )
    joint = similarity.groups[similarity.groups["joint"]]
    matrix_size = max([predictor_count + 1, *(joint["stop"] - joint["start"])])
    return State(
        labels=np.zeros(row_count, np.uint16),
        slot_counts=np.zeros(1, SLOT_COUNTS_DTYPE),
        counts=np.zeros((slot_count, len(similarity.table_index)), np.uint32),
        sums=np.zeros((slot_count, entry_count)),
        score_table=_allocate_aligned(block_count * entry_count * WIDTH).reshape(
            block_count, entry_count, WIDTH
        ),
        parameters=np.zeros((slot_count, parameter_count)),
        hyperparameters=np.array([np.zeros(predictor_count), np.ones(predictor_count)]),
        weights=_allocate_aligned(slot_count),
        scratch_matrix=np.zeros((matrix_size, matrix_size)),
    )


def _allocate_aligned(size: int) -> Floats:
    """Return float32 zeros aligned to a cache line, so that no vector load spans two."""
    padded = np.zeros(size + 16, np.float32)
    start = -padded.ctypes.data % 64 // 4
    return padded[start : start + size]
