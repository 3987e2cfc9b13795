"""Workbooks, Parquet, JSON, DataFrames and serialized tables equal the same data in CSV."""

import csv
import datetime
import decimal
import io
import json
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from raid_engine import InputError, Table, read_table
from raid_engine.table import Limits
from raid_engine.table.readers.parquet import encode_parquet
from raid_engine.table.serialization import FORMAT_VERSION
from tests.engine.table.simulated import (
    CLEAN_CSV,
    assert_input_error,
    build_column_csv,
    build_workbook,
    get_cells,
    get_note_codes,
    read_content,
    simulate_cohort,
)
from tests.support.shared_data import get_shared_file

FRAME = simulate_cohort()
ROWS = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]


@pytest.mark.parametrize(
    "content",
    [
        build_workbook(data=ROWS),
        build_workbook(
            about=[["Simulated"]], data=[["Title"], [], *([None, *row] for row in ROWS)]
        ),
        FRAME.to_parquet(),
        FRAME.astype({"y": "float32", "sex": "category", "age": "Int64"}).to_parquet(),
        FRAME.to_json(orient="records"),
        FRAME.to_json(orient="records", lines=True),
        json.dumps({"records": list(csv.DictReader(io.StringIO(CLEAN_CSV)))}, indent=1),
    ],
    ids=["xlsx", "xlsx with titles", "parquet", "narrow parquet", "json", "json lines", "wrapped"],
)
def test_every_format_gives_the_same_table(content):
    assert read_content(content).data_hash == read_content(CLEAN_CSV).data_hash


def test_sheet_selection_and_its_errors():
    content = build_workbook(spring=ROWS, autumn=ROWS[:21])
    assert "'spring', 'autumn'" in assert_input_error(content, "ambiguous_sheet")
    assert read_content(content, sheet="autumn").rows == 20
    assert "did you mean 'autumn'" in assert_input_error(content, "unknown_sheet", sheet="Autum")
    assert_input_error(build_workbook(blank=[]), "empty_file")
    assert_input_error(content[:-200], "unreadable_file")


def test_merged_cell_fills_each_of_its_rows():
    rows = [["arm", "Blood", None], [None, "x", "y"]]
    rows += [["AB"[index // 4], index / 4, index % 3] for index in range(8)]
    table = read_content(build_workbook(["A1:A2", "B1:C1", "A3:A6", "A7:A10"], data=rows))
    assert list(table.stored) == ["arm", "x", "y"] and "merged_cells" in get_note_codes(table)
    assert get_cells(table, "arm") == list("AAAABBBB")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
@pytest.mark.parametrize("corner", ["XFD1048576", "ZZ140000"])
def test_distant_cell_is_rejected_within_the_memory_limit(corner):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"] = workbook.active[corner] = "x"
    workbook.save(buffer)
    assert "stray cells" in assert_input_error(buffer.getvalue(), "table_too_large")


def test_typed_workbook_numbers_are_unambiguous():
    data = build_workbook(data=[["v", "w"], [1.234, "0,5"], ["<0,5", "1,5"], [2.125, "3"]])
    assert get_cells(read_content(data), "v") == [1.234, 0.25, 2.125]
    assert get_cells(read_content(data, decimal="comma"), "v") == [1.234, 0.25, 2.125]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("[]", "no_rows"),
        ("[1, 2]", "invalid_records"),
        ('{"a": [1], "b": [2]}', "invalid_records"),
        ('[{"a": [1]}]', "nested_values"),
        ('[{"a": 1},]', "unreadable_file"),
        ("[" * 100_000, "unreadable_file"),
        ('[{"a": "\\ud800"}]', "wrong_encoding"),
        (FRAME.to_parquet()[:-30], "unreadable_file"),
    ],
    ids=range(8),
)
def test_invalid_records_are_rejected(content, code):
    assert_input_error(content, code)


def test_parquet_limit_applies_to_unpacked_size():
    data = pd.DataFrame({"text": ["x" * 1000] * 1000}).to_parquet()
    with pytest.raises(InputError, match="unpacks"):
        read_table(data, limits=Limits(max_unpacked_bytes=100_000))


def test_dataframe_and_csv_have_equal_types():
    rng = np.random.default_rng(1)
    frame = FRAME.drop(columns="arm").assign(
        exact=rng.normal(size=40) * 1e-7,
        flag=rng.random(40) < 0.5,
        nullable=pd.array([True, False, None, True] * 10, "boolean"),
        integer=pd.array([1, 2, None, 5] * 10, "Int8"),
        seen=pd.date_range("2024-01-01", periods=40),
    )
    text = frame.to_csv()
    tables = read_content(text), Table.from_frame(pd.read_csv(io.StringIO(text)))
    assert tables[0].notes == tables[1].notes and tables[0].columns == tables[1].columns
    assert {table.data_hash for table in tables} == {Table.from_frame(frame).data_hash}


def test_every_dataframe_dtype_is_converted():
    frame = pd.DataFrame(
        {
            0: pd.Categorical(["z", "a", "m"] * 4, ["z", "unused", "m", "a"], ordered=True),
            1.5: pd.cut([1, 5, 20] * 4, [0, 2, 10, 30]),
            ("x", "y"): [1.234, "<1", None, 7] * 3,
            "sparse": pd.arrays.SparseArray([0, 1.5, 2] * 4),
            "decimal": [decimal.Decimal("0.1"), decimal.Decimal(2), decimal.Decimal(3)] * 4,
            "wait": pd.to_timedelta([1, 2, 3] * 4, "min"),
            "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)] * 4,
            "month": pd.period_range("2024-01", periods=12, freq="M"),
            "zoned": pd.date_range("2024-01-01", periods=12, tz="UTC"),
            "long": np.arange(12) + 2**62,
        }
    )
    table = Table.from_frame(frame)
    assert table.columns[0].levels == ["z", "m", "a"]
    assert table.columns[1].levels == ["(0, 2]", "(2, 10]", "(10, 30]"]
    assert [column.type for column in table.columns[:2]] == ["ordinal"] * 2
    assert [get_cells(table, name)[:3] for name in ("x y", "sparse", "decimal", "wait")] == [
        [1.234, 0.5, None],
        [0, 1.5, 2],
        [0.1, 2, 3],
        [60, 120, 180],
    ]
    assert [column.set_aside for column in table.columns[6:]] == [*["date"] * 3, "identifier"]
    assert read_content(encode_parquet(frame)).data_hash == table.data_hash


def test_numbers_declared_as_categories_stay_categories():
    frame = FRAME.assign(
        site=pd.Categorical([10, 2, 1, None] * 10), pain=pd.Categorical(FRAME.pain)
    )
    for table in Table.from_frame(frame), read_content(encode_parquet(frame)):
        site = table.columns[-1]
        assert (site.type, site.levels, site.missing) == ("nominal", ["1", "2", "10"], 10)
        assert table.variable("pain").kind == "ordinal"


def test_data_hash_depends_on_values_names_and_types():
    contents = [
        CLEAN_CSV.replace("Male", "Female", 1),
        CLEAN_CSV.replace("age", "years", 1),
        CLEAN_CSV,
    ]
    hashes = {read_content(text).data_hash for text in contents}
    assert len(hashes | {read_content(CLEAN_CSV, types=["pain=nominal"]).data_hash}) == 4


def test_serialization_round_trips():
    table = read_content(
        simulate_cohort().assign(tube=[f"T{index}" for index in range(40)]).to_csv()
    )
    loaded = Table.from_bytes(table.to_bytes())
    assert (loaded.columns, loaded.notes) == (table.columns, table.notes)
    assert (loaded.data_hash, loaded.to_csv()) == (table.data_hash, table.to_csv())
    assert get_cells(loaded, "tube")[:2] == ["T0", "T1"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_table_stored_in_any_format_opens(version):
    """Each file is CLEAN_CSV as that format serialized it. Never regenerate one."""
    loaded = Table.from_bytes(Path(__file__).with_name(f"format-{version}.arrow").read_bytes())
    assert (loaded.rows, loaded.data_hash) == (40, read_content(CLEAN_CSV).data_hash)
    assert get_cells(loaded, "pain") == FRAME.pain.tolist()
    assert get_cells(loaded, "y") == FRAME.y.tolist() and get_note_codes(loaded) == {
        "ordered_labels"
    }


def test_formulas_are_escaped_in_csv_and_round_trip():
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=2", "'=3", "-5"]
    table = read_content(build_column_csv(labels * 3, "=name"))
    written = list(csv.reader(io.StringIO(table.to_csv().decode())))
    expected = ["'=name", "'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "'=2", "'=3", "-5"]
    assert [row[0] for row in written[:8]] == expected
    assert read_content(table.to_csv()).data_hash == table.data_hash


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("bom.csv", None),
        ("cp1252.csv", "encoding"),
        ("semicolon_decimal_comma.csv", "decimal_mark"),
        ("missing_tokens.csv", "missing_tokens"),
        ("title_rows.csv", "title_rows"),
        ("r_write_csv.csv", "row_names"),
        ("id_column.csv", "identifier_column"),
        ("two_sheets.xlsx", "other_sheets"),
    ],
)
def test_shared_messy_files_equal_the_clean_file(name, note):
    table = read_content(get_shared_file(f"messy/{name}").read_bytes())
    assert (
        table.data_hash == read_content(get_shared_file("messy/clean.csv").read_bytes()).data_hash
    )
    assert sum(column.missing for column in table.columns) == 6
    assert table.variable("severity").levels == ("low", "medium", "high")
    assert "None" in table.variable("treatment").levels
    assert note is None or note in get_note_codes(table)


def test_shared_files_with_limits_and_duplicate_names():
    table = read_content(get_shared_file("messy/detection_limit.csv").read_bytes())
    crp = table.variable("crp").values
    assert (crp == crp.min()).sum() == 4 and "detection_limit" in get_note_codes(table)
    detail = assert_input_error(
        get_shared_file("messy/duplicate_names.csv").read_bytes(), "duplicate_column"
    )
    assert "5 and 8" in detail and "'response'" in detail


@pytest.mark.parametrize("name", ["airquality", "bikeshare", "insurance", "pbc", "titanic"])
def test_shared_real_files_equal_their_frames(name):
    path = get_shared_file(f"real/{name}.csv")
    table, frame_table = read_content(path.read_bytes()), Table.from_frame(pd.read_csv(path))
    assert (table.data_hash, table.notes) == (frame_table.data_hash, frame_table.notes)
    assert not any(column.set_aside for column in table.columns)
