"""Cluster-robust inference: CR2 on a regression with an exchangeable working correlation."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from raid_engine.compute.array_types import Floats
from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import ComponentFit
from raid_engine.verdict.inference.covariance import Interval, ScanWeights
from raid_engine.verdict.inference.cr2 import ClusterSandwich, estimate_cr2
from raid_engine.verdict.inference.exchangeable import (
    Clusters,
    ExchangeableProjector,
    ExchangeableWhitening,
    estimate_correlation,
    index_clusters,
)
from raid_engine.verdict.inference.hat_blocks import HatBlocks, build_hat_blocks, pad_records
from raid_engine.verdict.inference.hc2 import HC2, run_null_residual_test
from raid_engine.verdict.inference.regression import (
    EfficientScore,
    Regression,
    compute_contrast_score,
)
from raid_engine.verdict.inference.score_test import compute_log_beta_tail
from raid_engine.verdict.linalg import project_onto
from raid_engine.verdict.settings import Component


@dataclass(frozen=True, eq=False)
class ClusteredRegression(Regression):
    clusters: Clusters

    @cached_property
    def _design_batches(self) -> list[HatBlocks]:
        return build_hat_blocks(self.projector.orthonormal_basis, self.clusters)

    def estimate_sandwich(self, score: EfficientScore, residuals: Floats) -> ClusterSandwich | None:
        """Return CR2 in the model that has the score's columns, whose `residuals` these are."""
        if score.nuisance is None:
            return estimate_cr2(score, residuals, self._design_batches)
        records = pad_records(np.vstack([score.nuisance, score.directions]))
        batches = [blocks.add_columns(records) for blocks in self._design_batches]
        return estimate_cr2(score, residuals, batches)

    def estimate_coefficients(self) -> Floats:
        """Take one step of generalised estimating equations from the independence fit."""
        if not isinstance(self.projector, ExchangeableProjector):
            return super().estimate_coefficients()
        return self.projector.solve_scores(
            self.projector.whiten_values(self.fit.working_response)[0]
        )


class ClusterRobust(HC2):
    """The working correlation gives power within clusters; the sandwich does not rely on it."""

    def build_regression(self, design: Floats, fit: ComponentFit, data: Observations) -> Regression:
        independent, clusters = super().build_regression(design, fit, data), index_clusters(data)
        projector = independent.projector
        # Demeaning would bias a weighted estimate, and a coupled likelihood has no row residuals.
        can_demean = data.sampling_weight is None and fit.coupled_likelihood is None
        if can_demean and (correlation := estimate_correlation(independent, clusters)):
            correlation = min(correlation, self.settings.max_working_correlation)
            whitening = ExchangeableWhitening(clusters, correlation, projector.root_weights)
            whitened = whitening.whiten_values(design)
            projector = ExchangeableProjector(whitened, np.ones(design.shape[1]), whitening)
        return ClusteredRegression(fit, projector, data, clusters)

    def compute_log_p(self, score: EfficientScore, model_log_p: float) -> float | None:
        """Return the largest p-value of the model-based test, CR2 and, if scores have ties, HC2."""
        regression, count = score.regression, score.score.size
        assert isinstance(regression, ClusteredRegression)
        has_many_clusters = len(regression.clusters.sizes) >= self.settings.large_cluster_count
        if has_many_clusters and model_log_p > math.log(self.settings.cluster_skip_p):
            return model_log_p
        sandwich = regression.estimate_sandwich(score, score.alternative_residuals)
        if sandwich is None or sandwich.df - count + 1 < self.settings.min_cluster_df:
            return None
        statistic = score.compute_statistic(sandwich.covariance)
        log_p = compute_log_beta_tail(
            statistic / (statistic + sandwich.df), count, sandwich.df - count + 1
        )
        if not regression.fit.is_continuous:
            log_p = max(log_p, run_null_residual_test(score))
        return max(model_log_p, log_p)

    def estimate_selection_variances(
        self,
        regression: Regression,
        component: Component,
        residuals: Floats,
        directions: Floats,
        dispersion: float,
    ) -> Floats | float:
        """Use the cluster sandwich, with the alternative's residuals, where it is larger."""
        assert isinstance(regression, ClusteredRegression)
        variances = super().estimate_selection_variances(
            regression, component, residuals, directions, dispersion
        )
        sum_by_cluster = regression.clusters.sum_by_cluster
        errors = residuals - project_onto(residuals, directions)
        leverage = sum_by_cluster(np.square(directions))
        squares = np.mean([np.square(sum_by_cluster(directions * e)) for e in errors], axis=0)
        return np.maximum(variances, (squares / np.maximum(1 - leverage, 0.05)).sum(axis=1))

    def compute_scan_weights(self, regression: Regression) -> ScanWeights:
        projector, sample_size = regression.projector, regression.data.sample_size
        if not isinstance(projector, ExchangeableProjector):
            return super().compute_scan_weights(regression)
        whitening, weights = projector.whitening, np.square(projector.whitening.root_weights)
        mean_weight = weights.sum() / sample_size
        dispersion = regression.estimate_dispersion(regression.residuals, sample_size)
        scale = np.sqrt((1 - whitening.correlation) / (dispersion * mean_weight))
        scores = projector.convert_to_scores(regression.residuals) * scale
        return ScanWeights(
            scores.astype("f4"),
            (weights / mean_weight).astype("f4"),
            whitening.correct_product_variances,
        )

    def estimate_interval(self, regression: Regression, combination: Floats) -> Interval:
        """Return NaN where single clusters determine the estimate, and so leave it no variance."""
        assert isinstance(regression, ClusteredRegression)
        score, standard_error = compute_contrast_score(regression, combination)
        if (sandwich := regression.estimate_sandwich(score, score.residuals)) is None:
            return Interval(math.nan, math.nan)
        critical_value = float(stdtrit(max(sandwich.df, 1.0), 0.975))
        return Interval(standard_error * math.sqrt(sandwich.covariance[0, 0]), critical_value)
