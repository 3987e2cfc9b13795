"""Blocks of consecutive dates that are long enough to be nearly independent."""

import math
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study.design.units import Units

MIN_BLOCKS = 12
_MIN_AUTOCORRELATION = 0.05
_CRITICAL_Z = 2.33
"""One-sided at 1%."""


def build_date_blocks(units: Units, name: str) -> Ints | None:
    """Return each row's block, or -1 without a date; None unless residuals are autocorrelated.

    With lag-1 autocorrelation r, a block has 3 (1 + r) / (1 - r) dates, or fewer if that is
    needed for `MIN_BLOCKS` blocks.
    """
    if units.table.stored[name].column.distinct < 2 * MIN_BLOCKS:
        return None
    codes, dates = pd.factorize(_load_timestamps(units, name), sort=True)
    if len(dates) < 2 * MIN_BLOCKS or units.residuals is None:
        return None
    has_date = codes >= 0
    totals = np.bincount(codes[has_date], units.residuals.values[has_date])
    series = totals / np.sqrt(np.bincount(codes[has_date]))
    series -= series.mean()
    correlation = float(series[1:] @ series[:-1]) / max(float(series @ series), 1e-12)
    if correlation < max(_MIN_AUTOCORRELATION, _CRITICAL_Z / math.sqrt(len(dates))):
        return None
    block_count = max(MIN_BLOCKS, int(len(dates) * (1 - correlation) / (3 * (1 + correlation))))
    return np.where(has_date, codes * block_count // len(dates), -1)


def _load_timestamps(units: Units, name: str) -> Floats:
    """Return a number that increases with each row's date, or NaN where it has none."""
    stored, values = units.table.stored[name], units.load_values(name)
    if stored.labels is None:
        return values
    labels = stored.labels.to_pandas()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        formats = [guess_datetime_format(labels.min(), dayfirst) for dayfirst in (False, True)]
    # The order of day and month is the one that parses more labels.
    dates = max(
        (
            pd.to_datetime(labels, format=date_format or "ISO8601", errors="coerce", utc=True)
            for date_format in dict.fromkeys(formats)
        ),
        key=pd.Series.count,
    )
    ranks = np.append(dates.rank(method="dense").to_numpy(np.float64), np.nan)
    return ranks[np.nan_to_num(values, nan=-1).astype(np.intp)]
