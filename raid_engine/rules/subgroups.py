"""A description of each cluster of one partition, in the user's names and units."""

import numpy as np
import pandas as pd
from mlxtend.frequent_patterns import apriori, association_rules

from raid_engine.compute.array_types import Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.result.partition import Subgroup, SubgroupRule
from raid_engine.result.response import Observed
from raid_engine.rules.items import Items
from raid_engine.spec import Rules
from raid_engine.study.kaplan_meier import select_risk_times
from raid_engine.study.observations import Observations
from raid_engine.study.response_summary import summarize_response
from raid_engine.table import Variable

_MAX_ITEMS = 6
"""Rules are mined among a cluster's most distinctive items: their number doubles with each."""
_MAX_MINED_SUBGROUPS = 30
_MIN_TRAIT_PROPORTION, _MIN_TRAIT_EXCESS = 0.6, 0.15


def describe_subgroups(
    labels: Ints,
    items: Items,
    response: Variable,
    data: Observations,
    settings: Rules,
    runtime: Runtime,
) -> list[Subgroup]:
    """Describe each cluster of `labels`, shape (rows,), where cluster 0 is the largest."""
    overall = _compute_item_proportions(items, items.row_items)
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    risk_times = None if data.event is None else select_risk_times(data)
    subgroups = []
    for rank, rows in enumerate(groups):
        runtime.report(rank / len(groups))
        cells = items.row_items[rows]
        proportions = _compute_item_proportions(items, cells)
        excess = proportions - overall
        ranked = np.argsort(-excess, kind="stable")
        leading = ranked[proportions[ranked] >= max(settings.support, 1e-9)][:_MAX_ITEMS]
        traits = leading[
            (proportions[leading] >= _MIN_TRAIT_PROPORTION) & (excess[leading] >= _MIN_TRAIT_EXCESS)
        ]
        should_mine = (
            len(rows) >= settings.min_cluster_size
            and rank < _MAX_MINED_SUBGROUPS
            and len(leading) > 1
        )
        subgroups.append(
            Subgroup(
                size=len(rows),
                response=Observed(
                    **summarize_response(response, data.select_rows(rows), risk_times)
                ),
                traits=[items.conditions[item] for item in traits],
                rules=_mine_rules(cells, leading, items, settings) if should_mine else [],
            )
        )
    return subgroups


def _compute_item_proportions(items: Items, cells: Ints) -> np.ndarray:
    return np.bincount(cells.ravel(), minlength=len(items.covariate) + 1)[:-1] / len(cells)


def _mine_rules(cells: Ints, leading: Ints, items: Items, settings: Rules) -> list[SubgroupRule]:
    """Return each itemset's best rule, ordered by rank within its length and then by length."""
    indicators = pd.DataFrame(cells[:, items.covariate[leading]] == leading)
    itemsets = apriori(indicators, min_support=max(settings.support, 1e-9))
    metrics = ["support", "confidence", "lift"]
    mined_rules = association_rules(
        itemsets, len(indicators), min_threshold=settings.confidence, return_metrics=metrics
    )
    candidates = sorted(
        (-support - confidence, sorted(antecedent), sorted(consequent), support, confidence, lift)
        for antecedent, consequent, support, confidence, lift in mined_rules.itertuples(index=False)
    )
    by_length: dict[int, dict[frozenset[int], SubgroupRule]] = {}
    for _, antecedent, consequent, *statistics in candidates:
        itemset = frozenset(antecedent + consequent)
        best = by_length.setdefault(len(itemset), {})
        if itemset not in best and len(best) < settings.per_subgroup:
            best[itemset] = SubgroupRule(
                antecedent=[items.conditions[leading[item]] for item in antecedent],
                consequent=[items.conditions[leading[item]] for item in consequent],
                **dict(zip(metrics, statistics, strict=True)),
            )
    ranked = sorted(
        (rank, length, rule)
        for length, best in by_length.items()
        for rank, rule in enumerate(best.values())
    )
    return [rule for *_, rule in ranked[: settings.per_subgroup]]
