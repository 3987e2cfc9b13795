"""Convergence diagnostics of quantities that are invariant to label switching."""

from collections.abc import Sequence

import numpy as np
from arviz_stats.base import array_stats

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.partition.draws import select_evenly_spaced
from raid_engine.result.partition import Mixing

# The criteria of Vehtari et al. (2021).
_MAX_R_HAT = 1.01
_MIN_ESS_PER_CHAIN = 100
_TAIL_PROBABILITY = 0.05
_TRACE_POINTS = 100
_SIZE_ROWS, _SIZE_DRAWS, _SIZE_QUANTILE = 100, 50, 0.95
_MIN_LOG_SIZE_VARIANCE = 1e-3
_R_HAT_CAP = 99.0
"""Replaces the infinite R-hat of chains that are constant at different values."""


def compute_convergence_statistics(chains: Floats) -> Mixing:
    """Return R-hat, bulk and tail ESS, and a trace of `chains`, shape (chains, draws).

    A single chain is split into two halves.
    """
    trace = chains[:, select_evenly_spaced(chains.shape[1], _TRACE_POINTS)].round(2).tolist()
    if len(chains) == 1:
        chains = chains[:, chains.shape[1] % 2 :].reshape(2, -1)
    if np.ptp(chains) < 1e-6 + 1e-13 * np.abs(chains).max():
        return Mixing(r_hat=None, ess=None, trace=trace)
    with np.errstate(all="ignore"):
        # The rank method's folded half is undefined if all draws are equally far from the median.
        r_hat = np.fmax(*(array_stats.rhat(chains, method=m) for m in ("rank", "z_scale")))
        ess = array_stats.ess(chains, method="bulk")
        tail_ess = array_stats.ess(chains, method="tail", prob=_TAIL_PROBABILITY)
    return Mixing(
        r_hat=round(float(np.fmin(r_hat, _R_HAT_CAP)), 4),
        ess=round(float(np.nan_to_num(ess)), 1),
        tail_ess=round(float(np.nan_to_num(tail_ess)), 1),
        trace=trace,
    )


def compute_size_r_hat(labels: Sequence[Ints]) -> float:
    """Return a high quantile, over rows, of the R-hat of the log size of a row's cluster.

    `labels` has each chain's draws, shape (draws, rows). Modes can have the same posterior density
    and number of clusters, but seldom put every row in a cluster of the same size.
    """
    if len(labels) == 1:
        return 1.0
    rows = select_evenly_spaced(labels[0].shape[1], _SIZE_ROWS)
    draws = select_evenly_spaced(len(labels[0]), _SIZE_DRAWS)
    log_sizes = np.log([[np.bincount(d)[d[rows]] for d in chain[draws]] for chain in labels])
    between = log_sizes.mean(axis=1).var(axis=0, ddof=1)
    within = log_sizes.var(axis=1).mean(axis=0) + _MIN_LOG_SIZE_VARIANCE
    return float(np.sqrt(1 + np.quantile(between / within, _SIZE_QUANTILE)))


def has_converged(quantity: Mixing) -> bool:
    if quantity.r_hat is None or quantity.ess is None or quantity.tail_ess is None:
        return True
    min_ess = _MIN_ESS_PER_CHAIN * len(quantity.trace)
    return quantity.r_hat < _MAX_R_HAT and min(quantity.ess, quantity.tail_ess) >= min_ess
