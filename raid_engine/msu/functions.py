"""The paper's measures as plain functions.

`data` is a DataFrame or anything that makes one: a dict of columns, or a list of rows, whose
columns are then 0, 1, ... Every distinct value is a category, so `discretize` measurements first.
`weights` gives each row's count or probability. Rows with a missing cell are left out.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.msu.patterns import MAX_RECORDS, describe_pattern
from raid_engine.msu.records import Records, Subset, list_comparison_subsets
from raid_engine.result.msu import Pattern
from raid_engine.study.binning import bin_variable
from raid_engine.table import Variable

Data = pd.DataFrame | Mapping[Any, Any] | ArrayLike


class Gain(NamedTuple):
    value: float
    subset: tuple[Hashable, ...]
    """The columns whose MSU the whole set's is compared with."""


def entropy(column: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return H(X) = -sum p log2 p, in bits (formula 3)."""
    return joint_entropy({"column": column}, weights)


def joint_entropy(data: Data, weights: ArrayLike | None = None) -> float:
    """Return H(X1..Xn) = -sum p log2 p over the distinct rows, in bits (formula 5)."""
    sample = _load_sample(data, weights, min_columns=1)
    return sample.records.compute_entropy(tuple(range(len(sample.names))))


def symmetrical_uncertainty(data: Data, weights: ArrayLike | None = None) -> float:
    """Return MSU = n / (n - 1) (1 - H(X1..Xn) / sum H(Xi)), from 0 to 1 (formula 6)."""
    return _load_sample(data, weights).records.compute_msu()


def gain(data: Data, subset: Sequence[Hashable], weights: ArrayLike | None = None) -> float:
    """Return the MSU of all the columns minus that of `subset` (Definition 3)."""
    sample = _load_sample(data, weights)
    indices = tuple({sample.get_column_index(name) for name in subset})
    if len(indices) < 2:
        raise InputError("too_few_columns", "`subset` needs at least 2 different columns")
    return sample.records.compute_msu() - sample.records.compute_msu(indices)


def interaction(
    data: Data,
    weights: ArrayLike | None = None,
    *,
    on_top_of: int | None = None,
    response: Hashable | None = None,
) -> Gain:
    """Return the minimum gain over subsets of `on_top_of` columns (Definition 4).

    `on_top_of` defaults to all columns but one. With a `response`, only subsets that contain it are
    compared, as in the paper's Table 11.
    """
    sample = _load_sample(data, weights, min_columns=3)
    subset, max_msu = sample.records.find_best_subset(sample.list_subsets(on_top_of, response))
    return Gain(
        sample.records.compute_msu() - max_msu, tuple(sample.names[index] for index in subset)
    )


def pattern(
    data: Data,
    weights: ArrayLike | None = None,
    *,
    on_top_of: int | None = None,
    response: Hashable | None = None,
    max_ratio: float = 100.0,
) -> Pattern:
    """Return the distinct records, their counts, M_L, M_U and the intrinsic interaction."""
    sample = _load_sample(data, weights)
    if not 1 <= max_ratio <= 1e12:
        raise InputError("invalid_ratio", f"`max_ratio` is {max_ratio}; it must be 1 to 1e12")
    if (count := len(sample.records.weights)) > MAX_RECORDS:
        detail = f"{count} distinct records are more than {MAX_RECORDS}; discretize the columns"
        raise InputError("too_many_records", detail)
    names, subsets = list(map(str, sample.names)), sample.list_subsets(on_top_of, response)
    labels = [list(map(str, levels)) for levels in sample.levels]
    return describe_pattern(sample.records, names, labels, subsets, max_ratio)


def discretize(
    data: Data, bins: int = 3, cut_points: Mapping[Hashable, Sequence[float]] | None = None
) -> pd.DataFrame:
    """Bin numeric columns at percentiles (33 and 67 for three bins) or at their `cut_points`."""
    frame = pd.DataFrame(data).copy()  # type: ignore[arg-type]
    numeric = list(frame.select_dtypes("number"))
    if bins < 2:
        raise InputError("invalid_bins", f"`bins` is {bins}; it must be at least 2")
    for name in set(cut_points or ()).difference(numeric):
        hint = suggest_closest_name(str(name), map(str, numeric))
        raise InputError("unknown_column", f"cut_points: no numeric column {name!r}{hint}")
    for name in numeric:
        numbers = Variable(str(name), "continuous", frame[name].to_numpy(float, na_value=np.nan))
        binned = bin_variable(numbers, bins, (cut_points or {}).get(name)).variable
        frame[name] = pd.Categorical.from_codes(binned.codes, pd.Index(binned.levels), ordered=True)
    return frame


class _Sample(NamedTuple):
    """A caller's data, validated and reduced to distinct records."""

    names: list[Hashable]
    levels: Sequence[Any]
    records: Records

    def get_column_index(self, name: Hashable) -> int:
        if name not in self.names:
            hint = suggest_closest_name(str(name), map(str, self.names))
            raise InputError("unknown_column", f"no column {name!r}{hint}")
        return self.names.index(name)

    def list_subsets(self, on_top_of: int | None, response: Hashable | None) -> list[Subset]:
        column_count = len(self.names)
        if on_top_of is not None and not 2 <= on_top_of < column_count:
            detail = f"`on_top_of` must be at least 2 and less than the {column_count} columns"
            raise InputError("invalid_subset_size", detail)
        response_index = None if response is None else self.get_column_index(response)
        return list_comparison_subsets(column_count, on_top_of, response_index)


def _load_sample(data: Data, weights: ArrayLike | None, min_columns: int = 2) -> _Sample:
    frame = pd.DataFrame(data)  # type: ignore[arg-type]
    names: list[Hashable] = list(frame.columns)
    if len(names) < min_columns:
        detail = f"this needs at least {min_columns} columns, not {len(names)}"
        raise InputError("too_few_columns", detail)
    row_weights = np.ones(len(frame)) if weights is None else np.asarray(weights, np.float64)
    is_valid = np.isfinite(row_weights) & (row_weights >= 0)
    if row_weights.shape != (len(frame),) or not is_valid.all():
        detail = f"`weights` must be {len(frame)} finite numbers, none negative"
        raise InputError("invalid_weights", detail)
    codes, levels = zip(*(c.factorize(sort=True) for _, c in frame.items()), strict=True)
    records = Records.from_codes(codes, row_weights)
    if len(records.weights) == 0:
        raise InputError("too_few_rows", "no row has a weight and a value in every column")
    return _Sample(names, levels, records)
