"""The inference of `frequency`, `trials` and `event`."""

import itertools

import numpy as np
import pandas as pd
import pytest

from benchmarks.design_scenarios import CENSORED, simulate_overdispersed_trials, simulate_survival
from tests.engine.study.design.studies import get_error, prepare_frame

CELLS = pd.DataFrame(itertools.product("pqr", "uv", ["no", "yes"]), columns=["a", "b", "y"])
CELLS["Freq"] = [12, 3, 7, 0, 22, 9, 14, 5, 8, 31, 2, 6]
SURVIVAL = simulate_survival(np.random.default_rng(0), row_count=80)


@pytest.mark.parametrize("name", ["Freq", "count", "n"])
def test_the_counts_of_a_cross_classification_are_frequencies(name):
    frame = CELLS.rename(columns={"Freq": name})
    assert prepare_frame(frame).design.observations == 119
    assert prepare_frame(frame[frame[name] > 0]).design.frequency == name
    assert name in prepare_frame(frame, frequency=False).spec.covariates


def test_counts_as_the_response_form_a_contingency_table():
    study = prepare_frame(CELLS, response="Freq")
    assert study.observations.is_contingency_table and study.observations.frequency_weight is None
    assert (study.y.kind, len(study.rows)) == ("count", 12)
    replicated = pd.concat([CELLS, CELLS.assign(Freq=CELLS.Freq + 1)])
    assert not prepare_frame(replicated, response="Freq").design.contingency_table


def test_a_frequency_column_beside_repeated_cells_is_ambiguous():
    error = get_error(pd.concat([CELLS, CELLS.head(5)]))
    assert error.code == "ambiguous_design" and "`frequency`" in error.detail


def test_a_count_beside_many_factors_is_a_covariate():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (60, 30))).add_prefix("x")
    frame = frame.assign(count=rng.poisson(9, 60), y=rng.integers(0, 2, 60))
    assert "count" in prepare_frame(frame).spec.covariates


def test_trials_are_a_column_that_the_response_never_exceeds():
    frame = simulate_overdispersed_trials(np.random.default_rng(0))
    assert prepare_frame(frame).design.trials == "n"
    assert prepare_frame(frame.assign(n=60)).design.trials == "n"
    for n in frame.n - 15, [60, 120] * 60:
        assert "n" in prepare_frame(frame.assign(n=n)).spec.covariates
    error = get_error(frame.assign(tested=frame.n + 1))
    assert error.code == "ambiguous_design" and "`trials`" in error.detail


@pytest.mark.parametrize("name", CENSORED)
def test_a_status_column_censors_a_time(name):
    frame = CENSORED[name].draw(np.random.default_rng(0))
    study = prepare_frame(frame, response="time")
    assert study.observations.event.tolist() == (frame.status == 1).tolist()
    assert study.spec.covariates == [f"X{index}" for index in range(1, 7)]


@pytest.mark.parametrize(
    ("time", "status", "labels"),
    [
        ("futime", "death", [0, 1]),
        ("OS_MONTHS", "OS_STATUS", ["alive", "dead"]),
        ("OS.time", "OS", [0, 1]),
        ("days", "event", [False, True]),
    ],
)
def test_usual_names_and_labels_are_recognized(time, status, labels):
    frame = SURVIVAL.assign(status=np.array(labels)[SURVIVAL.status], smoking_status=[0, 1] * 40)
    frame = frame.rename(columns={"time": time, "status": status})
    design = prepare_frame(frame, response=time, exclude=[status]).design
    assert (design.event, design.events) == (status, SURVIVAL.status.sum())


def test_the_status_of_the_same_endpoint_is_chosen():
    frame = SURVIVAL.rename(columns={"time": "pfs_time", "status": "pfs_event"})
    assert (
        prepare_frame(frame.assign(os_event=[0, 1] * 40), response="pfs_time").design.event
        == "pfs_event"
    )


@pytest.mark.parametrize(
    ("frame", "field", "remedy"),
    [
        (SURVIVAL.assign(status=SURVIVAL.status + 1), "event_value", {"event_value": 2}),
        (SURVIVAL.rename(columns={"status": "censor"}), "event_value", {"event_value": 1}),
        (SURVIVAL.assign(death=[0, 1] * 40), "event", {"event": "status"}),
        (SURVIVAL.assign(tstart=SURVIVAL.time / 3), "entry", {"entry": "tstart"}),
    ],
)
def test_an_ambiguous_status_names_the_field_that_resolves_it(frame, field, remedy):
    error = get_error(frame, response="time")
    assert error.code == "ambiguous_design" and f"`{field}`" in error.detail
    assert prepare_frame(frame, response="time", **remedy).design.events == SURVIVAL.status.sum()
    assert prepare_frame(frame, response="time", event=False).observations.event is None


@pytest.mark.parametrize("censoring", ["uniform", "staggered", "fixed"])
def test_a_response_with_a_generic_name_is_judged_by_its_distribution(censoring):
    rng = np.random.default_rng(0)
    frame = simulate_survival(rng, censoring).rename(columns={"time": "y"})
    assert prepare_frame(frame).design.event == "status"
    for y in rng.lognormal(frame.status), rng.normal(10 + frame.status):
        assert "status" in prepare_frame(frame.assign(y=y)).spec.covariates
