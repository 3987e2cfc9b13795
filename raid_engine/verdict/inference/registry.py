"""Which covariance estimator suits a study's design."""

from raid_engine.study.observations import Observations
from raid_engine.verdict.inference.cell_counts import CellCounts
from raid_engine.verdict.inference.cluster_robust import ClusterRobust
from raid_engine.verdict.inference.covariance import CovarianceEstimator
from raid_engine.verdict.inference.hc2 import HC2
from raid_engine.verdict.settings import TermTestSettings


def select_covariance(data: Observations, settings: TermTestSettings) -> CovarianceEstimator:
    if data.cluster is not None:
        return ClusterRobust(settings)
    return CellCounts(settings) if data.is_contingency_table else HC2(settings)
