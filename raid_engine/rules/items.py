"""Covariates as the items that association rules are about: one for each level or bin."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.study.binning import BinnedVariable


class Items(NamedTuple):
    row_items: Ints
    """(rows, covariates): item indices; a missing cell has the index after the last item."""
    covariate: Ints
    """(items,)"""
    conditions: list[str]
    """Each item in the user's names and units."""


def encode_items(covariates: Sequence[BinnedVariable]) -> Items:
    level_counts = np.array([len(covariate.variable.levels) for covariate in covariates])
    codes = np.column_stack([covariate.variable.codes for covariate in covariates])
    return Items(
        np.where(
            codes < 0, level_counts.sum(), codes + np.cumsum(level_counts) - level_counts
        ).astype(np.uint32),
        np.repeat(np.arange(len(level_counts)), level_counts),
        [condition for covariate in covariates for condition in _format_conditions(covariate)],
    )


def _format_conditions(covariate: BinnedVariable) -> list[str]:
    name, bins = covariate.variable.name, covariate.bins
    # Where each value is a level, the cut points are the labels but the last.
    if bins is None or bins.labels[:-1] == [f"{cut:.15g}" for cut in bins.cut_points]:
        return [f"{name} = {level}" for level in covariate.variable.levels]
    cuts = [f"{cut:.6g}" for cut in bins.cut_points]
    between = [f"{low} < {name} <= {high}" for low, high in pairwise(cuts)]
    return [f"{name} <= {cuts[0]}", *between, f"{name} > {cuts[-1]}"]
