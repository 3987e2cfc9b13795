"""Files past each default limit are refused by name, within a small bound on the parser."""

import gzip
import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from tests.support.calls import read_json
from tests.support.stack import Stack


def repeat_gzipped(prefix, unit, megabytes):
    """Return `prefix` and then `unit` repeated, as concatenated gzip members."""
    return gzip.compress(prefix) + gzip.compress(unit * (10**6 // len(unit))) * megabytes


def build_zip(contents_by_name):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return sink.getvalue()


def build_sparse_workbook():
    workbook, sink = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(sink)
    return sink.getvalue()


def build_sparse_json():
    return b"\n".join(b'{"x%d":1}' % index for index in range(500_000))


def build_statistical_file(write_file, **options):
    """Return a file of one column, extended to 6,000,000 rows without declaring their number."""
    with TemporaryDirectory() as directory:
        write_file(pd.DataFrame({"a": np.zeros(10)}), path := Path(directory, "table"), **options)
        content = bytearray(path.read_bytes())
    if content.startswith(b"$FL2"):
        content[80:84] = b"\xff" * 4  # SPSS's case count: -1 means unknown
    return bytes(content) + bytes(8 * 6_000_000)


def build_stata_file():
    sink = io.BytesIO()
    pd.DataFrame({"a": np.zeros(6_000_000, np.int8)}).to_stata(sink, write_index=False)
    return sink.getvalue()


def build_plink_fileset():
    """Return 800,000 SNPs of 2,000 people, whose .bed file exceeds the parser's memory."""
    bed = b"\x6c\x1b\x01".ljust(3 + 500 * 800_000, b"\0")
    return build_zip(
        {"a.bed": bed, "a.bim": b"1 rs 0 1 A G\n" * 800_000, "a.fam": b"F I 0 0 0 1\n" * 2000}
    )


FILES = {
    "JSON rows": (lambda: repeat_gzipped(b"[", b"{},", 900), "5,000,000 rows"),
    "JSON columns": (lambda: repeat_gzipped(b"[{", b'"a":1,', 900), "200,000 columns"),
    "JSON lists": (lambda: repeat_gzipped(b"[", b"[],", 900), "list of records"),
    "JSON Lines keys": (build_sparse_json, "at most"),
    "CSV rows": (lambda: repeat_gzipped(b"a,b\n", b"1,2\n", 900), "5,000,000 rows"),
    "CSV columns": (lambda: repeat_gzipped(b"a", b",b", 900), "200,000 columns"),
    "CSV cells": (lambda: repeat_gzipped(b"", b"1," * 999 + b"1\n", 900), "100,000,000 cells"),
    "plain CSV": (lambda: b"1,2\n" * 20_000_000, "5,000,000 rows"),
    "zipped CSV": (lambda: build_zip({"table.csv": b"1,2\n" * 20_000_000}), "5,000,000 rows"),
    "unpacked bytes": (lambda: repeat_gzipped(b"", b"x" * 999 + b"\n", 1200), "1,073,741,824"),
    "one cell": (lambda: repeat_gzipped(b"", b"\0", 900), "in one cell"),
    "Parquet": (lambda: pd.DataFrame({"a": np.zeros(6_000_000)}).to_parquet(), "5,000,000"),
    "workbook": (build_sparse_workbook, "too many cells"),
    "SPSS": (lambda: build_statistical_file(pyreadstat.write_sav), "5,000,000"),
    "Stata": (build_stata_file, "5,000,000"),
    "SAS": (
        lambda: build_statistical_file(pyreadstat.write_xport, file_format_version=5),
        "5,000,000",
    ),
    "PLINK": (build_plink_fileset, "200,000"),
}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    directory = tmp_path_factory.mktemp("oversized")
    with (
        Stack(directory, max_parse_memory_bytes=300 * 10**6) as stack,
        stack.create_client() as http,
    ):
        yield http


@pytest.mark.parametrize("name", FILES)
def test_oversized_file_is_refused_before_it_fills_memory(http, name):
    build_file, cause = FILES[name]
    assert cause in read_json(http.post("/v1/datasets", content=build_file()), 422)["detail"]
