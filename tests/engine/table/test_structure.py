"""Each variant of a text file reads as the clean table, or raises an error with the cause."""

import bz2
import csv
import gzip
import lzma

import pytest

from raid_engine import InputError, read_table
from raid_engine.table import Limits
from tests.engine.table.simulated import (
    CLEAN_CSV,
    CLEAN_LINES,
    assert_input_error,
    build_zip,
    get_cells,
    get_note_codes,
    join_lines,
    read_content,
    simulate_cohort,
)

HEADER, *DATA_LINES = CLEAN_LINES
FRAME = simulate_cohort()
SUMS_LINE = ",,," + ",".join(f"{FRAME[name].sum():.3f}" for name in FRAME.columns[3:])
MEANS_LINE = ",,," + ",".join(f"{FRAME[name].mean():.2f}" for name in FRAME.columns[3:])


FILE_VARIANTS = {
    "utf-16": (CLEAN_CSV.replace(",", "\t").encode("utf-16"), None),
    "bom": (CLEAN_CSV.encode("utf-8-sig"), None),
    "cp1252": (CLEAN_CSV.encode("cp1252"), "encoding"),
    "old mac": (CLEAN_CSV.replace("\n", "\r"), None),
    "doubled returns": (CLEAN_CSV.replace("\n", "\r\r\n"), None),
    "pipes": (CLEAN_CSV.replace(",", "|"), None),
    "spaces around": (CLEAN_CSV.replace(",", " , "), None),
    "sep line": ("sep=;\n" + CLEAN_CSV.replace(",", ";"), "title_rows"),
    "decimal comma": (FRAME.to_csv(index=False, sep=";", decimal=","), "decimal_mark"),
    "quoted decimal comma": (FRAME.to_csv(index=False, decimal=","), "decimal_mark"),
    "pandas index": (FRAME.to_csv(), "row_names"),
    "write.table": (
        FRAME.set_axis(FRAME.index + 1).to_csv(
            sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC
        ),
        "row_names",
    ),
    "named rows": (FRAME.rename(lambda index: f"m{index}").to_csv(), "identifier_column"),
    "titles": (join_lines("Assay, plate 2; run 4", "Batch,17", "", *CLEAN_LINES), "title_rows"),
    "wide title": (join_lines("a,b,c,d,e,f,g", "", *CLEAN_LINES), "title_rows"),
    "groups": (join_lines("Who,,,,Blood,,", *CLEAN_LINES), "title_rows"),
    "units": (join_lines(HEADER, ",,,years,µg/L,per mL,score", *DATA_LINES), "units_row"),
    "comments": (join_lines("# exported", HEADER, "# day 1", *DATA_LINES), "comment_rows"),
    "empty rows": (
        join_lines(HEADER, "", *DATA_LINES[:5], ",,,,,,", "  ", *DATA_LINES[5:], ",,,,,,"),
        None,
    ),
    "margins": (join_lines(*(f",{line},," for line in CLEAN_LINES)), None),
    "trailing separators": (join_lines(HEADER, *(f"{line}," for line in DATA_LINES)), None),
    "totals": (
        join_lines(*CLEAN_LINES, "Mean,,,50,31,2,5", "N,,,38,40,40,40", "", "n = 40"),
        "footer_rows",
    ),
    "unlabelled means": (join_lines(*CLEAN_LINES, "", MEANS_LINE), "footer_rows"),
    "subtotals": (
        join_lines(
            *CLEAN_LINES[:9], "Male Total,,,9,9,9,9", *CLEAN_LINES[9:], "Female Total,,,8,8,8,8"
        ),
        "summary_rows",
    ),
    "headings": (
        join_lines(HEADER, "Cohort 1", *DATA_LINES[:9], "Cohort 2", *DATA_LINES[9:]),
        "heading_rows",
    ),
    "export details": (
        join_lines(*CLEAN_LINES, "", "Operator:,JS,,,,,", "See p. 3, note b"),
        "footer_rows",
    ),
    "units after an empty row": (
        join_lines(HEADER, "", ",,,years,µg/L,per mL,score", *DATA_LINES),
        "units_row",
    ),
    "single quotes": (FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, quotechar="'"), None),
    "margin annotations": (
        join_lines(
            f"{HEADER},,",
            f"{DATA_LINES[0]},mean,5",
            f"{DATA_LINES[1]},sd,1",
            *(f"{r},," for r in DATA_LINES[2:]),
        ),
        "free_text_column",
    ),
    "concatenated frames": (FRAME.set_axis([*range(20)] * 2).to_csv(), "identifier_column"),
    "saved twice": (FRAME.reset_index(names="Unnamed: 0").to_csv(), "row_names"),
    "write.table of a subset": (
        FRAME.set_axis(3 * FRAME.index + 2).to_csv(sep="\t", index_label=False),
        "identifier_column",
    ),
    "unlabelled sums": (join_lines(*CLEAN_LINES, SUMS_LINE), "footer_rows"),
    "concatenated files": (
        join_lines(*CLEAN_LINES[:9], HEADER, *CLEAN_LINES[9:]),
        "repeated_header",
    ),
    "gzip": (gzip.compress(CLEAN_CSV.encode()), None),
    "bzip2": (bz2.compress(CLEAN_CSV.encode()), None),
    "xz": (lzma.compress(CLEAN_CSV.encode()), None),
    "zip": (build_zip(table=CLEAN_CSV), None),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_has_the_clean_data_hash(variant):
    content, note = FILE_VARIANTS[variant]
    table = read_content(content)
    assert table.data_hash == read_content(CLEAN_CSV).data_hash
    assert note is None or note in get_note_codes(table)


def test_clean_file_has_expected_types_and_values():
    table = read_content(CLEAN_CSV)
    types = ["binary", "nominal", "ordinal", *["continuous"] * 4]
    assert [(c.name, c.type) for c in table.columns] == list(zip(FRAME, types, strict=True))
    assert [column.missing for column in table.columns] == [0, 0, 0, 2, 0, 0, 0]
    for name in "arm", "iron µg/L", "cells", "y":
        assert get_cells(table, name) == FRAME[name].tolist()


def test_row_options_select_the_data_region():
    table = read_content(join_lines("title", *CLEAN_LINES), header_row=2, first_row=5, last_row=14)
    assert get_cells(table, "y") == FRAME.y[2:12].tolist()
    assert read_content(join_lines(*CLEAN_LINES, SUMS_LINE), last_row=42).rows == 41
    assert "header_row" in assert_input_error(CLEAN_CSV, "invalid_option", header_row=99)


def test_summary_rows_are_detected_by_value_with_one_text_column():
    frame = FRAME[["arm", "cells", "y"]].sort_values("arm")
    rows = ["arm,cells,y"]
    for arm, group in frame.groupby("arm"):
        rows += group.to_csv(index=False, header=False).splitlines()
        rows.append(f"{arm} Average,{group.cells.mean():.0f},{group.y.mean():.2f}")
    assert (
        read_content(join_lines(*rows)).data_hash
        == read_content(frame.to_csv(index=False)).data_hash
    )


@pytest.mark.parametrize("label", ["Total", "SD", "Average", "30 min"])
@pytest.mark.parametrize("columns", [["arm", "cells", "y"], ["arm", "sex", "y"]])
@pytest.mark.parametrize("rows", [[5], [5, 17, 30], list(range(10, 20))])
def test_category_named_like_a_statistic_is_kept(label, columns, rows):
    frame = FRAME[columns].copy()
    frame.loc[rows, "arm"] = label
    assert get_cells(read_content(frame.to_csv(index=False)), "arm") == frame.arm.tolist()


def test_row_with_only_a_row_name_is_not_a_heading():
    rows = [f"{f's{index}' * (index % 4 > 0)},{index % 3},{index / 4}" for index in range(30)]
    assert read_content(join_lines("tube,x,y", *rows[:9], "s99,,", *rows[9:])).rows == 31


def test_first_row_of_rare_labels_is_not_the_header():
    table = read_content(
        join_lines(
            ",a,b", "s0,rare,odd", *(f"s{index},x,{'uv'[index % 2]}" for index in range(1, 30))
        )
    )
    assert (list(table.stored)[1:], table.rows) == (["a", "b"], 30)


def test_trailing_comment_does_not_shift_the_header():
    rows = [f"{index}\t{index % 3}\t{index / 4}\t{'late' * (index == 5)}" for index in range(1, 20)]
    assert "row 6" in assert_input_error(join_lines("tube\tx\ty", *rows), "ragged_row")


def test_headerless_file_requires_header_row_zero():
    assert "header_row" in assert_input_error(join_lines(*DATA_LINES), "no_header")
    assert (
        get_cells(read_content(join_lines(*DATA_LINES), header_row=0), "column 7")
        == FRAME.y.tolist()
    )


@pytest.mark.parametrize("names", ["0,1,2,3", "2019,2020,2021,2022", "0h,2h,6h,24h"])
def test_numeric_column_names_are_accepted(names):
    table = read_content(join_lines(names, *(line.split(",", 3)[3] for line in DATA_LINES)))
    assert ([column.name for column in table.columns], table.rows) == (names.split(","), 40)


def test_space_aligned_columns_are_parsed():
    table = read_content("  a    b\n1.5   20\n 2.5   3\n4.25  11\n")
    assert get_cells(table, "a") + get_cells(table, "b") == [1.5, 2.5, 4.25, 20, 3, 11]


def test_short_row_requires_pad_rows():
    content = join_lines(*CLEAN_LINES[:6], "Male,None,mild,30", *CLEAN_LINES[6:])
    detail = assert_input_error(content, "ragged_row")
    assert "row 7" in detail and "pad_rows" in detail
    assert get_cells(read_content(content, pad_rows=True), "y")[4:7] == [
        FRAME.y[4],
        None,
        FRAME.y[5],
    ]


@pytest.mark.parametrize(
    ("content", "code", "expected_text"),
    [
        ("", "empty_file", "empty"),
        (" \r\n\n", "empty_file", "empty"),
        (",,\n,,\n", "empty_file", "empty"),
        (HEADER, "no_rows", "one row"),
        (CLEAN_CSV.replace("age", "y ", 1), "duplicate_column", "4 and 7 are both named 'y'"),
        (
            join_lines(*CLEAN_LINES[:4], CLEAN_LINES[4] + ",5", *CLEAN_LINES[5:]),
            "ragged_row",
            "row 5",
        ),
        (
            join_lines(*CLEAN_LINES[:4], 'Male,None,mild,1,2,3,"4', *CLEAN_LINES[5:]),
            "unclosed_quote",
            "row 5",
        ),
        ("tube,y\nA,1,5\nB,2,25\nC,3,5\n", "ragged_row", "row 2"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "unknown_format", "not CSV"),
        ("<!DOCTYPE html><html>", "unknown_format", "HTML"),
        (gzip.compress(CLEAN_CSV.encode())[:-20], "unreadable_file", "damaged"),
        (build_zip(one=CLEAN_CSV, two=CLEAN_CSV), "ambiguous_archive", "'two'"),
    ],
)
def test_input_errors_name_the_cause(content, code, expected_text):
    assert expected_text in assert_input_error(content, code)


def test_encoding_option_overrides_detection():
    data = CLEAN_CSV.replace("Drug A", "治療").replace("µ", "u").encode("shift_jis")
    assert "治療" in get_cells(read_content(data, encoding="shift_jis"), "arm")
    assert "encoding" in assert_input_error(data, "wrong_encoding", encoding="utf-8")


@pytest.mark.parametrize(
    ("limit", "value"),
    [("max_rows", 40), ("max_columns", 7), ("max_cells", 280), ("max_unpacked_bytes", None)],
)
@pytest.mark.parametrize("compress", [gzip.compress, lambda data: build_zip(table=data)])
def test_limits_are_exact(limit, value, compress):
    value, data = value or len(CLEAN_CSV.encode()), compress(CLEAN_CSV.encode())
    assert read_table(data, limits=Limits(**{limit: value})).rows == 40
    with pytest.raises(InputError) as error_info:
        read_table(data, limits=Limits(**{limit: value - 1}))
    assert error_info.value.code == "table_too_large"
