"""Genotype columns, which agree between unrelated people through linkage disequilibrium."""

import re

import numpy as np

from raid_engine.study.design.units import Units
from raid_engine.table.column import StoredColumn
from raid_engine.table.inference.genotypes import map_genotype_spellings

_DIGIT = re.compile(r"\d")
_MIN_MARKER_COUNT = 10
_MIN_CONSTANT_PROPORTION = 0.9
_MAX_CALL_DISTANCE = 0.1
"""Most imputed dosages are this close to 0, 1 or 2."""


def has_marker_name(name: str) -> bool:
    """Return whether `name` has a number, as rs123, 1:5000 and snp7 do."""
    return _DIGIT.search(name) is not None


def is_genotype_column(stored: StoredColumn) -> bool:
    """Return whether the column holds allele counts, imputed dosages, or labels such as AG."""
    if not stored.is_numeric:
        return map_genotype_spellings(stored.column.levels or []) is not None
    if not has_marker_name(stored.column.name) or stored.data[0] > 2:
        return False
    values = stored.to_floats()
    if not 0 <= np.fmin.reduce(values) < 0.5 < np.fmax.reduce(values) <= 2:
        return False
    call_count = np.count_nonzero(np.abs(values - np.rint(values)) <= _MAX_CALL_DISTANCE)
    return bool(2 * call_count > len(values) - stored.column.missing)


def drop_linked_genotypes(units: Units, constant_names: list[str], names: list[str]) -> list[str]:
    """Return `constant_names` without genotypes, unless nearly all those of `names` are constant.

    The rows of one subject or inbred line agree at every marker. Those of one haplotype agree
    only at the markers that are linked to it.
    """
    if not constant_names:
        return []
    stored = units.table.stored
    genotypes = {name for name in names if is_genotype_column(stored[name])}
    # Two levels are no sign of a genotype, unless many columns have three.
    marker_count = sum(stored[name].column.distinct > 2 for name in genotypes)
    others = [name for name in constant_names if name not in genotypes]
    is_genome_wide = len(constant_names) - len(others) >= _MIN_CONSTANT_PROPORTION * len(genotypes)
    return constant_names if marker_count < _MIN_MARKER_COUNT or is_genome_wide else others
