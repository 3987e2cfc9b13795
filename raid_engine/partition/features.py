"""A row's features, by which moves divide a cluster: counters, design, response, covariates.

The first counter and the design's first column are the same for all rows, and are left out.
"""

from raid_engine.compute.jit import inlined
from raid_engine.partition.state import Response, Similarity


@inlined
def count_categorical_features(similarity: Similarity) -> int:
    """Return the number of leading features whose values are codes."""
    return similarity.counters.shape[1] - 1


@inlined
def count_features(similarity: Similarity, response: Response) -> int:
    return count_categorical_features(similarity) + response.y.shape[1] - 1 + similarity.x.shape[1]


@inlined
def get_feature(similarity: Similarity, response: Response, row: int, feature_index: int) -> float:
    counter_count = count_categorical_features(similarity)
    response_column_count = response.y.shape[1] - 1
    if feature_index < counter_count:
        return float(similarity.counters[row, 1 + feature_index])
    if feature_index < counter_count + response_column_count:
        return response.y[row, 1 + feature_index - counter_count]
    return similarity.x[row, feature_index - counter_count - response_column_count]
