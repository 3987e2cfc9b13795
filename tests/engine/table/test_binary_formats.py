"""SPSS, Stata, SAS and PLINK files, Parquet's special columns, and workbooks' formulas."""

import datetime
import io
import shutil
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from raid_engine import InputError, Table, read_table
from raid_engine.table import Limits
from raid_engine.table.readers.parquet import encode_parquet
from tests.engine.table.sas7bdat import encode_sas7bdat
from tests.engine.table.simulated import (
    assert_input_error,
    build_workbook,
    build_zip,
    get_cells,
    get_note_codes,
    join_lines,
    read_content,
    simulate_cohort,
)

FRAME = simulate_cohort().rename(columns={"iron µg/L": "iron"})
CLEAN_HASH = Table.from_frame(FRAME).data_hash
VALUE_LABELS = {
    "sex": {1: "Male", 2: "Female"},
    "arm": {0: "None", 1: "Drug A", 2: "Drug B"},
    "pain": {1: "mild", 2: "moderate", 3: "severe"},
}
CODED_FRAME = FRAME.assign(
    **{
        name: FRAME[name].map({label: code for code, label in labels.items()})
        for name, labels in VALUE_LABELS.items()
    }
)


@pytest.fixture
def write_file(tmp_path):
    def write(file_format, frame, **options):
        path = tmp_path / "table"
        getattr(pyreadstat, f"write_{file_format}")(frame, str(path), **options)
        return path.read_bytes()

    return write


@pytest.mark.parametrize("compress", [False, True])
def test_spss_labels_and_user_missing_codes_are_applied(write_file, compress):
    frame = CODED_FRAME.assign(age=FRAME.age.fillna({3: 45.5, 11: 0}))
    content = write_file(
        "sav",
        frame,
        compress=compress,
        variable_value_labels=VALUE_LABELS,
        missing_ranges={"age": [45.5, {"lo": -5, "hi": 0}]},
    )
    table = read_content(content)
    assert table.data_hash == CLEAN_HASH and "declared_missing" in get_note_codes(table)


def test_spss_measurement_levels_and_partial_labels(write_file):
    points = [1, 2, 3, 4, 5] * 8
    frame = pd.DataFrame(dict.fromkeys(["school", "grade", "ward", "agree", "dose"], points))
    frame = frame.assign(age=range(20, 60), race=[1, 2, 9, 1] * 10, voted=[1, 2, 9, 1] * 10)
    content = write_file(
        "sav",
        frame,
        variable_measure={"school": "ordinal", "grade": "ordinal", "dose": "scale"}
        | dict.fromkeys(["ward", "agree", "age"], "nominal"),
        variable_value_labels={
            "school": dict(enumerate("edcba", 1)),
            "agree": {1: "Not at all", 5: "Very much"},
            "race": {1: "White", 2: "Black", 9: "Other"},
            "voted": {1: "No", 2: "Yes", 9: "Refused"},
        },
    )
    assert [(c.type, c.levels, c.missing) for c in read_content(content).columns] == [
        ("ordinal", list("edcba"), 0),
        ("ordinal", list("12345"), 0),
        ("nominal", list("12345"), 0),
        ("ordinal", list("12345"), 0),
        ("continuous", None, 0),
        ("continuous", None, 0),
        ("nominal", ["Black", "Other", "White"], 0),
        ("binary", ["No", "Yes"], 10),
    ]
    table = read_content(content, types=["school=continuous"], not_missing=["voted=9"])
    assert get_cells(table, "school") == points and "Refused" in get_cells(table, "voted")


def test_spss_duration_keeps_whole_days(write_file):
    frame = pd.DataFrame({"stay": [60.0, 90_000, 200_000], "y": [1.5, 2.5, 4]})
    content = write_file("sav", frame, variable_format={"stay": "TIME8"})
    assert get_cells(read_content(content), "stay") == [60, 90_000, 200_000]


@pytest.mark.parametrize("version", [114, 118])
def test_stata_file_written_by_pandas(version):
    frame = CODED_FRAME.astype({"y": "float32"}).assign(seen=pd.date_range("2024", periods=40))
    buffer = io.BytesIO()
    frame.to_stata(buffer, version=version, write_index=False, value_labels=VALUE_LABELS)
    table = read_content(buffer.getvalue())
    assert table.data_hash == CLEAN_HASH and table.columns[-1].set_aside == "date"


def test_stata_extended_missing_values(write_file):
    frame = FRAME.assign(age=FRAME.age.astype(object).fillna({3: "a", 11: "z"}))
    table = read_content(write_file("dta", frame, missing_user_values={"age": ["a", "z"]}))
    assert table.data_hash == CLEAN_HASH
    assert any("'.a', '.z'" in note.message for note in table.notes)


@pytest.mark.parametrize("file_format", ["xport", "por"])
def test_transport_files_keep_their_values(write_file, file_format):
    table = read_content(write_file(file_format, FRAME.rename(columns=str.upper)))
    assert get_cells(table, "ARM") == FRAME.arm.tolist() and table.columns[3].missing == 2
    assert get_cells(table, "Y") == pytest.approx(FRAME.y.tolist(), rel=1e-12)


def test_sas_data_set_reads_as_the_clean_table():
    content = encode_sas7bdat(FRAME)
    # pandas has a reader of its own, which checks the writer.
    parsed = pd.read_sas(io.BytesIO(content), format="sas7bdat", encoding="utf-8")
    pd.testing.assert_frame_equal(parsed, FRAME, check_dtype=False)
    assert read_content(content).data_hash == CLEAN_HASH
    assert "SAS" in assert_input_error(content[:-100], "unreadable_file")


@pytest.mark.parametrize(
    ("file_format", "limit"),
    [("sav", {"max_rows": 39}), ("dta", {"max_columns": 6}), ("xport", {"max_cells": 279})],
)
def test_statistical_file_over_a_limit_is_rejected(write_file, file_format, limit):
    with pytest.raises(InputError) as error_info:
        read_table(write_file(file_format, FRAME), limits=Limits(**limit))
    assert error_info.value.code == "table_too_large"


def test_truncated_statistical_file_is_rejected(write_file):
    assert "SPSS" in assert_input_error(write_file("sav", FRAME)[:-100], "unreadable_file")


GENOTYPES = np.random.default_rng(0).choice([0, 1, 2, -1], (30, 5), p=[0.4, 0.3, 0.2, 0.1])
PHENOTYPES = [1, 2, 2, 1, -9, 0] * 5


def build_fileset(snp_ids=("rs1", "rs2", "rs3", "rs4", "rs5"), phenotypes=PHENOTYPES):
    """Encode GENOTYPES by PLINK's specification: 2 bits per call, the first in the lowest bits."""
    bits = np.array([0b11, 0b10, 0b00, 0b01])[np.pad(GENOTYPES.T, ((0, 0), (0, 2)))]
    packed = (bits.reshape(5, -1, 4) << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8)
    return {
        "study/a.bed": b"\x6c\x1b\x01" + packed.tobytes(),
        "study/a.bim": "".join(f"1\t{id}\t0\t{100 + i}\tA\tG\n" for i, id in enumerate(snp_ids)),
        "study/a.fam": "".join(
            f"{i // 3} {i} {i % 4} 0 {i % 3} {phenotype}\n"
            for i, phenotype in enumerate(phenotypes)
        ),
        "study/a.log": "",
    }


def test_plink_fileset_gives_allele_counts_as_small_integers():
    table = Table.from_bytes(read_content(build_zip(**build_fileset())).to_bytes())
    names = [column.name for column in table.columns if not column.set_aside]
    assert names == ["SEX", "PHENOTYPE", "rs1", "rs2", "rs3", "rs4", "rs5"]
    assert get_cells(table, "PHENOTYPE")[:6] == ["1", "2", "2", "1", None, None]
    assert get_cells(table, "SEX")[:3] == [None, "1", "2"]
    for name, calls in zip(names[2:], GENOTYPES.T, strict=True):
        assert table.stored[name].data.dtype == np.int8
        assert table.variable(name, "continuous").codes.tolist() == calls.tolist()


def test_plink_quantitative_phenotype_and_unnamed_snps():
    files = build_fileset([".", ".", "rs1", "rs1", "rs2"], [0, -9, -12.123456789] * 10)
    table = read_content(build_zip(**files))
    assert list(table.stored)[6:] == ["1:100", "1:101", "rs1", "rs1 (2)", "rs2"]
    assert get_cells(table, "PHENOTYPE")[:3] == ["0", None, "-12.123456789"]


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs PLINK")
def test_plink_fileset_equals_the_raw_file_that_plink_writes(tmp_path):
    def run_plink(*arguments):
        command = ["plink1.9", *arguments, "--memory", "256", "--out", "a"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    run_plink("--dummy", "50", "8", "0.1", "0.1", "--seed", "1")
    run_plink("--bfile", "a", "--keep-allele-order", "--recode", "A")
    files = {name: (tmp_path / name).read_bytes() for name in ("a.bed", "a.bim", "a.fam")}
    tables = read_content(build_zip(**files)), read_content((tmp_path / "a.raw").read_bytes())
    binary, text = ([get_cells(t, name) for name in t.stored] for t in tables)
    assert binary == text and tables[0].columns[5].missing > 0


def test_invalid_plink_filesets_are_rejected():
    files = build_fileset()
    assert ".fam" in assert_input_error(files["study/a.bed"], "incomplete_fileset")
    for name, content, code, expected_text in [
        ("study/a.bed", files["study/a.bed"][:-1], "unreadable_file", "30 samples"),
        ("study/a.fam", "1 2 3\n", "unreadable_file", "line 1"),
        ("study/b.bed", b"", "ambiguous_archive", "one each"),
    ]:
        assert expected_text in assert_input_error(build_zip(**files | {name: content}), code)
    with pytest.raises(InputError, match="11 columns"):
        read_table(build_zip(**files), limits=Limits(max_columns=10))


def write_parquet(table):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([[1, 2]] * 40),
        pa.array([{"a": 1, "b": "x"}] * 40),
        pa.array([[("key", 1)]] * 40, pa.map_(pa.string(), pa.int8())),
        pa.array([b"\xff\x00", b"\x80"] * 20),
        pa.array([b"\xff\x00", b"\x80\x01"] * 20, pa.binary(2)),
        pa.array([b"\xff", b"\x80"] * 20).dictionary_encode(),
    ],
    ids=lambda cells: str(cells.type),
)
def test_nested_or_binary_parquet_column_is_set_aside(cells):
    table = read_content(write_parquet(pa.table(FRAME).add_column(1, "extra", cells)))
    assert table.data_hash == CLEAN_HASH and "nested_column" in get_note_codes(table)


def test_nested_dataframe_column_is_set_aside_locally_and_in_an_upload():
    frame = FRAME.assign(tags=[["a"]] * 40)
    tables = Table.from_frame(frame), read_content(encode_parquet(frame))
    assert tables[0].notes == tables[1].notes and tables[0].data_hash == CLEAN_HASH


@pytest.mark.parametrize("arrow_type", [pa.string_view(), pa.binary()], ids=str)
def test_parquet_text_of_other_types_is_read(arrow_type):
    table = pa.table(FRAME).set_column(1, "arm", pa.array(FRAME.arm.tolist(), arrow_type))
    assert read_content(write_parquet(table)).data_hash == CLEAN_HASH


def test_pandas_index_is_no_covariate_unless_it_holds_data():
    numbers = np.random.default_rng(0).choice(10**6, 40, replace=False)
    for index in numbers, numbers % 3, pd.Index(numbers, name="tube"):
        assert read_content(FRAME.set_axis(index).to_parquet()).data_hash == CLEAN_HASH
    table = read_content(FRAME.set_index(["sex", "cells"]).to_parquet())
    assert not any(column.set_aside for column in table.columns)


ROWS = [["x", "y", "total"], *([index % 7, index / 4, index * index] for index in range(12))]


def replace_in_sheet(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    sheet = (
        files["xl/worksheets/sheet1.xml"].replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
    )
    assert old in sheet
    return build_zip(**files | {"xl/worksheets/sheet1.xml": sheet.replace(old, new)})


def test_workbook_error_cells_get_the_note_that_csv_gets():
    rows = [*ROWS, [1, "#DIV/0!", "#N/A"]]
    table = read_content(build_workbook(data=rows))
    assert table.notes == read_content(join_lines(*(",".join(map(str, r)) for r in rows))).notes
    assert "missing_tokens" in get_note_codes(table)


def test_formula_without_a_result_is_rejected():
    content = build_workbook(data=[*ROWS[:5], [3, 2.5, "=A6*B6"], *ROWS[5:]])
    assert "C6" in assert_input_error(content, "uncalculated_formula")
    assert_input_error(replace_in_sheet(content, b"<v />", b"<v>0</v>"), "uncalculated_formula")
    calculated = replace_in_sheet(content, b"<v />", b"<v>7.5</v>")
    assert get_cells(read_content(calculated), "total")[4] == 7.5
    empty_text = replace_in_sheet(content, b'r="C6"', b'r="C6" t="str"')
    assert get_cells(read_content(empty_text), "total")[4] is None
    assert_input_error(build_workbook(data=[*ROWS, ["=A13+1"] * 3]), "uncalculated_formula")


def test_formula_outside_the_data_needs_no_result():
    assert read_content(build_workbook(data=[*ROWS, ["Total", "=SUM(B2:B13)"]])).rows == 12
    assert read_content(build_workbook(data=[*ROWS, ["=A13+1"] * 3]), last_row=13).rows == 12


def test_opendocument_formula_without_a_result_is_rejected():
    def format_row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    number = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    formula = '<table:table-cell table:formula="of:=1+1"/>'
    rows = format_row(number(1), number(2)) + format_row(number(3), formula)
    xml = (
        '<office:document-content xmlns:office="urn:office" xmlns:table="urn:table"><office:body>'
        f'<office:spreadsheet><table:table table:name="data">{rows}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    files = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": xml}
    content = build_zip(**files | {"META-INF/manifest.xml": "<manifest/>"})
    assert "row 2" in assert_input_error(content, "uncalculated_formula", header_row=0)


def test_workbook_duration_is_a_number_of_seconds():
    rows = [["time", "y"], *([datetime.timedelta(hours=h), h / 2] for h in (1, 2, 30))]
    assert get_cells(read_content(build_workbook(data=rows)), "time") == [3600, 7200, 108_000]
