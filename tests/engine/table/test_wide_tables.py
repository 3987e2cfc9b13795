"""The fast paths for genotypes give the table that the general reader gives."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.genotypes import simulate_unlinked_calls
from benchmarks.wide_tables import encode_fileset, zip_fileset
from raid_engine import InputError, Table, read_table
from raid_engine.table import Limits
from raid_engine.table.readers import delimited, genotype_text, parquet
from tests.engine.table.simulated import get_cells, read_content

ROW_COUNT, SNP_COUNT = 30, 500
GENOTYPES = simulate_unlinked_calls(np.random.default_rng(0), ROW_COUNT, SNP_COUNT, 0.05)


def build_frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(np.where(GENOTYPES < 0, np.nan, GENOTYPES).T).add_prefix("rs")
    frame.insert(0, "sample", [f"S{index}" for index in range(ROW_COUNT)])
    calls = np.arange(ROW_COUNT) % 3
    others = {
        "batch": calls,
        "id": calls,
        "centred": calls - 1,
        "coded": np.where(np.arange(ROW_COUNT) % 7 == 0, -9, calls),
        "homozygous": calls // 2 * 2,
        "constant": 1,
        "empty": np.nan,
        "age": rng.integers(20, 70, ROW_COUNT),
        "late_fraction": np.append(calls[1:], 1.5),
        "late_hundred": np.append(calls[1:], 120),
        "città": rng.choice(["Forlì", "Roma"], ROW_COUNT),
        "y": rng.normal(size=ROW_COUNT).round(2),
    }
    return frame.assign(**others)


FRAME = build_frame()
CSV = FRAME.to_csv(index=False, float_format="%g", na_rep="NA")


def assert_equal_tables(table, expected):
    assert (table.columns, table.notes) == (expected.columns, expected.notes)
    assert (table.data_hash, table.to_csv()) == (expected.data_hash, expected.to_csv())


@pytest.mark.parametrize(
    ("text", "is_compact"),
    [
        (CSV, True),
        (CSV.rstrip(), True),
        (CSV.replace("\n", "\r\n") + "\r\n", True),
        (CSV.replace(",", "\t").replace("\tNA", "\t."), True),
        (CSV.replace(",", " "), True),
        (CSV.replace(",", ";").replace(".", ","), True),
        (CSV.replace("\nS3,", '\n"S3",').replace("rs300,", '"rs,300",'), True),
        (FRAME.to_csv(), True),
        (CSV.replace("\nS3,", '\n"S,3",'), False),
        (CSV.replace("\n", "\r"), False),
        ("Genotypes\n" + CSV, False),
        (CSV + "," * (FRAME.shape[1] - 1), False),
        (CSV + CSV.partition("\n")[0], False),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_genotype_text_reads_as_any_other_text(text, is_compact, monkeypatch):
    monkeypatch.setattr(genotype_text, "_BLOCK_CHARACTERS", 4000)
    # Only a table that was parsed to int8 fits this limit.
    limits = Limits(max_cells=FRAME.size * 6 // 10) if is_compact else None
    table = read_table(text.encode(), limits=limits)
    monkeypatch.setattr(delimited, "split_genotype_text", lambda *_: None)
    assert_equal_tables(table, read_content(text))


def test_parquet_and_frames_read_as_text(monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 100 * ROW_COUNT)
    expected = read_content(FRAME.to_csv(index=False, quoting=1))
    assert_equal_tables(Table.from_frame(FRAME), expected)
    for content in FRAME.to_parquet(), parquet.encode_parquet(FRAME):
        table = read_table(content, limits=Limits(max_cells=FRAME.size // 6))
        assert_equal_tables(table, expected)


@pytest.mark.parametrize("value", [-128, 128, 256, 0.5, np.inf, -np.inf, 1e300])
def test_a_number_outside_int8_is_kept(value):
    numbers = [*range(-120, 120, 10), value]
    table = Table.from_frame(pd.DataFrame({"dose": numbers}))
    assert get_cells(table, "dose") == numbers


def test_a_genotype_counts_as_an_eighth_of_a_cell():
    content = zip_fileset(encode_fileset(GENOTYPES, np.arange(ROW_COUNT) % 2 + 1))
    cell_count = ROW_COUNT * 6 + GENOTYPES.size // 8
    assert read_table(content, limits=Limits(max_cells=cell_count)).rows == ROW_COUNT
    with pytest.raises(InputError, match="counting 8 genotypes as one"):
        read_table(content, limits=Limits(max_cells=cell_count - 1))
    Limits().check_shape(2000, 100_006, compact_count=100_000)


@pytest.mark.parametrize("method", ["to_parquet", "to_csv"])
def test_a_wide_table_of_measurements_counts_in_full(method):
    content = getattr(FRAME.filter(like="rs") + 0.5, method)(index=False)
    data = content.encode() if isinstance(content, str) else content
    with pytest.raises(InputError, match="at most 14,999 are read"):
        read_table(data, limits=Limits(max_cells=GENOTYPES.size - 1))


def test_the_hash_is_that_of_float64_values():
    table, digest = Table.from_frame(FRAME[["y", "rs0", "rs1", "centred"]]), hashlib.sha256()
    for column in table.columns:
        values = FRAME[column.name].astype("<f8")
        digest.update(json.dumps([column.name, column.type, None]).encode())
        digest.update(np.packbits(values.isna()).tobytes() + values.dropna().to_numpy().tobytes())
    assert table.data_hash == digest.hexdigest()


def test_a_table_of_several_stored_batches_round_trips(monkeypatch):
    monkeypatch.setattr("raid_engine.table.serialization._BATCH_CELLS", 7 * ROW_COUNT)
    table = read_content(CSV)
    assert_equal_tables(Table.from_bytes(table.to_bytes()), table)
