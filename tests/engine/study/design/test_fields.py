"""Design fields that a spec gives: the observations, notes and errors that they produce."""

import numpy as np
import pandas as pd
import pytest

from raid_engine import Table, analyze
from raid_engine.methods.dispatch import prepare_study
from raid_engine.spec import parse_spec
from tests.engine.study.design.studies import get_error, get_note, is_same_partition, prepare_frame

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RNG.normal(size=24),
        "b": RNG.normal(size=24),
        "k": [4, 6, 9] * 8,
        "s": [0, 1] * 12,
        "y": [0, 2, 9, 4, 1, 3] * 4,
    }
)


def replace_cell(name, value, row=1):
    frame = FRAME.astype(float)
    frame.loc[row, name] = value
    return frame


def test_independent_rows_have_no_design_note():
    study = prepare_frame(FRAME)
    assert study.design.model_dump(exclude_defaults=True) == {"rows": 24, "observations": 24}
    assert [study.spec.cluster, study.spec.frequency, study.spec.trials, study.spec.event] == [
        False
    ] * 4
    assert not study.notes


def test_frequencies_count_observations():
    study = prepare_frame(replace_cell("k", 0).head(6), frequency="k")
    assert study.rows.tolist() == [0, 2, 3, 4, 5]
    assert study.observations.frequency_weight.tolist() == [4, 9, 4, 6, 9]
    assert (study.design.rows, study.design.observations) == (5, 32)
    assert study.spec.covariates == ["a", "b", "s"]
    assert get_note(study, "empty_rows") == "1 of 6 rows have 0 in 'k' and were left out."
    assert get_error(FRAME.assign(k=1).head(9), frequency="k").code == "too_few_rows"


def test_trials_become_a_binary_response_with_frequencies():
    study = prepare_frame(FRAME, trials="k")
    observations = study.observations
    assert (study.y.kind, study.y.levels) == ("binary", ("failure", "success"))
    assert study.rows[:4].tolist() == [0, 1, 1, 2]
    assert study.y.values[:4].tolist() == observations.y[:4].tolist() == [0, 1, 0, 1]
    assert observations.frequency_weight[:4].tolist() == [4, 2, 4, 9]
    assert observations.cluster.tolist() == study.rows.tolist()
    assert study.covariates[0].values.tolist() == FRAME.a[study.rows].tolist()
    assert (study.design.rows, study.design.observations) == (24, FRAME.k.sum())


def test_trials_in_a_small_cross_classification_are_not_clustered():
    frame = FRAME.drop(columns="s").assign(a=np.arange(24) % 4, b=np.arange(24) // 4)
    assert prepare_frame(frame, trials="k").observations.cluster is None


def test_exposure_is_the_offset_of_a_count():
    study = prepare_frame(replace_cell("k", 0, row=0), exposure="k")
    assert study.y.kind == "count" and not study.observations.is_contingency_table
    assert study.observations.offset == pytest.approx(np.log(FRAME.k[1:]))
    cells = FRAME.drop(columns="s").assign(a=np.arange(24) % 4, b=np.arange(24) // 4)
    assert prepare_frame(cells, exposure="k").observations.is_contingency_table


def test_sampling_weights_have_mean_one_per_observation():
    observations = prepare_frame(
        FRAME.assign(w=np.exp(FRAME.a)), sampling_weights="w", frequency="k"
    ).observations
    assert observations.weight.sum() == pytest.approx(FRAME.k.sum())
    assert np.ptp(np.log(observations.sampling_weight) - FRAME.a) < 1e-12


def test_event_and_entry_reach_the_observations():
    frame = replace_cell("k", np.nan).assign(start=FRAME.y / 2)
    study = prepare_frame(frame, event="k", event_value=[4, "9"], entry="start")
    kept = frame[frame.k.notna() & (frame.y > 0)]
    assert study.rows.tolist() == kept.index.tolist()
    assert study.observations.event.tolist() == (kept.k != 6).tolist()
    assert study.observations.entry.tolist() == kept.start.tolist()
    assert (study.design.events, study.design.event_value) == ((kept.k != 6).sum(), ["4", "9"])
    assert get_note(study, "missing_design_value").startswith("1 of 24 rows have no 'k'")


def test_a_row_without_a_label_is_its_own_cluster():
    labels = [None, None, *"aabbccddeeffgghhiijjkk"]
    study = prepare_frame(FRAME.assign(g=labels), cluster="g")
    assert is_same_partition(study.observations.cluster, [0, 1, *labels[2:]])
    assert get_note(study, "missing_cluster").startswith("2 of 24 rows")


def test_several_cluster_columns_are_combined_and_remain_covariates():
    study = prepare_frame(FRAME, cluster=["k", "s"])
    assert is_same_partition(study.observations.cluster, np.arange(24) % 6)
    assert study.spec.covariates == ["a", "b", "k", "s"]


def test_a_set_aside_design_column_changes_the_data_hash():
    hashes = [
        prepare_frame(FRAME.assign(patient_id=ids), cluster=cluster).data_hash
        for cluster in (False, "patient_id")
        for ids in (np.arange(24) // 2, np.arange(24) % 12)
    ]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3


@pytest.mark.parametrize(
    ("field", "column", "value", "cause"),
    [
        ("frequency", "k", -1, "-1 is not a whole number"),
        ("frequency", "k", 2.5, "2.5 is not a whole number"),
        ("trials", "k", 1, "1 is less than the response"),
        ("trials", "y", 0.5, "0.5 is not a whole number"),
        ("exposure", "k", 0, "0 is invalid for a positive count"),
        ("sampling_weights", "k", -2, "-2 is negative"),
    ],
)
def test_an_invalid_value_is_located(field, column, value, cause):
    error = get_error(replace_cell(column, value), **{field: "k"})
    assert error.code == "invalid_design_value"
    assert f"data row 2, column {column!r}: {cause}" in error.detail


@pytest.mark.parametrize(
    ("columns", "spec", "code"),
    [
        ({}, {"cluster": "K"}, "unknown_column"),
        ({}, {"cluster": True}, "invalid_spec"),
        ({}, {"cluster": "y"}, "contradictory_spec"),
        ({"g": "one"}, {"cluster": "g"}, "too_few_clusters"),
        ({}, {"trials": "k", "exposure": "a"}, "contradictory_spec"),
        ({}, {"trials": "k", "frequency": "k"}, "contradictory_spec"),
        ({}, {"frequency": "k", "covariates": ["a", "k"]}, "contradictory_spec"),
        ({}, {"frequency": "k", "sets": [["a", "k"]]}, "contradictory_spec"),
        ({"k": 0}, {"frequency": "k"}, "too_few_rows"),
        ({"y": 0}, {"trials": "k"}, "constant_response"),
        ({"y": FRAME.y + 0.5}, {"exposure": "k"}, "not_a_count"),
        ({}, {"entry": "k"}, "contradictory_spec"),
        ({}, {"event": "k"}, "ambiguous_design"),
        ({}, {"event": "k", "event_value": 5}, "unknown_level"),
        ({"s": 0}, {"event": "s"}, "no_events"),
        ({"y": FRAME.y - 1}, {"event": "s"}, "invalid_design_value"),
        ({}, {"event": "s", "entry": "k"}, "invalid_design_value"),
        ({}, {"event": "s", "types": {"y": "ordinal"}}, "contradictory_spec"),
    ],
)
def test_an_invalid_design_is_refused(columns, spec, code):
    assert get_error(FRAME.assign(**columns), **spec).code == code


def test_the_result_states_the_design():
    result = analyze(FRAME, {"response": "y", "method": "msu", "trials": "k"})
    sentence = get_note(result, "design")
    assert sentence.startswith("Design: 'y' counts successes out of 'k', 152 trials in all")
    assert result.summary.endswith(sentence)
    assert (result.rows_used, result.design.trials) == (24, "k")


def test_predict_infers_nothing_for_a_run_without_design_fields():
    table = Table.from_frame(FRAME.assign(patient_id=np.arange(24) // 2))
    filled = prepare_study(table, {"response": "y", "cluster": False}).spec
    source = parse_spec(filled.model_dump(exclude={"cluster", "frequency", "trials", "event"}))
    assert prepare_study(table, source).design.clusters == 12
    study = prepare_study(table, {"method": "predict", "rows": [{"a": 0}]}, source)
    assert (study.design.clusters, study.data_hash) == (None, table.data_hash)
    assert prepare_study(table, study.spec, source).spec == study.spec
