"""The layouts and spellings of survey tools, databases and instruments."""

import numpy as np
import pandas as pd
import pytest

from raid_engine import Table
from raid_engine.table.readers.parquet import encode_parquet
from tests.engine.table.simulated import (
    CLEAN_CSV,
    CLEAN_LINES,
    assert_input_error,
    build_column_csv,
    build_workbook,
    get_cells,
    get_note_codes,
    join_lines,
    read_content,
    simulate_cohort,
)
from tests.support.shared_data import get_shared_file

FRAME = simulate_cohort()
HEADER, *DATA_LINES = CLEAN_LINES
CLEAN_HASH = read_content(CLEAN_CSV).data_hash
QUESTIONS = (
    "Your sex?,Which arm were you in?,How bad is the pain?,Your age,Iron level,Cell count,Score"
)
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{index}""}}"' for index in range(7))


@pytest.mark.parametrize(
    ("lines", "note_code"),
    [
        ([HEADER, QUESTIONS, IMPORT_IDS], "description_row"),
        ([HEADER, "Sex,Arm,Pain,Age,Iron,Cells,Score", IMPORT_IDS], "description_row"),
        ([HEADER, "", QUESTIONS, IMPORT_IDS], "description_row"),
        ([HEADER, QUESTIONS], "description_row"),
        (["sex,arm,pain,age,Blood,,y", ",,,,iron µg/L,cells,"], "two_row_header"),
        (["sex,Clinic,,,,,y", ",arm,pain,age,iron µg/L,cells,"], "two_row_header"),
        (["Spring run", "", "sex,arm,pain,age,Blood,,y", ",,,,iron µg/L,cells,"], "two_row_header"),
    ],
)
def test_extra_header_rows_give_the_clean_table(lines, note_code):
    table = read_content(join_lines(*lines, *DATA_LINES))
    assert table.data_hash == CLEAN_HASH and note_code in get_note_codes(table)


def test_question_row_above_labels_is_no_observation():
    lines = [",".join(line.split(",")[:3]) for line in (HEADER, QUESTIONS, *DATA_LINES)]
    table = read_content(join_lines(*lines))
    assert (table.rows, table.columns[2].type) == (40, "ordinal")
    assert read_content(join_lines(*lines), first_row=2).rows == 41


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        (["arm,Pre,,Post,", ",a,b,a,b"], ["arm", "Pre a", "Pre b", "Post a", "Post b"]),
        (["arm,Pre,Pre,Post,Post", ",a,b,a,b"], ["arm", "Pre a", "Pre b", "Post a", "Post b"]),
        (["arm,age,OD,,", ",,0,24,48"], ["arm", "age", "OD 0", "OD 24", "OD 48"]),
    ],
)
def test_group_name_is_prefixed_where_it_is_needed(lines, names):
    rows = FRAME[["arm", "age", "iron µg/L", "cells", "y"]].fillna(50)
    table = read_content(join_lines(*lines) + rows.to_csv(index=False, header=False))
    assert (list(table.stored), table.rows) == (names, 40)


def test_redcap_labels_may_repeat():
    frame = FRAME.assign(first="Complete", second="Complete")
    frame.insert(0, "Record ID", range(1, 41))
    frame.columns = [*frame.columns[:-2], "Complete?", "Complete?"]
    table = read_content(frame.to_csv(index=False))
    assert table.data_hash == CLEAN_HASH and "Complete? (2)" in table.stored


def build_event_export(*events):
    """Stack (event name, frame) pairs as REDCap does, with the rows of a record together."""
    parts = [frame.assign(redcap_event_name=name) for name, frame in events]
    stacked = pd.concat(parts).sort_index(kind="stable")
    stacked.insert(0, "redcap_event_name", stacked.pop("redcap_event_name"))
    return stacked.set_axis(stacked.index + 1).rename_axis("record_id").reset_index()


def test_redcap_events_are_merged_into_one_row_for_each_record():
    export = build_event_export(("baseline_arm_1", FRAME.iloc[:, :-1]), ("end_arm_1", FRAME[["y"]]))
    moved = export[[*export.columns[2:], "redcap_event_name", "record_id"]]
    for table in read_content(export.to_csv(index=False)), Table.from_frame(moved):
        assert table.data_hash == CLEAN_HASH and "merged_events" in get_note_codes(table)


def test_redcap_field_of_several_events_has_a_column_for_each():
    export = build_event_export(
        ("baseline_arm_1", FRAME[:20]),
        ("baseline_arm_2", FRAME[20:]),
        ("end_arm_1", -FRAME[["y"]][:20]),
        ("end_arm_2", -FRAME[["y"]][20:39]),
    )
    table = read_content(export.to_csv(index=False))
    assert get_cells(table, "y (baseline)") == FRAME.y.tolist()
    assert get_cells(table, "y (end)") == [*-FRAME.y[:39], None]
    assert get_cells(table, "redcap_arm") == ["arm 1"] * 20 + ["arm 2"] * 20


def test_redcap_events_that_fill_the_same_columns_stay_rows():
    export = build_event_export(("week_1_arm_1", FRAME), ("week_2_arm_1", FRAME.assign(y=1.5)))
    assert read_content(export.to_csv(index=False)).rows == 80


def test_redcap_repeating_instrument_is_rejected():
    scores = FRAME[["y"]]
    export = build_event_export(("", FRAME.iloc[:, :-1]), ("visit", scores), ("visit", -scores))
    export = export.rename(columns={"redcap_event_name": "redcap_repeat_instrument"})
    detail = assert_input_error(export.to_csv(index=False), "repeating_instrument")
    assert "row 4" in detail and "'y'" in detail


TRANSPOSED = FRAME.rename(lambda index: f"m{index}").T.rename_axis("name").reset_index()


@pytest.mark.parametrize(
    "content",
    [
        TRANSPOSED.to_csv(index=False),
        "Spring run\n\n" + TRANSPOSED.to_csv(index=False),
        FRAME.T.to_csv(header=False),
        build_workbook(data=[list(TRANSPOSED), *TRANSPOSED.fillna("").to_numpy().tolist()]),
        encode_parquet(TRANSPOSED),
    ],
    ids=["csv", "title", "no sample names", "xlsx", "parquet"],
)
def test_transposed_table_needs_the_option(content):
    assert "set transpose" in assert_input_error(content, "transposed_table")
    assert read_content(content, transpose=True).data_hash == CLEAN_HASH


def test_expression_matrix_is_read_either_way_on_request():
    values = np.random.default_rng(0).normal(8, 2, (15, 30)).round(2)
    matrix = pd.DataFrame(values).add_prefix("ctrl_").rename(lambda index: f"G{index}")
    content = matrix.rename_axis("gene").to_csv()
    assert_input_error(content, "transposed_table")
    assert get_cells(read_content(content, transpose=True), "G3") == values[3].tolist()
    assert read_content(content, transpose=False).rows == 15
    assert read_content(matrix.rename_axis("subject").to_csv()).rows == 15
    ragged = content.replace(f",{values[2, 5]},", ",", 1)
    assert_input_error(ragged, "ragged_row", transpose=True)


@pytest.mark.parametrize(
    "labels",
    [
        ["1 - Not at all", "2", "3", "4", "5 - Very much"],
        ["0 (no pain)", *map(str, range(1, 10)), "10 (worst pain)"],
        ["Poor (1)", "2", "Fair (3)", "4", "Superb (5)"],
        ["-2 = against", "-1", "0", "1", "2 = for"],
        ["2", "3", "4", "5 Always"],
    ],
)
def test_scale_labelled_at_its_ends_is_ordinal(labels):
    column = read_content(build_column_csv(labels[::-1] * 6)).columns[0]
    assert (column.type, column.levels) == ("ordinal", labels)


@pytest.mark.parametrize(
    ("name", "cells", "seconds"),
    [
        ("run_time", ["04:38:30", "0:00:05.5", "NA", "1:00:00"], [16710, 5.5, None, 3600]),
        ("time", ["26:00:00", "1:00:00", "0:30:00"], [93600, 3600, 1800]),
        ("latency", ["1:05", "1:20", "1:59"], [65, 80, 119]),
        ("lap", ["1:05.25", "0:59,5", "2:00.0"], [65.25, 59.5, 120]),
        ("wait", ["0 days 00:01:00", "1 days 00:00:01", "2 days, 0:00:00"], [60, 86401, 172800]),
        ("wait", ["1h 30m", "45 min", "2 min 5 s"], [5400, 2700, 125]),
        ("wait", ["PT1H30M", "PT45S", "P1DT1S"], [5400, 45, 86401]),
    ],
)
def test_duration_is_a_number_of_seconds(name, cells, seconds):
    table = read_content(build_column_csv(cells, name))
    assert get_cells(table, name) == seconds and "durations" in get_note_codes(table)


@pytest.mark.parametrize("name", ["time", "start_time", "Time of day", "drawn at"])
def test_time_of_day_is_set_aside_unless_declared_continuous(name):
    content = build_column_csv(["08:30:00", "09:15:30", "17:00:00"] * 4, name)
    assert read_content(content).columns[0].set_aside == "date"
    assert get_cells(read_content(content, types=[f"{name}=continuous"]), name)[0] == 30_600


@pytest.mark.parametrize(
    ("cells", "levels", "missing_count"),
    [
        (["AA", "AA.", "AG", "GA", "GG", "NN"], ["AA", "AG", "GG"], 1),
        (["C/C", "T/C", "C/T", "T|T", "T/T", "-/-", "0/0"], ["C/C", "C/T", "T/T"], 2),
        (["A A", "G A", "A G", "0 0", "Undetermined"], ["A A", "A G"], 2),
        (["0/0", "0|0", "0|1", "1|0", "0/1", "1/1", "./."], ["0/0", "0/1", "1/1"], 1),
        (["+/+", "+/-", "-/+", "-/-"], ["+/+", "+/-", "-/-"], 0),
        (["BB", "Bb", "bB", "bb"], ["BB", "Bb", "bb"], 0),
        (["CT", "TC"], ["CT", "TC"], 0),
        (["AA", "AB", "BA", "BB"], ["AA", "AB", "BA", "BB"], 0),
        (["nn", "pp"], ["nn", "pp"], 0),
    ],
)
def test_genotype_spellings_are_merged(cells, levels, missing_count):
    column = read_content(build_column_csv(cells * 5)).columns[0]
    assert (column.levels, column.missing) == (levels, 5 * missing_count)


RNG = np.random.default_rng(3)
SPARSE_INTEGERS = RNG.choice(np.arange(1000, 10_000), 200, replace=False)
DENSE_INTEGERS = RNG.choice(np.arange(100, 700), 200, replace=False)


@pytest.mark.parametrize(
    ("name", "values", "is_identifier"),
    [
        *((name, SPARSE_INTEGERS, True) for name in ("pid", "studyid", "FID", "PATNO", "subj_nr")),
        ("hhid", np.repeat(SPARSE_INTEGERS[:50], 4), True),
        ("tag", DENSE_INTEGERS, True),
        ("FID", RNG.integers(5, 90, 200), False),
        ("PID", RNG.integers(0, 7, 200), False),
        *(
            (name, SPARSE_INTEGERS, False)
            for name in ("lipid", "opioid", "copy number", "PT", "snr")
        ),
        ("seed", RNG.permutation(200) + 1, False),
        ("season", np.arange(1800, 2000), False),
        ("x1", RNG.permutation(200) * 5, False),
        ("day", DENSE_INTEGERS, False),
    ],
)
def test_numeric_identifier_is_found_by_name_or_structure(name, values, is_identifier):
    table = Table.from_frame(pd.DataFrame({"y": np.linspace(0, 1, 200), name: values}))
    assert (table.columns[1].set_aside == "identifier") == is_identifier
    assert table.stored[name].to_floats().tolist() == values.tolist()


@pytest.mark.parametrize(
    "name",
    [
        *("negative_code.csv", "high_code.csv", "stata_missing.csv", "id_name.raw"),
        *("redcap_labels.csv", "redcap_events.csv", "qualtrics_rows.csv", "two_row_header.csv"),
        *("pandas_index.parquet", "nested_column.parquet", "stat_file.sav", "transposed.csv"),
    ],
)
def test_shared_exports_equal_the_clean_file(name):
    content = get_shared_file(f"exports/{name}").read_bytes()
    table = read_content(content, transpose=name == "transposed.csv" or None)
    assert (
        table.data_hash == read_content(get_shared_file("messy/clean.csv").read_bytes()).data_hash
    )
