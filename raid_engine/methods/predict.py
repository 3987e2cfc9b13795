"""The posterior predictive of a finished run, at covariate values that the user gives."""

from typing import Any

import numpy as np

from raid_engine.compute.runtime import Runtime
from raid_engine.errors import InputError
from raid_engine.methods.partition_sample import build_partition_response, restore_partition_rows
from raid_engine.methods.partition_validation import encode_exposures
from raid_engine.methods.raid_precision import build_precision_notes, list_prediction_errors
from raid_engine.partition import serialization
from raid_engine.partition.model_builder import build_model
from raid_engine.partition.posterior_predictive import compute_posterior_predictive
from raid_engine.predictive.exposure import ExposurePredictor
from raid_engine.predictive.factory import build_predictor
from raid_engine.result import Outcome
from raid_engine.result.partition import PredictedRow, Predictions
from raid_engine.schema import Note
from raid_engine.study import Study
from raid_engine.table.text import quote_values


def run_predict(study: Study, runtime: Runtime) -> Outcome:
    spec, records, source = study.spec, study.spec.rows, study.source
    if source is None or source.draws is None:
        raise InputError("no_draws", "the run to predict from has no posterior draws")
    if source.result.data_hash != study.data_hash:
        raise InputError("other_data", "the run to predict from was fitted to another table")
    diagnostics = source.result.diagnostics
    assert records and diagnostics
    with runtime.stage("predictive"):
        metadata = serialization.read_fit_metadata(source.draws)
        fitted_study = restore_partition_rows(study, metadata)
        y, data = build_partition_response(fitted_study), fitted_study.observations
        variables = [*fitted_study.covariates, *fitted_study.adjust_for]
        draws = serialization.deserialize_draws(
            source.draws, build_model(y, variables, spec.prior, data=data)
        )
        queries = np.column_stack([v.encode([r.get(v.name) for r in records]) for v in variables])
        predictor = build_predictor(fitted_study, metadata.class_weights)
        descriptions: list[dict[str, Any]] = []
        exposures = encode_exposures(spec)
        for mixture in compute_posterior_predictive(
            y, variables, spec.prior, spec.seed, draws, diagnostics.chains, runtime, queries, data
        ):
            if isinstance(predictor, ExposurePredictor):
                batch = exposures[len(descriptions) :][: len(mixture.weights)]
                descriptions += predictor.summarize_at_exposures(mixture, batch, runtime.report)
            else:
                descriptions += predictor.summarize_with_errors(mixture)
            runtime.report(len(descriptions) / len(records))
    rows = [PredictedRow(covariates=r, **d) for r, d in zip(records, descriptions, strict=True)]
    notes = build_precision_notes(list_prediction_errors(rows), diagnostics)
    if unused := sorted(
        {name for record in records for name in record} - {*metadata.covariates, spec.exposure}
    ):
        message = (
            f"{quote_values(unused)}: not in the run's partition, so no prediction depends on them."
        )
        notes.append(Note(code="unused_covariate", message=message, columns=unused))
    summary = f"The predictive distribution of {study.y.name} at each row of covariates given."
    predictions = Predictions(rows=rows, **predictor.get_curve_fields())
    return Outcome(study.build_result(summary, notes, predictions=predictions))
