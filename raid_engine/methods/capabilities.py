"""The parts of a study's design that each stage can honour."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from raid_engine.study import Study

type DesignFeature = Literal[
    "cluster", "overdispersion", "frequency", "exposure", "sampling_weights", "event", "entry"
]
"""A spec field in use. `trials` is `frequency`, and `overdispersion` if its rows are clusters."""


class Stage(NamedTuple):
    """A stage honours `capabilities` and no other feature."""

    capabilities: frozenset[DesignFeature]
    reasons: Mapping[DesignFeature, str] = {}
    """Why a feature is unsupported, as a clause."""


class Limitation(NamedTuple):
    field: str
    """The spec field that a stage cannot honour."""
    reason: str


_ALL_FEATURES = frozenset[DesignFeature](
    {"cluster", "overdispersion", "frequency", "exposure", "sampling_weights", "event", "entry"}
)
VERDICT_STAGE = MSU_STAGE = Stage(_ALL_FEATURES)
PARTITION_STAGE = Stage(
    frozenset({"frequency", "overdispersion", "exposure", "event"}),
    {
        "cluster": "the partition model assumes independent rows",
        "sampling_weights": "the partition model has no weighted likelihood",
        "entry": "the partition model has no likelihood for delayed entry",
    },
)
MSU_TEST_STAGE = Stage(
    frozenset({"frequency"}),
    {
        "cluster": "the G-test assumes independent rows",
        "overdispersion": "the G-test assumes that the trials of a row are independent",
        "sampling_weights": "the G statistic of weighted counts is not chi-square",
        "exposure": "the distribution of a rate also depends on its exposure",
        "event": "the distribution of a martingale residual also depends on the follow-up",
    },
)


def find_limitation(stage: Stage, study: Study) -> Limitation | None:
    """Return the first design field of `study` that `stage` cannot honour."""
    for feature in _iter_features(study):
        if feature not in stage.capabilities:
            field = "trials" if feature == "overdispersion" else feature
            return Limitation(field, stage.reasons.get(feature, "it is not supported"))
    return None


def _iter_features(study: Study) -> Iterator[DesignFeature]:
    data = study.observations
    has_row_clusters = study.spec.trials and not study.spec.cluster
    arrays: dict[DesignFeature, object] = {
        "overdispersion" if has_row_clusters else "cluster": data.cluster,
        "sampling_weights": data.sampling_weight,
        "event": data.event,
        "entry": data.entry,
        "exposure": data.offset,
        "frequency": data.frequency_weight,
    }
    return (feature for feature, array in arrays.items() if array is not None)
