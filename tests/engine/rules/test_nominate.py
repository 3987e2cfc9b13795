"""The rule kernel against mlxtend, which lists every rule of every cluster."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from mlxtend.frequent_patterns import apriori, association_rules

from raid_engine.compute.runtime import Runtime
from raid_engine.rules.items import encode_items
from raid_engine.rules.nominate import nominate_sets
from raid_engine.spec import Rules
from raid_engine.study.binning import bin_variable
from tests.support.variables import make_categorical, make_numeric


def simulate_case(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([30, 70, 200])
    base = rng.normal(size=rows)
    columns = base * rng.random((5, 1)) * 2 + rng.normal(size=(5, rows))
    columns[rng.random(columns.shape) < 0.1 * (seed % 2)] = np.nan
    covariates = [make_numeric(f"x{i}", column) for i, column in enumerate(columns[:4])]
    covariates.append(make_categorical("g", np.clip(columns[4].round(), 0, 2)))
    covariates.append(make_numeric("copy", columns[0]))  # makes ties
    scores = base + rng.normal(size=(6, rows)) * 0.5
    labels = np.array([pd.factorize(np.digitize(s, [-1.2, 0.3]))[0] for s in scores], np.uint16)
    settings = Rules(support=rng.choice([0.1, 0.25]), confidence=rng.choice([0.5, 0.9]))
    return [bin_variable(variable, 2 + seed % 3 // 2) for variable in covariates], labels, settings


def find_best_rules_with_mlxtend(cluster, length, settings):
    """The (support, confidence) of each set of covariates that has a best rule."""
    indicators = pd.get_dummies(cluster, prefix_sep="=")
    itemsets = apriori(indicators, settings.support, use_colnames=True, max_len=length)
    if itemsets.empty:
        return {}
    rules = association_rules(
        itemsets,
        len(indicators),
        min_threshold=settings.confidence - 1e-12,
        return_metrics=["support", "confidence"],
    )
    rules = [rule for rule in rules.itertuples(index=False) if len(rule[0] | rule[1]) == length]
    max_score = max((rule.support + rule.confidence for rule in rules), default=0)
    best = defaultdict(list)
    for antecedent, consequent, support, confidence in rules:
        if support + confidence > max_score - 1e-12:
            key = tuple(sorted(int(item.split("=")[0]) for item in antecedent | consequent))
            best[key].append((support, confidence))
    return best


@pytest.mark.parametrize("seed", range(8))
def test_nominations_are_mlxtends_best_rules(seed):
    covariates, labels, settings = simulate_case(seed)
    table = pd.DataFrame(
        {str(i): c.variable.values for i, c in enumerate(covariates)}, dtype=object
    )
    expected = defaultdict(list)
    for draw, partition in enumerate(labels):
        for _, cluster in table.groupby(partition):
            for length in (2, 3) if len(cluster) >= 10 else ():
                for key, tied in find_best_rules_with_mlxtend(cluster, length, settings).items():
                    expected[key].append((draw, len(cluster), *np.min(tied, 0), *np.max(tied, 0)))
    # Two chains of five batches; each batch repeats its chain's three partitions.
    chains = np.vstack([np.tile(half, (5, 1)) for half in (labels[:3], labels[3:])])
    actual = nominate_sets(encode_items(covariates), chains, 2, settings, True, Runtime())
    assert actual.rules.keys() == expected.keys() and expected
    differences = []
    for key, rule in actual.rules.items():
        draws = {entry[0] for entry in expected[key]}
        _, size, *bounds = np.mean(expected[key], axis=0)
        assert rule.probability == len(draws) / 6
        assert rule.cluster_size == pytest.approx(size)
        assert bounds[0] - 1e-9 <= rule.support <= bounds[2] + 1e-9
        assert bounds[1] - 1e-9 <= rule.confidence <= bounds[3] + 1e-9
        differences.append(abs(len(draws & {0, 1, 2}) - len(draws & {3, 4, 5})) / 3)
        assert rule.mcse == pytest.approx(differences[-1] / 2, abs=1e-6)
    assert actual.disagreement == pytest.approx(max(differences))


def test_small_clusters_nominate_nothing():
    covariates, labels, _ = simulate_case(0)
    actual = nominate_sets(
        encode_items(covariates),
        labels.repeat(2, axis=0),
        1,
        Rules(min_cluster_size=999),
        True,
        Runtime(),
    )
    assert actual == ({}, 0)
