"""Missing codes and tokens: what becomes missing, what stays a value, and what is ambiguous."""

import numpy as np
import pandas as pd
import pytest

from raid_engine import Table, analyze
from tests.engine.table.simulated import (
    assert_input_error,
    build_column_csv,
    get_cells,
    get_note_codes,
    read_content,
)

RNG = np.random.default_rng(0)
COLUMNS = {
    "age": RNG.integers(18, 81, 200),
    "bmi": RNG.normal(26, 4, 200).round(1),
    "crp": RNG.lognormal(0.5, 0.6, 200).round(2),
    "rating": RNG.integers(1, 6, 200),
    "smoker": RNG.integers(0, 2, 200),
    "visits": RNG.poisson(2, 200),
}


def append_cells(values, cells, **options):
    return read_content(build_column_csv([*values, *cells]), **options)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("code", [-9, -77, -99, -999.9, 888, 997, 9999, ".a", ".Z"])
@pytest.mark.parametrize("count", [1, 20])
def test_distant_code_is_missing_with_a_note(name, code, count):
    table = append_cells(COLUMNS[name], [code] * count)
    assert table.data_hash == append_cells(COLUMNS[name], [""] * count).data_hash
    assert any(str(code) in note.message and note.columns == ["v"] for note in table.notes)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("age", [99] * 20),
        ("age", [-1] * 20),
        ("bmi", [99] * 3),
        ("rating", [97, 98, 99, 99]),
        ("rating", [77, 88, 99]),
        ("rating", [-1, -2, -8, -9] * 3),
        ("smoker", [9] * 10),
        ("visits", [-9, -8, 999]),
    ],
)
def test_near_and_multiple_codes_are_missing(name, codes):
    assert append_cells(COLUMNS[name], codes).columns[0].missing == len(codes)


@pytest.mark.parametrize(
    "values",
    [
        [*range(60, 97), 99],
        [*range(40, 99), *[99] * 30],
        [*range(-7, 25), -9],
        [*range(-9, 10)] * 3,
        [-1, 0, 1] * 20,
        [-2, -1, 1, 2] * 20,
        [-1, 0, 2, 4, 6, 8] * 10,
        [-9, 0, 9] * 20,
        [1, 2, 3, 7] * 20,
        [0, 1, 3, 9] * 20,
        [0, 2, 3, 4, 9] * 20,
        [33, 66, 99] * 20,
        [111, 333, 999] * 20,
        [*np.geomspace(10, 850, 60).round(), 999],
        [*np.geomspace(10, 2000, 60).round(), 888, 999],
    ],
    ids=lambda values: f"{min(values):g} to {max(values):g}",
)
def test_conventional_number_that_fits_its_column_is_a_value(values):
    assert get_cells(append_cells(values, []), "v") == values


def test_simulated_measurements_never_lose_a_value():
    rng = np.random.default_rng(1)
    columns = {}
    for index in range(300):
        columns[f"normal {index}"] = rng.normal(rng.uniform(-5, 80), rng.uniform(2, 15), 80).round()
        columns[f"skewed {index}"] = rng.lognormal(rng.uniform(1, 6), 0.7, 80).round()
    table = Table.from_frame(pd.DataFrame(columns))
    assert [c.name for c in table.columns if c.missing or c.set_aside] == []


def test_ambiguous_code_is_rejected_until_an_option_resolves_it():
    content = build_column_csv([*COLUMNS["rating"], *[9] * 20])
    detail = assert_input_error(content, "ambiguous_code")
    assert all(part in detail for part in ("row 202", "'v=9'", "in missing", "in not_missing"))
    for entry in "9", "v=9":
        assert read_content(content, missing=[entry]).columns[0].missing == 20
        assert get_cells(read_content(content, not_missing=[entry]), "v")[-1] == 9
    assert read_content(content, types=["v=nominal"]).columns[0].levels[-1] == "9"


def test_option_for_one_column_leaves_the_others():
    content = "a,b\n" + "".join(f"{value},{value}\n" for value in (5, 3, 4, 3, 8))
    for options in {"missing": ["a=3"]}, {"missing": ["3"], "not_missing": ["b=3"]}:
        assert [column.missing for column in read_content(content, **options).columns] == [2, 0]


def test_frequent_code_inside_the_range_gets_a_note():
    table = append_cells(np.linspace(50, 130, 200).round(1), [99] * 20)
    assert table.columns[0].missing == 0 and "suspect_code" in get_note_codes(table)


def test_code_does_not_move_a_detection_limit():
    cells = get_cells(append_cells(COLUMNS["bmi"], ["<10", -9, 999]), "v")
    assert cells[-3:] == [5, None, None]


def test_identifier_keeps_a_number_that_looks_like_a_code():
    column = read_content(build_column_csv([*range(1, 40), 999], "patient_id")).columns[0]
    assert (column.set_aside, column.missing) == ("identifier", 0)


def test_code_among_labels_is_missing():
    column = append_cells(["disagree", "neutral", "agree"] * 5, [-99, ".a"]).columns[0]
    assert (column.type, column.missing) == ("ordinal", 2)


@pytest.mark.parametrize(
    ("name", "labels", "is_level"),
    [
        ("market", ["EU", "APAC"], True),
        ("continent", ["AF", "AS", "EU", "OC", "SA"], True),
        ("test", ["K", "CL"], True),
        ("country", ["ZA", "BW", "KE"], True),
        ("region", ["north", "south"], False),
        ("outcome", ["CR", "PR", "SD", "PD"], False),
        ("rs1", ["AA", "AG", "GG"], False),
        ("smoker", ["YES", "NO"], False),
    ],
)
def test_na_is_a_level_only_beside_its_kind_of_abbreviation(name, labels, is_level):
    table = read_content(build_column_csv([*labels, "NA"] * 6, name))
    assert ("NA" in table.columns[0].levels) == is_level
    assert ("na_category" if is_level else "missing_tokens") in get_note_codes(table)


def test_codes_create_no_interaction_and_every_decision_reaches_the_result():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"age": rng.integers(18, 85, 1000), "income": rng.integers(1, 11, 1000)})
    frame["y"] = (frame.age / 15 + frame.income / 3 + rng.normal(size=1000)).round(2)
    frame["age"] = frame.age.mask(rng.random(1000) < 0.1, -9)
    frame["income"] = frame.income.mask(rng.random(1000) < 0.1, 888)
    frame = frame.assign(pid=rng.permutation(1000), sex=rng.choice(["F", "M", "n/a"], 1000))
    table = read_content(frame.to_csv(index=False))
    result = analyze(table, {"response": "y", "method": "screen"})
    assert get_note_codes(table) == {"missing_code", "missing_tokens", "identifier_column"}
    assert all(note in result.notes for note in table.notes)
    assert "interaction" not in [row.verdict for row in result.interactions]
