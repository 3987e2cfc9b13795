"""Notes on degenerate partitions."""

from collections.abc import Iterator

import numpy as np

from raid_engine.partition.draws import Draws
from raid_engine.partition.state import MAX_CLUSTERS
from raid_engine.schema import Note

_SINGLE_CLUSTER_PROPORTION = 0.95


def build_diagnostic_notes(draws: Draws, min_cluster_size: int) -> Iterator[Note]:
    max_cluster_size = np.median([np.bincount(labels).max() for labels in draws.thin_to(50).labels])
    if max_cluster_size >= _SINGLE_CLUSTER_PROPORTION * draws.labels.shape[1]:
        yield Note(
            code="single_cluster",
            message="The partition put nearly every row in one cluster, so its rules describe the"
            " covariates and say nothing about the response. Many covariates that don't matter"
            " cause this: name fewer in `covariates`, or lower `prior.A`.",
        )
    elif max_cluster_size < min_cluster_size:
        yield Note(
            code="small_clusters",
            message=f"In most draws no cluster has {min_cluster_size} rows, so few rules were"
            " counted. Lower `rules.min_cluster_size`, or use a prior that makes fewer clusters.",
        )
    if draws.cluster_counts.max() == MAX_CLUSTERS:
        message = (
            f"The partition reached its limit of {MAX_CLUSTERS:,} clusters; the prior wants more."
        )
        yield Note(code="cluster_limit", message=message)
