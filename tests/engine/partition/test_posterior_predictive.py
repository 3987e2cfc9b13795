"""Predictive weights against the reference similarity, and the serialisation of draws."""

import io

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.special import softmax

from raid_engine.compute.runtime import Runtime
from raid_engine.partition import serialization
from raid_engine.partition.chain import Moves
from raid_engine.partition.model_builder import build_model
from raid_engine.partition.posterior_predictive import compute_posterior_predictive
from raid_engine.table import Variable
from tests.engine.partition import enumeration
from tests.engine.partition.test_exactness import COVARIATES, MODELS, sample_draws

QUERIES = np.array([[0.3, 5.0, -0.5, 2], [np.nan, 2.0, 0.1, np.nan], [np.nan] * 4])


@pytest.mark.parametrize("model", ["other prior", "uniform", "blocks", "binary", "anova"])
def test_weights_are_ratios_of_cohesion_and_similarity(model, monkeypatch):
    (response, prior), covariates = MODELS[model], COVARIATES["incomplete"]
    draws = sample_draws(response, covariates, prior, Moves(), draws=3, thin=20)
    mixtures = compute_posterior_predictive(
        response, covariates, prior, 0, draws, 1, Runtime(), QUERIES
    )
    weights = np.vstack([mixture.weights for mixture in mixtures])
    # The query is a seventh row, in the units of the first six.
    monkeypatch.setattr(
        enumeration,
        "standardize_values",
        lambda x: (x - np.nanmean(x[:6])) / np.nanstd(x[:6], ddof=1),
    )
    for query, actual in zip(QUERIES, weights, strict=True):
        extended_covariates = [
            Variable(v.name, v.kind, np.append(v.values, x), v.levels)
            for v, x in zip(covariates, query, strict=True)
        ]
        expected = []
        for labels in draws.labels:
            joining = [
                enumeration.compute_log_prior((*c, 6), extended_covariates, prior)
                - enumeration.compute_log_prior(c, extended_covariates, prior)
                for c in enumeration.list_clusters(labels)
            ]
            expected += list(
                softmax([*joining, enumeration.compute_log_prior((6,), extended_covariates, prior)])
                / 3
            )
        assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("model", ["continuous", "anova", "ordinal", "nominal", "count"])
def test_draws_round_trip_through_parquet(model):
    (response, prior), covariates = MODELS[model], COVARIATES["incomplete"]
    draws = sample_draws(response, covariates, prior, Moves(), draws=20)
    partition_model, metadata = (
        build_model(response, covariates, prior),
        serialization.FitMetadata(["a"], [0, 2, 5]),
    )
    file = io.BytesIO()
    pq.write_table(serialization.serialize_draws([draws], partition_model, metadata), file)
    table = pq.read_table(file)
    restored = serialization.deserialize_draws(table, partition_model)
    assert serialization.read_fit_metadata(table) == metadata
    for field in (
        "labels",
        "cluster_counts",
        "parameters",
        *["hyperparameters"] * ("mu0" in table.column_names),
    ):
        np.testing.assert_allclose(getattr(restored, field), getattr(draws, field), atol=1e-12)
