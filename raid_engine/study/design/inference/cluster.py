"""Inferring `cluster`: the choice among the candidates, from the finest units to the coarsest."""

from raid_engine.errors import InputError
from raid_engine.spec import Spec
from raid_engine.study.design.column_names import has_unit_name, is_label_column
from raid_engine.study.design.date_blocks import build_date_blocks
from raid_engine.study.design.fields import get_value_columns, list_searched_columns
from raid_engine.study.design.inference.candidates import Candidate, Evidence, evaluate_column
from raid_engine.study.design.inference.genotypes import has_marker_name, is_genotype_column
from raid_engine.study.design.inference.nesting import (
    MIN_CLUSTERS,
    MIN_REPEATED_GROUPS,
    find_constant_columns,
    is_constant_within,
)
from raid_engine.study.design.inference.ties import find_tied_columns
from raid_engine.study.design.units import Units
from raid_engine.table import Column
from raid_engine.table.text import format_default_name, quote_values

_MAX_MISSING_PROPORTION = 0.1
_COLUMNS_PER_CANDIDATE, _MIN_CANDIDATES = 5, 12


def infer_cluster(units: Units, spec: Spec) -> Spec:
    """Return `spec` with `cluster` filled, and identifiers with few levels in `adjust_for`."""
    omitted, row_count = {spec.response, *get_value_columns(spec).values()}, units.table.rows
    names = [
        column.name
        for column in sorted(units.table.columns, key=lambda column: _rank_column(units, column))
        if column.name not in omitted and 1 < column.distinct < row_count - column.missing
    ]
    cluster, blocks = _find_coarsest_cluster(units, spec, names)
    spec = spec.model_copy(update={"cluster": cluster or _find_date_column(units, spec) or False})
    blocks = [name for name in blocks if name != cluster and name not in units.predictor_names]
    return spec.model_copy(
        update={
            "adjust_for": [*spec.adjust_for, *blocks],
            "exclude": [name for name in spec.exclude if name not in blocks],
            "types": spec.types | dict.fromkeys(blocks, "nominal"),
        }
    )


def _rank_column(units: Units, column: Column) -> tuple[bool, bool, bool]:
    """Order identifiers and text first and markers last, as a wide table's limit omits the last."""
    is_numeric = units.table.stored[column.name].is_numeric and column.type != "nominal"
    return (
        column.type != "identifier",
        column.distinct <= 3 and has_marker_name(column.name),
        is_numeric,
    )


def _find_coarsest_cluster(
    units: Units, spec: Spec, names: list[str]
) -> tuple[str | list[str] | None, list[str]]:
    """Return the value for `cluster`, and the identifiers with too few levels to be clusters.

    After each choice the clusters become the units, so that a coarser column is judged on
    independent units: a subject's age is no cluster, although it is correlated within subjects.
    """
    cluster, blocks = None, []
    while True:
        candidates = _list_candidates(units, spec, names)
        small = [c for c in candidates if c.group_count < MIN_CLUSTERS]
        blocks += [c.cluster for c in small if isinstance(c.cluster, str)]
        eligible = [c for c in candidates if c.group_count >= MIN_CLUSTERS]
        if not eligible and cluster is None:
            eligible = [c for c in small if c.evidence == Evidence.NESTED_IN_IDENTIFIER]
        if not eligible:
            return cluster, list(dict.fromkeys(blocks))
        cluster, groups, _ = _select_finest_candidate(eligible)
        names = find_constant_columns(units, groups, units.load_columns(names))
        # Rows without a coarser label would lose their finer cluster too.
        max_missing = _MAX_MISSING_PROPORTION * units.table.rows
        names = [name for name in names if units.table.stored[name].column.missing <= max_missing]
        units = units.merge_units(groups, names)


def _list_candidates(units: Units, spec: Spec, names: list[str]) -> list[Candidate]:
    stored, searched = units.table.stored, list_searched_columns(spec)
    # With two covariates, the one pair that can be tested needs both.
    if len(covariates := spec.covariates or []) <= 2:
        searched |= {name for name in covariates if is_label_column(stored[name])}
    identifiers = [name for name in names if _is_identifier(stored[name].column, spec)]
    # Rows with frequencies are aggregates, which tie on their covariates by construction.
    repeated = [] if spec.frequency else _list_repeated_columns(units, names, {*identifiers})
    if not identifiers and not repeated:
        return []
    columns = units.load_columns(names)

    def evaluate_columns(names: list[str], is_identifier: bool) -> list[Candidate]:
        names = [name for name in names if name not in searched]
        names = names[: max(_MIN_CANDIDATES, units.max_columns // _COLUMNS_PER_CANDIDATE)]
        candidates = (evaluate_column(units, name, is_identifier, columns) for name in names)
        return [candidate for candidate in candidates if candidate]

    candidates = evaluate_columns(identifiers, True)
    if any(c.evidence >= Evidence.IDENTIFIER and c.group_count >= MIN_CLUSTERS for c in candidates):
        return candidates
    numeric = [name for name in repeated if stored[name].column.type == "continuous"]
    numeric.sort(key=lambda name: -stored[name].column.distinct)
    others = []
    if tied := find_tied_columns(units, numeric):
        others.append(Candidate(*tied, Evidence.TIES))
        repeated = [n for n in repeated if n not in tied[0] or is_label_column(stored[n])]
    others += evaluate_columns(repeated, False)
    return candidates + [other for other in others if not _equals_factor(units, other, searched)]


def _is_identifier(column: Column, spec: Spec) -> bool:
    if column.name in spec.types:
        return spec.types[column.name] == "identifier"
    # An unnamed index repeats where tables were concatenated.
    if column.set_aside == "identifier":
        return column.name != format_default_name(1)
    return column.distinct > 2 and has_unit_name(column.name)


def _list_repeated_columns(units: Units, names: list[str], omitted: set[str]) -> list[str]:
    """List the columns, but for genotypes, with enough levels and repeats to form clusters."""
    max_distinct = units.table.rows - MIN_REPEATED_GROUPS
    return [
        stored.column.name
        for stored in (units.table.stored[name] for name in names if name not in omitted)
        if MIN_CLUSTERS <= stored.column.distinct <= max_distinct - stored.column.missing
        and not is_genotype_column(stored)
    ]


def _equals_factor(units: Units, candidate: Candidate, searched: set[str]) -> bool:
    """Return whether the candidate's groups are the levels of a nominal column to be searched."""
    return any(
        units.is_nominal(name)
        and units.table.stored[name].column.distinct == candidate.group_count
        and is_constant_within(candidate.groups, units.load_codes(name))
        for name in searched
    )


def _select_finest_candidate(candidates: list[Candidate]) -> Candidate:
    """Return the finest candidate within the one with the strongest evidence.

    Raises InputError if a candidate with equally strong evidence is crossed with it.
    """

    def is_nested(inner: Candidate, outer: Candidate) -> bool:
        return is_constant_within(inner.groups, outer.groups)

    candidates = sorted(candidates, key=lambda c: (-c.evidence, -c.group_count))
    strongest = finest = candidates[0]
    for other in candidates[1:]:
        is_finer = is_nested(other, finest) and not is_nested(finest, other)
        if is_finer and strongest.evidence < Evidence.IDENTIFIER:
            finest = other
    rivals = [
        str(other.cluster)
        for other in candidates[1:]
        if other.evidence == strongest.evidence >= Evidence.NESTED_IN_LABEL
        and not is_nested(finest, other)
    ]
    if rivals:
        detail = f"{quote_values([str(strongest.cluster), *rivals])} may each label dependent rows,"
        detail += " and they are crossed; name one in `cluster`, or set `cluster` to false"
        raise InputError("ambiguous_design", detail)
    return finest


def _find_date_column(units: Units, spec: Spec) -> str | None:
    """Return the first date column along which the residuals are autocorrelated."""
    names = [column.name for column in units.table.columns if column.set_aside == "date"]
    for name in [] if spec.frequency else names:
        is_unused = name != spec.response and name not in units.predictor_names
        if is_unused and build_date_blocks(units, name) is not None:
            return name
    return None
