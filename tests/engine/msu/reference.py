"""Naive reference implementations of the MSU stage, which share no code with it."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats


def compute_msu(rows):
    def compute_entropy(values):
        return stats.entropy(list(Counter(values).values()), base=2)

    size = len(rows[0])
    marginal_sum = sum(compute_entropy(column) for column in zip(*rows, strict=True))
    return (
        size / (size - 1) * (1 - compute_entropy(map(tuple, rows)) / marginal_sum)
        if marginal_sum
        else 0.0
    )


def compute_g_statistic(table):
    return stats.chi2_contingency(table, correction=False, lambda_=0).statistic


def compute_exact_score(table):
    """Return E[Z^2] over the normal quantile interval of the table's hypergeometric mass."""
    total, top, left = table.sum(), table[0].sum(), table[:, 0].sum()
    if top * left * (total - top) * (total - left) > 100 * total**3:
        return compute_g_statistic(table)
    counts = np.arange(min(top, left) + 1)
    mass = stats.hypergeom.pmf(counts, total, top, left)
    tail = counts >= table[0, 0] if table[0, 0] * total > top * left else counts <= table[0, 0]
    tail_mass = mass[tail & (counts != table[0, 0])].sum()

    def compute_partial_moment(probability):
        z = stats.norm.isf(min(probability, 1))
        return probability + (z * stats.norm.pdf(z) if np.isfinite(z) else 0)

    point_mass = mass[table[0, 0]]
    return (
        compute_partial_moment(tail_mass + point_mass) - compute_partial_moment(tail_mass)
    ) / point_mass


def tabulate_layers(frame, first, second, given):
    groups = {}
    for a, b, *key in frame[[first, second, *given]].to_numpy().tolist():
        groups.setdefault(tuple(key), []).append((a, b))
    tables = (stats.contingency.crosstab(*zip(*p, strict=True)).count for p in groups.values())
    return [table for table in tables if min(table.shape) > 1]


def run_g_test(tables):
    df = sum((table.shape[0] - 1) * (table.shape[1] - 1) for table in tables)
    return sum(map(compute_g_statistic, tables)), df


def compute_conditional_p_value(frame, first, second, others, strata):
    tables = tabulate_layers(frame, first, second, [*strata, *others])
    g, df = run_g_test(tables)
    score = sum(
        compute_exact_score(
            np.array([[t[:i, :j].sum(), t[:i, j].sum()], [t[i, :j].sum(), t[i, j]]])
        )
        for t in tables
        for i in range(1, t.shape[0])
        for j in range(1, t.shape[1])
    )
    smaller = combinations(others, len(others) - 1) if others else []
    reduced_tests = [
        run_g_test(tabulate_layers(frame, first, second, [*strata, *subset])) for subset in smaller
    ]
    statistic = min(g, score) - max([0, *(g - df for g, df in reduced_tests)])
    return stats.chi2.sf(statistic, df) if df else 1.0


def compute_p_value(frame, names, response=None, strata=()):
    """Return the largest conditional test's p-value. Levels are coded by descending frequency."""
    ranked = {}
    for name, column in frame.items():
        order = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        ranked[name] = column.map({level: rank for rank, level in enumerate(order.index)})
    rows = pd.DataFrame(ranked).fillna(dict.fromkeys(strata, -1)).dropna(subset=names)
    tested_pairs = [(response, name) for name in names] if response else combinations(names, 2)
    return max(
        compute_conditional_p_value(rows, *pair, [n for n in names if n not in pair], strata)
        for pair in tested_pairs
    )
