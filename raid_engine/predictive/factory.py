"""The predictor for a response and its design."""

import numpy as np

from raid_engine.predictive.distributions import Predictor
from raid_engine.predictive.exposure import ExposurePredictor
from raid_engine.predictive.survival import SurvivalPredictor
from raid_engine.study import Study


def build_predictor(study: Study, class_weights: list[float] | None) -> Predictor:
    """`study` is what the partition was fitted to; `class_weights` undo its oversampling."""
    data, max_sd = study.observations, study.spec.prior.A
    assert max_sd is not None
    if data.event is not None:
        return SurvivalPredictor(study.y, max_sd)
    if data.offset is not None:
        return ExposurePredictor(study.y, max_sd, float(np.exp(data.offset).mean()))
    return Predictor(study.y, max_sd, class_weights)
