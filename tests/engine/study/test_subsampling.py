import numpy as np
import pandas as pd
import pytest

from raid_engine import Table
from raid_engine.spec import Spec
from raid_engine.study import build_study
from raid_engine.study.subsampling import sample_observations, subsample_study

ROW_COUNT = 20_000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=["a", "b", "y"]).assign(
        rare=rng.permutation(ROW_COUNT) < 40,
        time=rng.exponential(size=ROW_COUNT),
        litter=rng.integers(2000, size=ROW_COUNT),
        site=rng.integers(8, size=ROW_COUNT),
        copies=rng.integers(1, 50, ROW_COUNT),
    )


def build_frame_study(frame, **fields):
    spec = Spec(**{"response": "y", "covariates": ["a", "b"], "cluster": False} | fields)
    return build_study(Table.from_frame(frame), spec)


@pytest.mark.parametrize("response", ["y", "rare"])
def test_clusters_are_kept_whole_whatever_the_row_order(frame, response):
    rows = subsample_study(build_frame_study(frame, response=response, cluster="litter"), 2000).rows
    assert rows.tolist() == np.flatnonzero(frame.litter.isin(frame.litter[rows])).tolist()
    assert 1800 < len(rows) < 2200
    shuffled = frame.sample(frac=1, random_state=0)
    other = subsample_study(build_frame_study(shuffled, response=response, cluster="litter"), 2000)
    assert sorted(shuffled.index[other.rows]) == rows.tolist()


def test_a_few_large_clusters_are_all_kept_and_subsampled(frame):
    subset = subsample_study(build_frame_study(frame, cluster="site"), 2000)
    assert (len(subset.rows), subset.observations.cluster_count) == (2000, 8)


@pytest.mark.parametrize(
    "fields",
    [
        {"response": "rare"},
        {"response": "time", "event": "rare"},
        {"response": "rare", "cluster": "litter"},
    ],
)
def test_rare_events_are_kept_and_weights_restore_their_proportion(frame, fields):
    subset = subsample_study(build_frame_study(frame, **fields), 4000)
    is_event = frame.rare.to_numpy()[subset.rows]
    assert is_event.sum() == 40
    assert subset.observations.compute_mean(is_event) == pytest.approx(0.002, rel=0.05)
    assert subset.observations.sampling_weight.mean() == pytest.approx(1)


def test_without_oversampling_rare_events_keep_their_proportion(frame):
    study = build_frame_study(frame, response="time", event="rare")
    data = sample_observations(study, 2000, oversample=False).observations
    assert (data.event.sum(), data.sampling_weight) == (4, None)


def test_rows_are_sampled_in_proportion_to_their_frequencies(frame):
    subset = subsample_study(build_frame_study(frame, frequency="copies"), 4000)
    assert subset.observations.sample_size == 4000
    actual = subset.observations.compute_mean(frame.copies.to_numpy()[subset.rows])
    assert actual == pytest.approx(np.average(frame.copies, weights=frame.copies), rel=0.03)
