"""The bias-reduced cluster sandwich CR2, and its Satterthwaite degrees of freedom.

The formulas are Bell and McCaffrey's, as extended to several columns by Pustejovsky and Tipton.
A_g = (I - H_g)^(-1/2) D_g are a cluster's adjusted directions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.verdict.inference.hat_blocks import HatBlocks, pad_records
from raid_engine.verdict.inference.regression import EfficientScore
from raid_engine.verdict.linalg import compute_inverse_cholesky

# The degrees of freedom need a matrix of order clusters x columns, up to this.
_MAX_EXACT_DF_ORDER = 600
_MIN_EXPECTED_VARIANCE = 0.1


class ClusterSandwich(NamedTuple):
    covariance: Floats
    """Of the score, shape (q k, q k)."""
    df: float
    """Of the Wishart distribution that approximates it."""


class _AdjustedBatch(NamedTuple):
    blocks: HatBlocks
    directions: Floats
    """A_g, shape (G, size, q)."""
    residualized: Floats
    """B_g = (I - H_g) A_g, so that A_g' B_g is the expectation of each cluster's term."""


def estimate_cr2(
    score: EfficientScore, residuals: Floats, batches: Sequence[HatBlocks]
) -> ClusterSandwich | None:
    """`residuals` and `batches` are the alternative's. None if one cluster determines a column."""
    directions, errors = pad_records(score.directions), pad_records(residuals)
    adjusted = [_adjust_batch(blocks, directions[blocks.rows]) for blocks in batches]
    # The working model's expectation of the sandwich is D D', unless some I - H_g is singular.
    expectation = np.sum([np.tensordot(a, b, ((0, 1), (0, 1))) for _, a, b in adjusted], axis=0)
    if np.linalg.eigvalsh(expectation)[0] < _MIN_EXPECTED_VARIANCE:
        return None
    inverse, _ = compute_inverse_cholesky(expectation)
    contributions = np.concatenate([a.mT @ errors[blocks.rows] for blocks, a, _ in adjusted])
    if score.contributions is None:
        contributions = inverse @ contributions
    else:  # A coupled likelihood's contributions differ from D r by a term with no adjustment.
        offsets = pad_records(score.contributions - score.directions * score.residuals)
        contributions[..., 0] += np.concatenate([offsets[b.rows].sum(axis=1) for b in batches])
    flattened = contributions.reshape(len(contributions), -1)
    return ClusterSandwich(flattened.T @ flattened, _compute_df(adjusted, inverse))


def _adjust_batch(blocks: HatBlocks, directions: Floats) -> _AdjustedBatch:
    a = blocks.adjust_columns(directions)
    return _AdjustedBatch(blocks, a, a - blocks.multiply_columns(a))


def _compute_df(batches: Sequence[_AdjustedBatch], inverse: Floats) -> float:
    """Return q (q + 1) / sum_gh [tr(P_gh^2) + tr(P_gh)^2], with P_gh = A_g' (I - H)_gh A_h.

    The A_g are first standardised by `inverse`, so that the P_gg sum to the identity.
    """
    count, cluster_count = len(inverse), sum(len(batch.directions) for batch in batches)
    standardized = [
        _AdjustedBatch(blocks, np.tensordot(a, inverse.T, 1), np.tensordot(b, inverse.T, 1))
        for blocks, a, b in batches
    ]
    if cluster_count * count > _MAX_EXACT_DF_ORDER:
        return count * (count + 1) / sum(_approximate_trace_sum(a, b) for _, a, b in standardized)
    loadings = np.concatenate(
        [np.concatenate([a.mT @ q for q in each.bases], axis=2) for each, a, _ in standardized]
    ).reshape(cluster_count * count, -1)
    blocks = -(loadings @ loadings.T).reshape(cluster_count, count, cluster_count, count)
    own_blocks = np.concatenate([a.mT @ b for _, a, b in standardized])
    blocks[np.arange(cluster_count), :, np.arange(cluster_count)] = own_blocks
    traces = np.einsum("gshs->gh", blocks)
    total = np.einsum("gsht,gths->", blocks, blocks) + np.square(traces).sum()
    return float(count * (count + 1) / total)


def _approximate_trace_sum(a: Floats, b: Floats) -> float:
    """Each row of off-diagonal blocks adds about the cluster's leverage to its diagonal one."""
    # Both products have the same nonzero eigenvalues, and the smaller is no larger than `a`.
    products = b @ a.mT if a.shape[1] < a.shape[2] else a.mT @ b
    traces = np.einsum("gss->g", products)
    diagonal = np.einsum("gst,gts->g", products, products) + np.square(traces)
    return float(diagonal @ (np.einsum("gis,gis->g", a, a) / np.maximum(traces, 1e-12)))
