"""The approximate stage: each response's strongest set, which only orders the exact searches."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.panel.cost import BATCH_CELLS, can_scan_panel
from raid_engine.panel.null_fits import ComponentBatch, ResponseBatch, iter_component_batches
from raid_engine.panel.regression import MainEffectColumns, build_main_effect_columns
from raid_engine.panel.scores import (
    build_projection,
    compute_batch_scores,
    compute_log_p,
    compute_r_squared,
)
from raid_engine.panel.set_columns import SetBlock, build_set_blocks, list_reportable_sets
from raid_engine.panel.study import PanelStudy
from raid_engine.spec import Kind
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.inference.multiplicity import Multiplicity
from raid_engine.verdict.search.transitions import select_main_effects
from raid_engine.verdict.settings import DEFAULT_SETTINGS, Component

_MIN_OBSERVED_FRACTION = 0.4
"""On fewer of the panel's rows, the shared columns are too far from a response's own."""
_MAX_BATCH_TESTS = 1_000_000
_MAX_BATCH_SIZE = 256


class Nomination(NamedTuple):
    """What the scan found for one response."""

    log_p: float
    """Adjusted for the response's own search; -inf if the scan does not apply to it."""
    variables: list[str] | None = None


@dataclass(frozen=True, eq=False)
class _SharedDesign:
    panel: PanelStudy
    rows: Ints
    """The table's rows in use, ordered by cluster."""
    columns: MainEffectColumns
    multiplicity: Multiplicity
    sets: Sequence[Term]
    blocks: Mapping[Component, Sequence[SetBlock]]


def scan_panel(panel: PanelStudy, runtime: Runtime) -> list[Nomination]:
    """Return a nomination for each of the panel's responses."""
    nominations = [Nomination(-math.inf)] * len(panel.responses)
    if not can_scan_panel(panel):
        return nominations
    cluster = panel.observations.cluster
    order = np.arange(len(panel.rows)) if cluster is None else np.argsort(cluster, kind="stable")
    study = panel.select_subset([variable.name for variable in panel.covariates], order)
    state = select_main_effects(study, runtime, DEFAULT_SETTINGS)
    sets = list_reportable_sets(state)
    design = _SharedDesign(
        panel,
        study.rows,
        build_main_effect_columns(state.basis, len(panel.covariates)),
        state.multiplicity,
        sets,
        build_set_blocks(state, sets),
    )
    batches, finished_count = list(_iter_batches(design)), itertools.count(1)

    def scan_batch(batch: tuple[Kind, Sequence[int]]) -> None:
        # An overflow gives NaN, which sends that response to the exact search.
        with np.errstate(all="ignore"):
            log_p, is_reliable = _scan_responses(design, *batch)
        for index, row, is_valid in zip(batch[1], log_p, is_reliable, strict=True):
            if is_valid:
                names = state.names.to_names(sets[row.argmin()])
                nominations[index] = Nomination(float(row.min()), names)
        runtime.report(next(finished_count) / len(batches))

    runtime.map(scan_batch, batches)
    return nominations


def _iter_batches(design: _SharedDesign) -> Iterator[tuple[Kind, Sequence[int]]]:
    """Yield the indices of responses of one type; never those that the scan does not cover."""
    row_count, indices_by_kind = len(design.rows), dict[Kind, list[int]]()
    for index, response in enumerate(design.panel.responses):
        is_dense = (
            np.count_nonzero(~np.isnan(response.values)) >= _MIN_OBSERVED_FRACTION * row_count
        )
        if response.kind != "nominal" and is_dense:
            indices_by_kind.setdefault(response.kind, []).append(index)
    test_count = max(len(design.sets), design.columns.indices.size)
    size = min(_MAX_BATCH_SIZE, BATCH_CELLS // row_count, _MAX_BATCH_TESTS // test_count)
    size //= 1 + int(design.columns.is_forced.sum()) // 32
    for kind, indices in indices_by_kind.items():
        yield from (
            (kind, batch) for batch in itertools.batched(indices, max(1, size), strict=False)
        )


def _scan_responses(
    design: _SharedDesign, kind: Kind, indices: Sequence[int]
) -> tuple[Floats, Bools]:
    """Return the adjusted log p-values, shape (m, sets), and whether each row is reliable."""
    columns, basis = design.columns, design.columns.basis
    y = np.array([design.panel.responses[index].values[design.rows] for index in indices])
    weights = basis.data.apply_weight(1.0 * ~np.isnan(y)).astype(np.float32)
    log_p, is_reliable = np.zeros((len(y), len(design.sets))), np.ones(len(y), bool)
    has_main_effect = np.zeros((len(y), len(basis.variables)), bool)
    responses = ResponseBatch(columns, np.arange(len(y)), y, weights)
    for batch in iter_component_batches(responses, kind, design.panel.spec.scale):
        if batch.component != "shape":  # which has the design of the spread before it
            projection = build_projection(columns, batch)
        scores, set_log_p = (
            compute_batch_scores(projection, batch, basis.data),
            log_p[batch.indices],
        )
        pair_tests = []
        for block in design.blocks[batch.component]:
            r_squared = compute_r_squared(scores, block, basis.settings.test.min_new_fraction)
            df = (block.ends - block.starts) * scores.predictor_count
            tests = compute_log_p(r_squared, df, projection.residual_df * scores.predictor_count)
            set_indices, firsts = np.unique(block.set_indices, return_index=True)
            minima = np.minimum.reduceat(tests - block.log_weights, firsts, axis=1)
            set_log_p[:, set_indices] = np.minimum(set_log_p[:, set_indices], minima)
            firsts = firsts[set_indices < design.multiplicity.count_reportable(2)]
            pair_tests.append((r_squared[:, firsts], df[firsts], block.set_indices[firsts]))
        if batch.component == "mean" and pair_tests:
            _add_joint_tests(design, set_log_p, pair_tests, projection.residual_df)
        log_p[batch.indices] = set_log_p
        _record_fits(batch, has_main_effect, is_reliable)
    log_p -= _compute_log_set_weights(design, has_main_effect)
    return log_p, is_reliable & ~np.isnan(log_p).any(axis=1)


def _record_fits(batch: ComponentBatch, has_main_effect: Bools, is_reliable: Bools) -> None:
    for fit in batch.fits:
        has_main_effect[batch.indices] |= fit.has_main_effect
        is_reliable[batch.indices] &= fit.is_reliable


def _add_joint_tests(
    design: _SharedDesign,
    log_p: Floats,
    pair_tests: Sequence[tuple[Floats, Ints, Ints]],
    residual_df: Floats,
) -> None:
    """In a small table, lower the leading pair's `log_p` to that of the k leading pairs together.

    Large effects mask each other there, and the exact search tests a pair given the others.
    """
    basis = design.columns.basis
    if basis.data.unit_count > basis.settings.error_rate.max_joint_test_units:
        return
    r_squared, df, set_indices = (np.concatenate(x, axis=-1) for x in zip(*pair_tests, strict=True))
    order = np.argsort(-r_squared, axis=1)[:, : basis.settings.test.max_joint_terms + 1]
    totals = np.take_along_axis(r_squared, order, 1).cumsum(axis=1)
    other_counts = np.arange(order.shape[1])
    factors = 2.0**other_counts * comb(len(df) - 1, other_counts)
    factors /= basis.settings.error_rate.joint_test_weight
    joint = compute_log_p(totals, df[order].cumsum(axis=1), residual_df) + np.log(factors)
    leading = np.arange(len(log_p)), set_indices[order[:, 0]]
    log_p[leading] = np.minimum(log_p[leading], joint.min(axis=1))


def _compute_log_set_weights(design: _SharedDesign, has_main_effect: Bools) -> Floats:
    """Approximate `Multiplicity`'s weights from above, given the main effects; shape (m, sets)."""
    multiplicity, policy = design.multiplicity, design.multiplicity.policy
    has_main_effect[:, list(multiplicity.involving)] = True
    heredity = policy.interpolate_weight(policy.heredity_weights, multiplicity.unit_count)
    total = sum(w for order, w in policy.order_weights.items() if order <= multiplicity.max_order)
    fraction, weights = policy.compute_alpha_fraction(multiplicity.unit_count), []
    for order, sets in itertools.groupby(design.sets, len):
        members = has_main_effect[:, np.array(list(sets))]
        has_all, has_any = members.all(axis=2), members.any(axis=2)
        shares = (
            (1 - heredity * has_any.any(axis=1, keepdims=True)) / members.shape[1]
            + heredity * has_all / np.maximum(has_all.sum(axis=1, keepdims=True), 1)
            + heredity * has_any / np.maximum(has_any.sum(axis=1, keepdims=True), 1)
        )
        weights.append(fraction * policy.order_weights[order] / total * shares)
    return np.log(np.hstack(weights))
