"""A classified set as a row of the result."""

import numpy as np

from raid_engine.result import Interaction
from raid_engine.verdict.search.proxies import check_proxies
from raid_engine.verdict.search.state import SearchState
from raid_engine.verdict.summary.classification import ClassifiedTerm, to_p_value
from raid_engine.verdict.summary.contrasts import estimate_contrast
from raid_engine.verdict.summary.curves import fit_curves
from raid_engine.verdict.summary.moments import find_moment_difference
from raid_engine.verdict.summary.sentences import (
    describe_contrast,
    describe_moment_difference,
    describe_row,
    describe_slopes,
    includes_null,
)


def build_row(
    state: SearchState, row: ClassifiedTerm, *, with_contrast: bool, with_curves: bool
) -> Interaction:
    """`with_contrast` and `with_curves` add the post hoc descriptions; each costs a regression."""
    term, test, entry = row.term, row.test, state.fitted.get(row.term)
    scale_index, log_p = state.select_scale(term, test)
    components = [state.components[log_p.argmin()]]
    if entry and (
        entry.test.model_version == test.model_version or components[0] in entry.components
    ):
        components = entry.components
    if components[0] != "mean":  # which is the only component that every scale has
        scale_index = state.primary_index
    is_described = with_contrast and row.is_finding
    proxy_check = entry.proxy_check if entry else is_described and check_proxies(state, term, test)
    contrast = curves = detail = None
    if (with_contrast or with_curves) and (
        model := state.build_test_models(term)[scale_index]
    ).can_be_fitted:
        association = state.scan_design.association[list(term)].max(axis=0)
        collinear = set(
            np.flatnonzero(association > state.settings.proxy.collinear_association).tolist()
        )
        component = components[0] if row.is_finding else "mean"
        if is_described and component == "shape":
            difference = find_moment_difference(model, term, state.study)
            detail = describe_moment_difference(difference) if difference else None
        if component == "shape" and term in state.multiplicity.named:
            component = "mean"
        if with_contrast and component != "shape":
            described = estimate_contrast(
                model, term, component, collinear, state.study, may_refine=row.is_finding
            )
            contrast = described.contrast if described else None
            if described and component == components[0]:
                detail = describe_contrast(*described)
        if with_curves and component != "shape":
            curves = fit_curves(model, term, component, collinear, state.study)
        # Two ranges of a covariate can miss a difference that its slopes show.
        if curves and component == components[0] and (not contrast or includes_null(contrast)):
            detail = describe_slopes(curves) or detail
    family = state.null_models[scale_index].family
    observed = state.basis.data.select_rows(state.basis.find_observed_rows(term))
    effect_size = float(test.partial_r_squared[scale_index, state.components.index(components[0])])
    significant_scales = [
        model.family.scale
        for model, on_scale in zip(state.null_models, test.log_p, strict=True)
        if state.adjust_log_p(term, float(on_scale.min())) <= state.log_alpha
    ]
    interaction = Interaction(
        variables=state.names.to_names(term),
        verdict=row.verdict,
        affects=[c for c in state.components if c in components and row.is_finding],
        scale=family.scale if row.verdict == "scale_dependent" else None,
        scales=significant_scales if row.verdict == "scale_dependent" else None,
        p_value=to_p_value(row.log_p) if test.is_testable else None,
        p_adjusted=to_p_value(row.adjusted_log_p) if test.is_testable else None,
        effect_size=effect_size if test.is_testable else None,
        contrast=contrast,
        curves=curves,
        rows_tested=min(observed.sample_size, test.sample_size),
        too_sparse=not test.is_testable,
        proxies=state.names.to_names(proxy_check.proxies) if proxy_check and row.is_finding else [],
    )
    scale_phrase = (
        f"{family.scale_phrase}, but not clearly {test.failed_confirmation or 'on every scale'}"
    )
    active_names = state.names.to_names(row.active_covariates)
    sentence = describe_row(interaction, state.study, active_names, scale_phrase, detail)
    return interaction.model_copy(update={"summary": sentence})
