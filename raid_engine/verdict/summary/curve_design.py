"""The design matrix of a set's curves: each group of rows has its own block of columns."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.verdict.summary.curve_shape import (
    CurveShape,
)


class CurveGroup(NamedTuple):
    levels: list[str]
    rows: Ints
    shape: CurveShape
    nuisance: Floats
    """On `rows`: columns that are 0 where the curve is evaluated; shape (g, len(rows))."""


def list_row_blocks(series: Sequence[CurveGroup]) -> list[slice]:
    """Return each series' rows in the regression, which concatenates them."""
    ends = itertools.accumulate((len(each.rows) for each in series), initial=0)
    return [slice(start, end) for start, end in itertools.pairwise(ends)]


def evaluate_series_columns(series: CurveGroup, x: Floats, index: int) -> Floats:
    """Return the series' indicator, which the first one lacks, and its shape's columns."""
    return np.vstack([np.ones((min(index, 1), len(x))), series.shape.evaluate_basis(x)])


def build_curve_design(adjustment: Floats, series: Sequence[CurveGroup], x: Floats) -> Floats:
    """Return `adjustment`, then each series' columns and its nuisance columns; shape (p, n)."""
    blocks = [
        np.vstack([evaluate_series_columns(each, x[each.rows], index), each.nuisance])
        for index, each in enumerate(series)
    ]
    start = len(adjustment)
    design = np.zeros((start + sum(map(len, blocks)), adjustment.shape[1]), adjustment.dtype)
    design[:start] = adjustment
    for block, rows in zip(blocks, list_row_blocks(series), strict=True):
        design[start : start + len(block), rows] = block
        start += len(block)
    return design
