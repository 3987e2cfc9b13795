"""The RAID procedure as published: partition, rules, predictive test."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raid_engine.compute.runtime import Runtime
from raid_engine.methods.partition_sample import build_partition_response, describe_partition_rows
from raid_engine.methods.raid_flags import describe_flags, is_borderline, is_flagged, rank_by_flag
from raid_engine.methods.raid_precision import (
    TARGET_MCSE,
    build_precision_notes,
    list_interaction_errors,
)
from raid_engine.partition import serialization
from raid_engine.partition.diagnostic_notes import build_diagnostic_notes
from raid_engine.partition.draws import concatenate_draws
from raid_engine.partition.model_builder import build_model
from raid_engine.partition.point_estimate import estimate_partition
from raid_engine.partition.posterior_predictive import compute_posterior_predictive
from raid_engine.partition.sampling import Round, run_rounds
from raid_engine.predictive.compare import CovariateIndices, compare_cells
from raid_engine.predictive.factory import build_predictor
from raid_engine.result import Interaction, Outcome
from raid_engine.result.partition import Diagnostics, Predictive, Rule, StopReason, Subgroup
from raid_engine.result.response import Bins
from raid_engine.rules.items import encode_items
from raid_engine.rules.nominate import nominate_sets
from raid_engine.rules.selection import select_sets, should_count_triples
from raid_engine.rules.subgroups import describe_subgroups
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study import Study
from raid_engine.study.binning import BinnedVariable, bin_by_spec
from raid_engine.study.defaults import compute_min_sweeps
from raid_engine.study.response_summary import MAX_CELLS, summarize_cells
from raid_engine.study.subsampling import expand_frequencies


class RaidFindings(NamedTuple):
    interactions: list[Interaction]
    subgroups: list[Subgroup] | None
    diagnostics: Diagnostics
    bins: list[Bins]
    notes: list[Note]
    draws: pa.Table


def run_raid(study: Study, runtime: Runtime) -> Outcome:
    findings = fit_raid(expand_frequencies(study), runtime, study.spec.sets)
    errors = list_interaction_errors(findings.interactions)
    precision_notes = build_precision_notes(errors, findings.diagnostics)
    summary = describe_flags(findings.interactions, study.y.name, not precision_notes)
    parts = findings._replace(notes=[*precision_notes, *findings.notes])._asdict()
    draws = parts.pop("draws")
    return Outcome(study.build_result(summary, **parts), draws)


def fit_raid(study: Study, runtime: Runtime, sets: Sequence[Sequence[str]]) -> RaidFindings:
    """Sample partitions, then test the sets that the rules nominate and each of `sets`.

    Each row of `study` is one observation.
    """
    spec, y, data = study.spec, build_partition_response(study), study.observations
    metadata = describe_partition_rows(study)
    # Columns to adjust for shape the partition, but take no part in rules.
    fitted = [*study.covariates, *study.adjust_for]
    with runtime.stage("prepare"):
        model = build_model(y, fitted, spec.prior, data=data)
        binned = [bin_by_spec(v, study) for v in study.covariates]
        items = encode_items(binned)
    variables = [covariate.variable for covariate in binned]
    predictor = build_predictor(study, metadata.class_weights)
    count_triples, chain_count = should_count_triples(spec, len(variables)), spec.sampler.chains
    for fit in run_rounds(model, spec.sampler, spec.seed, runtime):
        if not _may_stop(fit, spec):
            continue
        draws = concatenate_draws(fit.chains)
        with runtime.stage("rules"):
            rules, disagreement = nominate_sets(
                items, draws.labels, chain_count, spec.rules, count_triples, runtime
            )
            selection = select_sets(rules, [v.name for v in variables], sets, spec)
        if selection.max_mcse > TARGET_MCSE and not fit.is_last:
            continue
        with runtime.stage("predictive"):
            predict = partial(
                compute_posterior_predictive,
                *(y, fitted, spec.prior, spec.seed, draws, chain_count, runtime),
                data=data,
            )
            tests = compare_cells(
                selection.tested, fitted, variables, predict, predictor, spec, runtime
            )
            rows = [
                _build_row(study, binned, s, rule, tests.get(s))
                for s, rule in selection.listed.items()
            ]
        max_mcse = max((error.mcse for error in list_interaction_errors(rows)), default=0.0)
        if max_mcse <= TARGET_MCSE:
            break
    diagnostics = _build_diagnostics(study, fit, max_mcse, disagreement)
    subgroups = None
    if spec.rules.per_subgroup:
        with runtime.stage("subgroups"):
            subgroups = describe_subgroups(
                estimate_partition(draws, runtime),
                items,
                y,
                data,
                spec.rules,
                runtime,
            )
    notes = [
        *build_diagnostic_notes(draws, spec.rules.min_cluster_size),
        *selection.notes,
    ]
    if len(tests) < len(selection.tested):
        message = f"Sets with over {MAX_CELLS} combinations of levels got no predictive test."
        notes.append(Note(code="too_many_cells", message=message))
    if data.cluster is not None:
        message = "Rules, predictive cells and subgroups take the trials of a row as independent."
        notes.append(Note(code="independent_trials", message=message))
    bins = [covariate.bins for covariate in binned if covariate.bins]
    table = serialization.serialize_draws(fit.chains, model, metadata)
    return RaidFindings(rank_by_flag(rows), subgroups, diagnostics, bins, notes, table)


def _may_stop(fit: Round, spec: Spec) -> bool:
    """Return whether small Monte Carlo errors would end the sampling at this round."""
    min_sweeps = compute_min_sweeps(spec) * (1 if fit.has_converged else 2)
    return fit.is_last or (fit.length.sweeps >= min_sweeps and not fit.is_provisional)


def _build_diagnostics(
    study: Study, fit: Round, max_mcse: float, rule_disagreement: float
) -> Diagnostics:
    stopped: StopReason = "converged" if fit.has_converged else "precise"
    if fit.is_last and fit.length.thin == study.spec.sampler.thin:
        stopped = "fixed_length"
    elif max_mcse > TARGET_MCSE:
        stopped = "budget"
    return Diagnostics(
        converged=fit.has_converged,
        stopped=stopped,
        max_mcse=max_mcse,
        mean_clusters=np.mean([chain.cluster_counts for chain in fit.chains]),
        chains=len(fit.chains),
        sweeps=fit.length.sweeps,
        burn_in=max(fit.length.burn_in, 0),
        thin=fit.length.thin,
        log_posterior=fit.log_posterior,
        clusters=fit.clusters,
        rule_disagreement=rule_disagreement,
        covariates=[variable.name for variable in (*study.covariates, *study.adjust_for)],
        rows=len(study.rows),
    )


def _build_row(
    study: Study,
    binned: Sequence[BinnedVariable],
    indices: CovariateIndices,
    rule: Rule | None,
    test: Predictive | None,
) -> Interaction:
    variables = [binned[index].variable for index in indices]
    return Interaction(
        variables=[variable.name for variable in variables],
        rows=int(np.all([variable.codes >= 0 for variable in variables], axis=0).sum()),
        flagged=is_flagged(rule, test, study.spec),
        borderline=is_borderline(rule, test, study.spec),
        rule=rule,
        predictive=test,
        observed=test and summarize_cells(study.y, study.observations, variables),
    )
