"""Verdicts on public tables. The bounds surround the classical tests' p-values."""

import pytest

from raid_engine import read_table
from tests.support.screening import get_verdicts, list_interactions, run_screen
from tests.support.shared_data import get_shared_file


def screen_public_table(name, response, **spec):
    return run_screen(
        read_table(get_shared_file(f"real/{name}.csv").read_bytes()), response=response, **spec
    )


@pytest.mark.parametrize(
    ("name", "response", "expected"),
    [
        ("advertising", "Sales", [["TV", "Radio"]]),
        ("insurance", "charges", [["bmi", "smoker"]]),
        ("titanic", "survived", [["sex", "passengerClass"]]),
        ("gametes_2way", "Class", [["M0P0", "M0P1"]]),
        ("gametes_3way", "Class", [["M0P0", "M0P1", "M0P2"]]),
        ("monk1", "y", [["a", "b"]]),
        ("airquality", "Ozone", []),
    ],
)
def test_public_data(name, response, expected):
    assert list_interactions(screen_public_table(name, response)) == expected


def test_weak_and_absent_interactions_in_public_data():
    assert screen_public_table("toothgrowth", "len").interactions[0].verdict not in (
        "main_effects",
        "none",
    )
    wine = screen_public_table("wine", "rating", types={"rating": "ordinal"})
    assert get_verdicts(wine)[frozenset({"temp", "contact"})] == "main_effects"


def test_insurance_adds_up_in_dollars_apart_from_one_pair():
    rows = screen_public_table("insurance", "charges").interactions
    others = [row for row in rows if row.verdict == "scale_dependent"]
    assert others[0].variables == ["age", "smoker"]
    assert all(row.scale == "log" and "mean" in row.affects for row in others)


def test_wind_and_temperature_lead_for_ozone():
    assert screen_public_table("airquality", "Ozone").interactions[0].variables == ["Wind", "Temp"]


def test_bikeshare_leads_with_the_working_days_hours():
    rows = screen_public_table(
        "bikeshare", "bikers", exclude=["day", "mnth", "atemp"], max_order=2
    ).interactions
    row = rows[0]
    for contrast in (r.contrast for r in rows if r.verdict == "interaction"):
        null_value = 0 if contrast.measure == "mean_difference" else 1
        assert not contrast.interval[0] <= null_value <= contrast.interval[1]
    assert (row.variables, row.verdict) == (["hr", "workingday"], "interaction")
    assert {"mean", "spread"} <= set(row.affects)


@pytest.mark.parametrize(
    ("name", "response", "expected"),
    [
        ("titanic_counts", "Survived", [["Class", "Sex"]]),
        ("hair_eye_color", "Freq", [["Hair", "Eye"]]),
        ("filtration", "rate", [["A", "C"], ["A", "D"]]),
        ("gbsg", "rfstime", []),
    ],
)
def test_public_data_with_a_design(name, response, expected):
    assert sorted(list_interactions(screen_public_table(name, response))) == expected


@pytest.mark.parametrize(
    ("name", "response", "pair", "low", "high"),
    [
        ("chickweight", "weight", ["Time", "Diet"], 0.002, 0.04),
        ("orthodont", "distance", ["age", "Sex"], 0.02, 0.08),
        ("mgus2", "futime", ["age", "hgb"], 3e-6, 3e-4),
        ("warpbreaks", "breaks", ["wool", "tension"], 0.02, 0.05),
        ("whiteside", "Gas", ["Insul", "Temp"], 0.0007, 0.05),
    ],
)
def test_the_leading_pair_of_public_data(name, response, pair, low, high):
    row = screen_public_table(name, response).interactions[0]
    assert row.variables == pair
    assert low < row.p_value < high


@pytest.mark.parametrize(
    ("name", "response", "expected"),
    [
        ("titanic_counts", "Survived", {"Class", "Sex", "Age"}),
        ("filtration", "rate", {"A", "C", "D"}),
    ],
)
def test_main_effects_of_public_data(name, response, expected):
    assert {main.variable for main in screen_public_table(name, response).main_effects} == expected
