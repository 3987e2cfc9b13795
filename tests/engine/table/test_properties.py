"""Property tests: random tables round-trip, and corrupt files raise only InputError."""

import csv
import io
import random
from contextlib import suppress

import pytest

from raid_engine import InputError, Table
from tests.engine.table.simulated import CLEAN_CSV, get_cells, read_content, simulate_cohort

LABELS = ["red", "None", "a, b", "c; d", 'so "called"', "Größe", "x|y", "µ 5", "=A1", "it's"]
NAMES = ["age", "dose (mg)", "a,b", "c;d", "Größe", "IL-6", "% fat", "2h glucose", 'the "x"', "y"]


def generate_table(rng):
    row_count = rng.randint(12, 60)

    def generate_numbers(decimals, scale):
        return [round(rng.gauss(rng.choice([0, scale]), scale), decimals) for _ in range(row_count)]

    def generate_labels():
        levels = rng.sample(LABELS, rng.randint(2, 4))
        return levels + rng.choices(levels, k=row_count - len(levels))

    first, *other_names = rng.sample(NAMES, rng.randint(2, 8))
    table = {first: generate_numbers(2, 5)}  # Complete, and fixes the decimal separator.
    for name in other_names:
        cells = rng.choice(
            [generate_labels(), generate_numbers(rng.choice([0, 1, 3, 6]), 10 ** rng.randint(0, 6))]
        )
        table[name] = [None if rng.random() < 0.1 else cell for cell in cells]
    return dict(rng.sample(list(table.items()), len(table)))


def encode_in_random_dialect(rng, table):
    decimal = rng.choice(".,")
    thousands = rng.choice(["", "", "\xa0", "." if decimal == "," else ","])
    missing_tokens, padding = (
        rng.sample(["", "NA", "n/a", "NaN", "#N/A", "NULL", "."], 2),
        rng.choice(["", " "]),
    )

    def format_cell(cell):
        if isinstance(cell, float):
            digits = f"{cell:,}".removesuffix(".0")
            return digits.translate({ord(","): thousands, ord("."): decimal})
        return rng.choice(missing_tokens) if cell is None else cell + padding

    rows = [list(table), *([*map(format_cell, row)] for row in zip(*table.values(), strict=True))]
    if rng.random() < 0.25:
        rows = [[index or "", *row] for index, row in enumerate(rows)]
    if rng.random() < 0.3:
        rows.insert(rng.randrange(2, len(rows)), rng.choice([[], [""] * len(rows[0])]))
    if rng.random() < 0.3:
        rows = [["Results of the spring run"], ["Operator", "K"], [], *rows]
    buffer = io.StringIO()
    csv.writer(
        buffer,
        # Between semicolons, a column of only such numbers as 6,412 is ambiguous.
        delimiter=rng.choice(",\t|" if thousands == "," else ",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(rows)
    return buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100)])
def test_random_tables_round_trip_in_random_dialects(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        expected = generate_table(rng)
        table = read_content(encode_in_random_dialect(rng, expected))
        assert {c.name: get_cells(table, c.name) for c in table.columns} == expected, seed
        assert (
            read_content(Table.from_bytes(table.to_bytes()).to_csv()).data_hash == table.data_hash
        ), seed


CORRUPTION_BYTES = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"<",
    b"-",
    b"e999",
    b" ",
    b"inf",
    b"{",
]


def corrupt_bytes(rng, data):
    data = bytearray(data[: rng.choice([12, 100, 300, len(data)])])
    for _ in range(rng.randint(1, 6)):
        index = rng.randrange(len(data) + 1)
        replacement = rng.choice(CORRUPTION_BYTES)
        data[index : index + rng.choice([0, len(replacement), len(replacement), 9])] = replacement
    return bytes(data)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN_CSV.encode(),
        simulate_cohort().to_json(orient="records").encode(),
        simulate_cohort().to_parquet(),
    ],
    ids=["csv", "json", "parquet"],
)
def test_corrupt_file_gives_a_table_or_an_input_error(data):
    rng = random.Random(0)
    for _ in range(150):
        with suppress(InputError):
            table = read_content(corrupt_bytes(rng, data))
            assert Table.from_bytes(table.to_bytes()).to_csv() == table.to_csv()
