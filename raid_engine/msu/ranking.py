"""The ranking of the top sets, with p-values adjusted over the whole search."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, log_ndtr

from raid_engine.msu.search import Search
from raid_engine.msu.study_search import CategoricalColumns
from raid_engine.msu.top_sets import SetTest
from raid_engine.result.msu import OrderSearched
from raid_engine.result.verdict import MAX_MAPPED_COVARIATES, PairMap


class RankedSet(NamedTuple):
    test: SetTest
    p_value: float | None = None
    p_adjusted: float | None = None
    """None if the set is too sparse to test, or if significance is withheld."""

    @property
    def is_too_sparse(self) -> bool:
        return math.isnan(self.test.deviate)

    def is_significant(self, alpha: float) -> bool:
        return self.p_adjusted is not None and self.p_adjusted <= alpha


def rank_sets(
    search: Search,
    orders: Sequence[OrderSearched],
    top_sets: Sequence[SetTest],
    named: Sequence[SetTest],
) -> list[RankedSet]:
    """Rank by the Bonferroni p-value, p x (number of orders) x (possible sets of its order).

    Sets that were not searched count too, so choosing which to search from the data costs no
    validity. Nor does naming a set after seeing it.
    """
    set_counts = Counter({searched.order: searched.possible for searched in orders})
    for order in {len(test.members) for test in named} - set(set_counts):
        set_counts[order] = search.count_sets(order)
    set_counts.update(len(t.members) for t in named if t.members[0] >= search.involved_count)

    def rank_test(test: SetTest) -> tuple[tuple[float, float], RankedSet]:
        if math.isnan(test.deviate):
            return (math.inf, 0), RankedSet(test)
        test_count = len(set_counts) * set_counts[len(test.members)]
        p = (
            float(chdtrc(test.degrees_of_freedom, max(0, test.statistic)))
            if test.degrees_of_freedom
            else 1.0
        )
        # The deviate orders those whose p-value underflows.
        strength = (p * test_count, log_ndtr(-test.deviate) + math.log(test_count))
        return strength, RankedSet(test, p, min(1.0, p * test_count))

    distinct = {test.members: test for test in [*top_sets, *named]}
    return [row for _, row in sorted(map(rank_test, distinct.values()), key=lambda pair: pair[0])]


def build_pair_map(
    categorical_columns: CategoricalColumns, search: Search, ranking: Sequence[RankedSet]
) -> PairMap:
    """Return -log10 p for every pair of the covariates that appear first in `ranking`."""
    leading = [
        *(member for row in ranking for member in row.test.members),
        *range(search.column_count),
    ]
    columns = list(dict.fromkeys(leading))[:MAX_MAPPED_COVARIATES]
    strength = np.nan_to_num(-log_ndtr(-search.compute_pair_deviates(columns)) / math.log(10))
    names = [name for column in columns for name in categorical_columns.get_names([column])]
    return PairMap(variables=names, strength=strength.round(2).tolist())
