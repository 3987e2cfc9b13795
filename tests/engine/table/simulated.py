"""A small simulated table, and helpers that read files and inspect the result."""

import csv
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from raid_engine import InputError, read_table
from raid_engine.table import ReadOptions


def simulate_cohort(row_count=40):
    rng = np.random.default_rng(7)
    frame = pd.DataFrame(
        {
            "sex": rng.choice(["Female", "Male"], row_count),
            "arm": rng.choice(["None", "Drug A", "Drug B"], row_count),
            "pain": rng.choice(["mild", "moderate", "severe"], row_count),
            "age": rng.integers(20, 80, row_count).astype(float),
            "iron µg/L": rng.lognormal(3, 1, row_count).round(2),
            "cells": rng.integers(90_000, 400_000, row_count),
            "y": rng.normal(5, 1, row_count).round(3),
        }
    )
    frame.loc[[3, 11], "age"] = np.nan
    return frame


CLEAN_CSV = simulate_cohort().to_csv(index=False)
CLEAN_LINES = CLEAN_CSV.splitlines()


def read_content(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return read_table(data, options=ReadOptions(**options))


def assert_input_error(content, code, **options):
    with pytest.raises(InputError) as error_info:
        read_content(content, **options)
    assert error_info.value.code == code, error_info.value.detail
    return error_info.value.detail


def get_note_codes(table):
    return {note.code for note in table.notes}


def get_cells(table, name):
    """Return a column's numbers or labels, with None for missing."""
    variable = table.variable(name)
    return [
        None if np.isnan(value) else variable.levels[int(value)] if variable.levels else value
        for value in variable.values.tolist()
    ]


def build_column_csv(cells, name="v", separator=","):
    """Return CSV with `cells` as its first column and integers as its second."""
    buffer = io.StringIO()
    rows = [(cell, index * 7 % 5) for index, cell in enumerate(cells)]
    csv.writer(buffer, delimiter=separator).writerows([(name, "other"), *rows])
    return buffer.getvalue()


def join_lines(*rows):
    return "\n".join(rows) + "\n"


def build_zip(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(merged=(), **sheets):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    workbook.save(buffer)
    return buffer.getvalue()
