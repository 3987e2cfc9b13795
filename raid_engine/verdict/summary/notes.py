"""Notes on the limits that a screen reached, and on the response."""

from collections.abc import Iterator

import numpy as np

from raid_engine.formatting import join_names
from raid_engine.result.verdict import Coverage
from raid_engine.schema import Note
from raid_engine.study import Study
from raid_engine.verdict.design.levels import compute_mid_ranks
from raid_engine.verdict.linalg import Projector
from raid_engine.verdict.search.state import SearchState, list_main_effects

_COPY_TOLERANCE = 1e-4


def iter_notes(study: Study, state: SearchState, coverage: Coverage) -> Iterator[Note]:
    y, order, max_classes = study.y, study.spec.max_order, state.settings.family.max_classes
    if (row_count := state.basis.row_count) < len(study.rows):
        yield Note(
            code="verdicts_subsampled",
            message=f"The model is too large to fit to all {len(study.rows):,} rows, so verdicts"
            f" use a pseudo-random {row_count:,}. A very weak or very rare interaction may"
            " have been missed.",
        )
    if order > 2 and coverage.triples_searched < coverage.triples:
        yield Note(
            code="triples_partly_searched",
            message=f"{coverage.triples_searched:,} of {coverage.triples:,} triples were searched,"
            " those of the leading covariates and pairs, along with any that MSU nominated."
            " Fewer `covariates` would allow them all.",
        )
    if order > 3 and coverage.covariates > 3:
        message = "Only pairs and triples are searched. Name a larger set in `sets` to test it."
        yield Note(code="order_limited", message=message)
    if state.is_truncated:
        yield Note(
            code="many_interactions",
            message=f"The search stopped after {len(state.fitted)} sets. Further ones could"
            " not be checked against each other, and are at most `suggestive`.",
        )
    is_numeric = y.kind == "continuous" and study.observations.event is None
    if is_numeric and len(coverage.facets) < 3 and coverage.scales[0] in ("raw", "log"):
        message = f"{y.name!r} has many tied values, so only its {join_names(coverage.facets)}"
        yield Note(code="tied_response", message=f"{message} could be tested.", columns=[y.name])
    if y.kind == "nominal" and len(y.levels) > max_classes:
        message = f"All but the {max_classes - 1} commonest classes of {y.name!r} were pooled."
        yield Note(code="classes_pooled", message=message, columns=[y.name])
    if copies := state.names.to_names(_iter_response_copies(state)):
        yield Note(
            code="response_copied",
            message=f"{y.name!r} is all but fixed by {join_names(copies)}, which leaves the other"
            " covariates nothing to explain. If that is a copy of it, put it in `exclude`.",
            columns=copies,
        )


def _iter_response_copies(state: SearchState) -> Iterator[int]:
    """Yield the covariates whose ranks, or categories, determine the response's ranks."""
    basis, ranks = state.basis, compute_mid_ranks(state.study.y.values)
    for index in list_main_effects(state.null_models, state.scan_design.covariate_count):
        is_observed = basis.find_observed_rows([index]) * 1.0
        projector = Projector(
            np.vstack(
                [
                    is_observed,
                    basis.get_nested_basis((index,), basis.get_initial_column_count((index,))),
                ]
            ),
            is_observed,
        )
        centred = ranks - np.average(ranks, weights=is_observed)
        residual_sum = np.square(projector.compute_residuals(centred)).sum()
        if residual_sum < _COPY_TOLERANCE * (np.square(centred) @ is_observed):
            yield index
