"""Inference of column types, missing values, level order and roles."""

import numpy as np
import pytest

from raid_engine import InputError, read_table
from raid_engine.table import Limits
from tests.engine.table.simulated import (
    assert_input_error,
    build_column_csv,
    get_cells,
    get_note_codes,
    read_content,
)

MEASUREMENTS = [f"{1.5 + index * 0.37:.2f}" for index in range(30)]


def infer_column(cells, name="v", separator=",", **options):
    return read_content(build_column_csv(cells, name, separator), **options).columns[0]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1\xa0234,5", "0,125", "3,125"], [1234.5, 0.125, 3.125]),
        (["1'234.5", "1,234,567", "3"], [1234.5, 1234567, 3]),
        (["1.234", "2.345", "3"], [1.234, 2.345, 3]),
        (["\N{MINUS SIGN}1.5", "(2.5)", "3.5-", "+4", "1E-3"], [-1.5, -2.5, -3.5, 4, 0.001]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["$1,200.50", "-$3", "$40"], [1200.5, -3, 40]),
        (["5 mg/L", "7.25 mg/L", "<1 mg/L", "9mg/L"], [5, 7.25, 0.5, 9]),
        (["1", "None", "-", "Unknown", "#DIV/0!", "2", "3"], [1, None, None, None, None, 2, 3]),
        (["4", "-999", "0", "7"], [4, None, 0, 7]),
        (["-4", "-999", "0", "7"], [-4, None, 0, 7]),
        (["-99", "-999", "0", "7", "8"], [None, None, 0, 7, 8]),
        (["-400", "-999", "0", "7"], [-400, -999, 0, 7]),
        (["2", ">ULOQ", "3", "(blank)", "not tested", "4"], [2, 5, 3, None, None, 4]),
        (["2", "<0.5", "< 0.5", "3", ">5", "4"], [2, 0.25, 0.25, 3, 6, 4]),
        (["2", "BLQ", "3", "<LOD", "4"], [2, 1, 3, 1, 4]),
        (["2", "<0.5", "0.1", "<5"], [2, 0.05, 0.1, 2.5]),
        (["05", "7", "'12", '="1.5"'], [5, 7, 12, 1.5]),
        (["-1", "<-2", "0", "1"], [-1, -3, 0, 1]),
    ],
)
def test_number_formats_are_parsed(cells, numbers):
    assert get_cells(read_content(build_column_csv(cells)), "v") == numbers


def test_ambiguous_separator_is_resolved_by_table_or_option():
    content = build_column_csv(["870", "1,234", "2,500"])
    detail = assert_input_error(content, "ambiguous_number")
    assert "row 3, column 'v'" in detail and "decimal" in detail
    assert get_cells(read_content(content, decimal="point"), "v") == [870, 1234, 2500]
    assert get_cells(read_content(content, decimal="comma"), "v") == [870, 1.234, 2.5]
    assert get_cells(read_content("v;w\n1.234;0,5\n2.500;1,25\n870;3\n"), "v") == [1234, 2500, 870]
    assert get_cells(read_content("v;w\n1.234;0.5\n2.500;1.25\n870;3\n"), "v") == [1.234, 2.5, 870]
    content = read_content('v,w\n"1,234",0.5\n"2,500",1.125\n870,<0.25\n', decimal="comma")
    assert get_cells(content, "v") + get_cells(content, "w") == [1.234, 2.5, 870, 0.5, 1.125, 0.125]
    mixed = "v;w\n6,412;0.5\n5,227;1.25\n11,854;3\n"
    assert "'6,412'" in assert_input_error(mixed, "ambiguous_number")
    assert get_cells(read_content(mixed, decimal="comma"), "v") == [6.412, 5.227, 11.854]
    assert get_cells(read_content(mixed.replace(";", "\t")), "v") == [6412, 5227, 11854]
    assert_input_error("v;w\n1.234;5\n2.500;1\n870;3\n", "ambiguous_number")


@pytest.mark.parametrize("numbers", [MEASUREMENTS, ["0", "1", "2"] * 10])
@pytest.mark.parametrize("token", ["ND", "pending", "12..5", "5 mg", "3-4x", "1O"])
def test_unparsed_token_in_numeric_column_is_rejected(numbers, token):
    text = build_column_csv([*numbers[:8], token, *numbers[8:]])
    detail = assert_input_error(text, "not_a_number")
    assert f"row 10, column 'v': {token!r}" in detail and "missing" in detail
    column = read_content(text, missing=[token]).columns[0]
    assert (column.type, column.missing) == ("continuous", 1)
    assert token in read_content(text, types=["v=nominal"]).columns[0].levels


@pytest.mark.parametrize(
    ("numbers", "token", "repeat_count"),
    [
        (range(20, 35), "later", 6),
        (range(6), "ND", 8),
        (range(1, 6), "n.r.", 8),
        (range(3), "?x", 3),
    ],
)
def test_repeated_unparsed_token_is_rejected(numbers, token, repeat_count):
    assert repr(token) in assert_input_error(
        build_column_csv([*numbers] * 8 + [token] * repeat_count), "not_a_number"
    )


def test_mixed_units_are_rejected():
    cells = [f"{number} kg" for number in MEASUREMENTS] + ["900 g"]
    assert "'900 g'" in assert_input_error(build_column_csv(cells), "not_a_number")


@pytest.mark.parametrize(
    ("labels", "expected_type"),
    [
        (["low", "medium", "high"], "ordinal"),
        (["None", "Mild", "Moderate", "Severe"], "ordinal"),
        (["strongly_disagree", "neutral", "agree"], "ordinal"),
        (["Stage I", "Stage IIa", "Stage IIb", "Stage IV"], "ordinal"),
        (["week 2", "week 4", "week 12"], "ordinal"),
        (["<18", "18-64", "65+"], "ordinal"),
        (["0", "1", "2", "3+"], "ordinal"),
        (["-", "+", "++"], "ordinal"),
        (["1st", "2nd", "3rd"], "ordinal"),
        (["low", "high"], "binary"),
        (["control", "case"], "binary"),
        (["F", "M"], "binary"),
        (["Jan", "Feb", "Mar", "Apr"], "nominal"),
        (["site 2", "site 10", "site 11"], "nominal"),
        (["AA", "Aa", "aa"], "nominal"),
        (["AA", "Aa", "aa", "failed"], "nominal"),
        (["Wt/Wt", "Wt/wt", "wt/wt"], "nominal"),
        (["A1A1", "A1a1", "a1a1"], "nominal"),
        (["<1:10", "1:10", "1:20", "1:40"], "ordinal"),
        (["1:10", "1:20", "1:40", "1:160"], "ordinal"),
        (["marker 10", "marker 11", "marker 12"], "nominal"),
        ([*map(str, range(1, 23)), "X"], "nominal"),
        (["2", "4", "more"], "nominal"),
        (["Ca", "K", "Na", "None"], "nominal"),
        (["1", "2", "10", "X", "Y"], "nominal"),
        (["007", "008", "010"], "nominal"),
        (["0.5 mg", "2 mg", "placebo"], "nominal"),
    ],
)
def test_level_order_is_independent_of_row_order(labels, expected_type):
    for seed in range(2):
        column = infer_column(np.random.default_rng(seed).permutation(labels * 6))
        assert (column.type, column.levels, column.missing) == (expected_type, labels, 0)


def test_spellings_of_one_category_are_merged():
    cells = ["Male", "male", " MALE ", "Male", "Male.", "Fémale", "Fe\u0301male", "Fémale"]
    table = read_content(build_column_csv(cells))
    assert table.columns[0].levels == ["Fémale", "Male"] and "merged_labels" in get_note_codes(
        table
    )
    assert len(infer_column(cells, exact_labels=True).levels) == 5
    assert infer_column(["CC", "CC", "cc", "CT", "TT"]).levels == ["CC", "CT", "TT"]
    assert infer_column(["a - b", "a - b", "a – b", "c"]).levels == ["a - b", "c"]
    assert infer_column(["TRUE", "false", "true"]).levels == ["False", "True"]
    assert infer_column(["Yes", "Y", "y", "No", "N"]).levels == ["No", "Yes"]
    assert infer_column(["Male", "M", "F", "Female"]).levels == ["Female", "Male"]


def test_missing_and_not_missing_override_defaults():
    assert infer_column(["EU", "NA", "AS"] * 4, missing=["NA"]).missing == 4
    assert infer_column(["x", "NA", "y"] * 4, not_missing=["NA"]).levels == ["NA", "x", "y"]
    assert infer_column(["1.5", "99.0", "2", "3"], missing=["99"]).missing == 1
    assert infer_column(["1", "-999", "2", "3"], not_missing=["-999"]).missing == 0


UNIQUE_INTEGERS = np.random.default_rng(0).choice(10**6, 40, replace=False)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("PatientID", UNIQUE_INTEGERS, "identifier"),
        ("subject", range(500, 540), "identifier"),
        ("patient_id", np.repeat(range(8), 5), "identifier"),
        ("Lfd", range(1, 41), "identifier"),
        ("tube", [f"T-{index}" for index in range(40)], "identifier"),
        ("tube", [f"9{index:019}" for index in range(40)], "identifier"),
        ("seen", ["2024-01-31", "2024-02-01", "2024-02-09"] * 9, "date"),
        ("seen", ["31.01.2024", "1/2/24", "9 Feb 2024"] * 9, "date"),
        ("seen", ["Mon, 5 Feb 2024", "05/2024", "7-Feb"] * 9, "date"),
        (
            "ticket",
            [f"{'PC ' * (index % 4 == 0)}{17_000 + 7 * index}" for index in range(200)],
            "identifier",
        ),
        ("Comments", ["late", "haemolysed", "late", *[""] * 30], "free_text"),
        ("visit_date", range(45300, 45420, 3), "date"),
        ("Datum", range(45300, 45420, 3), "date"),
        ("drawn on", np.arange(45300, 45320, 0.625), "date"),
        ("", list(range(45300, 45330, 3)) * 4, "date"),
        ("v", [20240131, 20231201, 20240229, 20220704, 20240615] * 8, "date"),
        ("reads", [20240131, 20231201, 20240229, 20220704, 20241615] * 8, None),
        ("cells at start", range(45300, 45420, 3), None),
        ("remark", [f"tube {index} was late" for index in range(40)], "free_text"),
        ("site", ["Oslo"] * 40, "constant"),
        ("site", [""] * 40, "empty"),
        ("platelets", UNIQUE_INTEGERS, None),
        ("day", range(1, 41), None),
        ("dose_mg", range(40), None),
        ("NO", [*UNIQUE_INTEGERS, *UNIQUE_INTEGERS[:5]], None),
        ("ID50", UNIQUE_INTEGERS, None),
        ("body mass index", UNIQUE_INTEGERS, None),
        ("sample_volume", UNIQUE_INTEGERS, None),
        ("sample", ["blood", "urine", "saliva"] * 9, None),
        ("strain", [f"s{index % 14}" for index in range(24)], None),
    ],
)
def test_set_aside_reason_is_inferred(name, cells, reason):
    table = read_content(build_column_csv(cells, name))
    column = table.columns[0]
    assert (column.set_aside, column.type == "identifier") == (reason, bool(reason))
    assert not reason or [column.name] in [note.columns for note in table.notes]


def test_numeric_group_codes_are_nominal():
    for name in "site_id", "Batch", "plate no.", "mouse":
        assert infer_column([3, 17, 4] * 9, name).levels == ["3", "4", "17"]
    for name in "sites", "plate count", "number":
        assert infer_column([3, 17, 4] * 9, name).type == "continuous"
    assert infer_column(UNIQUE_INTEGERS, "site").type == "continuous"


def test_constant_column_with_blanks_gets_a_remedy():
    [note] = read_content(build_column_csv(["x", "", ""] * 9)).notes
    assert note.code == "constant_column" and "empty cells mean no" in note.message


def test_possible_serial_dates_get_a_note():
    assert "suspect_dates" in get_note_codes(
        read_content(build_column_csv(np.arange(45300, 45320, 0.625)))
    )


def test_types_can_be_set_at_upload():
    assert infer_column(range(1, 41), "id", types=["id=continuous"]).type == "continuous"
    assert infer_column([10, 2, 1] * 4, types=["v=ordinal"]).levels == ["1", "2", "10"]
    assert infer_column(MEASUREMENTS, types=["v=identifier"]).set_aside == "identifier"
    assert get_cells(
        read_content(build_column_csv(["007", "008", "010"]), types=["v=continuous"]), "v"
    ) == [
        7,
        8,
        10,
    ]
    assert "did you mean 'other'" in assert_input_error(
        build_column_csv(MEASUREMENTS), "unknown_column", types=["othr=nominal"]
    )


def test_column_over_max_levels_is_set_aside():
    data = build_column_csv(list("abcdef") * 9).encode()
    table = read_table(data, limits=Limits(max_levels=5))
    assert table.columns[0].type == "identifier"
    with pytest.raises(InputError, match="6 distinct values"):
        table.variable("v", "nominal")


def test_encode_matches_the_table_representation():
    table = read_content("g,n,b,x\n" + "AA,1,True,0.5\nAa,2.5,False,1\nDrug B,2.5,True,7\n" * 2)
    assert_equal = np.testing.assert_array_equal
    assert_equal(
        table.variable("g").encode(["Aa", "AA", "drug b", None, "NA"]), [1, 0, 2, np.nan, np.nan]
    )
    assert_equal(table.variable("n").encode([1.0, "2.50"]), [0, 1])
    assert_equal(table.variable("b").encode([True, "false"]), [1, 0])
    assert_equal(table.variable("x").encode([3.0, "1.234", "<0.5", None]), [3, 1.234, 0.25, np.nan])
    for name, cell in ("g", "aa"), ("n", 3.0), ("x", "many"), ("x", "1,234"), ("x", "inf"):
        with pytest.raises(InputError, match=f"'{name}'.*{str(cell).removesuffix('.0')}"):
            table.variable(name).encode([cell])
