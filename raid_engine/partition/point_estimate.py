"""The partition that minimises the expected variation of information from the draws.

Up to a constant that loss is sum_k f(n_k) - 2 mean_draws sum_kl f(n_kl), with f(n) = n log n and
n_kl the rows that cluster k shares with a draw's cluster l (Wade and Ghahramani 2018). It needs
those tables of counts, and no matrix of rows by rows.
"""

import numpy as np
from scipy.special import xlogy

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import kernel
from raid_engine.compute.runtime import Runtime
from raid_engine.partition.draws import Draws, select_evenly_spaced

_MAX_DRAWS, _START_COUNT, _MAX_PASSES = 100, 4, 10
_OPERATION_BUDGET = 20_000_000
"""The budget of one pass, in rows x clusters x draws. Large tables use fewer draws."""


def estimate_partition(draws: Draws, runtime: Runtime) -> Ints:
    """Return the best labels (rows,) of greedy descents from several draws; 0 is the largest."""
    row_count, max_cluster_count = draws.labels.shape[1], int(draws.cluster_counts.max()) + 1
    labels = draws.thin_to(
        min(max(_OPERATION_BUDGET // (row_count * max_cluster_count), 8), _MAX_DRAWS)
    ).labels
    # Numbered across draws, a row's clusters index one table of counts.
    columns = np.ascontiguousarray(
        (labels + max_cluster_count * np.arange(len(labels))[:, None]).T, np.uint32
    )
    n_log_n = xlogy(np.arange(row_count + 1), np.arange(row_count + 1))

    def run_descent(start: int) -> tuple[float, Ints]:
        estimate = labels[start].astype(np.int64)
        cells = (columns * np.int64(max_cluster_count) + estimate[:, None]).ravel()
        counts = np.bincount(cells, minlength=len(labels) * max_cluster_count**2).astype(np.uint32)
        contingency, sizes = (
            counts.reshape(-1, max_cluster_count),
            np.bincount(estimate, minlength=max_cluster_count),
        )
        for _ in range(_MAX_PASSES):
            runtime.report()
            if (
                _reassign_rows(estimate, columns, contingency, sizes, np.diff(n_log_n))
                <= row_count // 1000
            ):
                break
        return n_log_n[sizes].sum() - 2 * n_log_n[contingency].sum() / len(labels), estimate

    descents = runtime.map(run_descent, select_evenly_spaced(len(labels), _START_COUNT))
    best = min(descents, key=lambda descent: descent[0])[1]
    return np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best]


@kernel
def _reassign_rows(
    estimate: Ints, columns: Ints, contingency: Ints, sizes: Ints, increments: Floats
) -> int:
    """Reassign each row to the cluster that lowers the loss most; return the number moved.

    `rise[n]` is f(n + 1) - f(n), and `contingency` holds the n_kl of every draw.
    """
    moved_count, draw_count = 0, columns.shape[1]
    agreement = np.empty(len(sizes))
    for row in range(len(estimate)):
        current = best = estimate[row]
        sizes[current] -= 1
        agreement[:] = 0.0
        for draw in range(draw_count):
            column = columns[row, draw]
            contingency[column, current] -= 1
            for cluster in range(len(sizes)):
                agreement[cluster] += increments[contingency[column, cluster]]
        min_loss = increments[sizes[current]] - 2 * agreement[current] / draw_count - 1e-9
        for cluster in range(len(sizes)):
            loss = increments[sizes[cluster]] - 2 * agreement[cluster] / draw_count
            if loss < min_loss:
                best, min_loss = cluster, loss
        for draw in range(draw_count):
            contingency[columns[row, draw], best] += 1
        sizes[best] += 1
        estimate[row] = best
        moved_count += best != current
    return moved_count
