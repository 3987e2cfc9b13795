"""Encoding of covariates and a prior as the arrays that `similarity.py` reads.

A counter is the number of a cluster's rows with some feature: a level, an observed cell, or
membership itself. Every factor of the prior that depends on one counter alone is precomputed for
each count, in a log weight table.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.partition.state import GROUP_DTYPE, MISSING, MOMENTS, SIZE, Similarity
from raid_engine.spec import Prior

_LOG_FLOAT32_RANGE = 85.0
_MAX_GROUP_SIZE = 32


class Categorical(NamedTuple):
    codes: Ints
    """-1 where missing."""
    level_count: int
    weight: float
    """The Dirichlet concentration of each level."""


class _Group(NamedTuple):
    columns: list[Floats]
    joint: bool = False
    power: float = 1.0


class _Term(NamedTuple):
    """One addend of a log weight table."""

    kind: str
    size: int = 0
    value: float = 0.0


def encode_similarity(
    continuous: Mapping[str, Floats],
    categorical: Sequence[Categorical],
    prior: Prior,
    row_count: int,
) -> tuple[Similarity, int]:
    """Return the similarity of standardised and categorical columns, and its entry count."""
    shifted = {name: (x - prior.m0).astype(np.float32) for name, x in continuous.items()}
    groups = list(_iter_groups(shifted, prior))
    terms: list[list[_Term]] = [[_Term("cohesion")], []]
    row_counters = [np.full(row_count, SIZE)]
    by_pattern = {np.ones(row_count, bool).tobytes(): SIZE}

    def register_counter(observed: Bools, term: _Term) -> int:
        counter = by_pattern.setdefault(observed.tobytes(), len(terms))
        if counter == len(terms):
            terms.append([])
            row_counters.append(np.where(observed, counter, MISSING))
        terms[counter].append(term)
        return counter

    for codes, level_count, weight in categorical:
        register_counter(codes >= 0, _Term("levels", level_count, weight))
        row_counters.append(np.where(codes >= 0, codes + len(terms), MISSING))
        terms += [[_Term("level", 1, weight)] for _ in range(level_count)]
    records = np.zeros(len(groups), GROUP_DTYPE)
    start = entry = 0
    for index, (columns, joint, power) in enumerate(groups):
        size = len(columns)
        term = _Term("joint" if joint else "independent", size, power)
        counter = register_counter(~np.isnan(columns[0]), term)
        shape = prior.nu0 + (size - 1) / 2 * joint
        records[index] = (start, start + size, counter, entry, joint, power, shape)
        start += size
        entry += MOMENTS + (size * (size + 3) // 2 if joint else 2 * size)
    records["first_entry"] += 2 * len(terms)
    tables: dict[tuple[_Term, ...], int] = {}
    table_index = [tables.setdefault(tuple(addends), len(tables)) for addends in terms]
    counts = np.arange(row_count + 2)
    similarity = Similarity(
        x=_stack_columns([c for group in groups for c in group.columns], row_count, np.float32),
        groups=records,
        counters=_stack_columns(row_counters, row_count, np.uint32),
        table_index=np.array(table_index, np.uint32),
        log_weight_tables=np.array(
            [_tabulate_log_weights(addends, counts, prior) for addends in tables]
        ),
        k0=prior.k0,
        prior_sum_of_squares=2 * prior.kappa0,
    )
    return similarity, entry + 2 * len(terms)


def _iter_groups(columns: dict[str, Floats], prior: Prior) -> Iterator[_Group]:
    """Yield the column groups. A block's similarity is its marginals' times a dependence factor.

    The dependence is the ratio of the joint similarity to the columns' own, on the rows that have
    the whole block. With no cell missing, the product is the joint similarity.
    """
    independent = dict(columns)
    for block in prior.blocks:
        names = [name for name in block if name in columns]
        if len(names) < 2:
            continue
        complete = ~np.isnan([columns[name] for name in names]).any(axis=0)
        complete_columns = [np.where(complete, columns[name], np.float32(np.nan)) for name in names]
        yield _Group(complete_columns, joint=True)
        for name, column in zip(names, complete_columns, strict=True):
            if np.array_equal(column, columns[name], equal_nan=True):
                del independent[name]
            else:
                yield _Group([column], power=-1.0)
    by_pattern: dict[bytes, list[Floats]] = {}
    for column in independent.values():
        by_pattern.setdefault(np.isnan(column).tobytes(), []).append(column)
    for same_pattern in by_pattern.values():
        yield from _split_by_range(same_pattern, prior)


def _split_by_range(columns: list[Floats], prior: Prior) -> Iterator[_Group]:
    """Split `columns` into groups whose product of terms stays within the float32 range."""
    group: list[Floats] = []
    remaining_log_range = _LOG_FLOAT32_RANGE
    for column in columns:
        value_range = float(np.nanmax(column, initial=0) - np.nanmin(column, initial=0))
        log_term = math.log1p(value_range**2 / (2 * prior.kappa0))
        if group and (log_term > remaining_log_range or len(group) == _MAX_GROUP_SIZE):
            yield _Group(group)
            group, remaining_log_range = [], _LOG_FLOAT32_RANGE
        group.append(column)
        remaining_log_range -= log_term
    yield _Group(group)


def _tabulate_log_weights(terms: Sequence[_Term], counts: Ints, prior: Prior) -> Floats:
    """Return the sum of `terms` at each of `counts`, shape (rows + 2,)."""
    log_weights = np.zeros(len(counts))
    for kind, size, value in terms:
        if kind == "cohesion":
            if prior.cohesion == "dirichlet":
                log_weights[1:] += math.log(prior.M) + gammaln(counts[1:])
        elif kind == "level":
            log_weights += _log_rising_factorial(value, counts)
        elif kind == "levels":
            log_weights -= _log_rising_factorial(size * value, counts)
        else:
            log_normalizer = 0.5 * np.log(prior.k0 / (prior.k0 + counts)) - counts / 2 * math.log(
                math.pi
            )
            shapes = prior.nu0 + np.arange(size) / 2 * (kind == "joint")
            log_weights += value * (
                size * log_normalizer + sum(_log_rising_factorial(s, counts / 2) for s in shapes)
            )
    return log_weights


def _log_rising_factorial(start: float, steps: Floats | Ints) -> Floats:
    """Return the log rising factorial, log Gamma(start + steps) - log Gamma(start)."""
    return gammaln(start + steps) - gammaln(start)


def _stack_columns(columns: Sequence[Floats | Ints], row_count: int, dtype: type) -> np.ndarray:
    matrix: np.ndarray = np.empty((row_count, len(columns)), dtype)
    for index, column in enumerate(columns):
        matrix[:, index] = column
    return matrix
