"""Reading a PLINK binary fileset: .bed, .bim and .fam."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.compact import MISSING_INT8, wrap_int8_columns
from raid_engine.table.options import Limits
from raid_engine.table.structure.pedigree import PEDIGREE_NAMES
from raid_engine.table.structure.raw_table import (
    RawTable,
    build_raw_table,
    number_repeated_names,
)
from raid_engine.table.text import quote_values

BED_SIGNATURE = b"\x6c\x1b\x01"
FILESET_SUFFIXES = (".bed", ".bim", ".fam")
_BLOCK_CELLS = 1 << 20
_MISSING_GENOTYPE = -127
"""bed-reader's int8 value for a missing call."""


def check_fileset_shape(files: Mapping[str, bytes], limits: Limits) -> None:
    """Raise InputError if the .fam and .bim files describe too large a table."""
    sample_count, snp_count = (
        files[suffix].strip().count(b"\n") + 1 for suffix in (".fam", ".bim")
    )
    limits.check_shape(sample_count, snp_count + len(PEDIGREE_NAMES), snp_count)


def read_plink_fileset(files: Mapping[str, bytes]) -> RawTable:
    """Return the table that `plink --recode A` writes, with each SNP named by its id.

    `files` is keyed by suffix. A genotype is the count of the .bim file's first allele, as int8.
    """
    from bed_reader import open_bed

    samples, snps = (_split_records(files[suffix], suffix) for suffix in (".fam", ".bim"))
    expected_size = len(BED_SIGNATURE) + len(snps) * ((len(samples) + 3) // 4)
    if not files[".bed"].startswith(BED_SIGNATURE) or len(files[".bed"]) != expected_size:
        detail = f"the .bed file is not a SNP-major file of {expected_size:,} bytes, as"
        detail += f" {len(samples):,} samples (.fam) and {len(snps):,} SNPs (.bim) require"
        raise InputError("unreadable_file", detail)
    with TemporaryDirectory() as directory:  # bed-reader reads only from a path.
        path = Path(directory, "genotypes.bed")
        path.write_bytes(files[".bed"])
        with open_bed(path, len(samples), len(snps), num_threads=1) as bed:
            genotypes = bed.read(dtype="int8", order="F")
    columns = [pa.array(cells, pa.string()) for cells in zip(*samples, strict=True)]
    for calls in np.array_split(genotypes.T, math.ceil(genotypes.size / _BLOCK_CELLS)):
        np.putmask(calls, calls == _MISSING_GENOTYPE, MISSING_INT8)
    columns += wrap_int8_columns(genotypes.T)
    ids = [f"{snp[0]}:{snp[3]}" if snp[1] == "." else snp[1] for snp in snps]
    message = "Each SNP was read as the count of the first allele in the .bim file."
    if repeated_ids := [name for name, count in Counter(ids).items() if count > 1]:
        message += f" Repeated ids were numbered: {quote_values(repeated_ids)}."
    raw_table = build_raw_table(number_repeated_names(PEDIGREE_NAMES + ids), columns)
    return raw_table._replace(notes=[Note(code="plink_fileset", message=message)])


def _split_records(data: bytes, suffix: str) -> list[list[str]]:
    """Split a .fam or .bim file. bed-reader would round the phenotype to single precision."""
    records = [line.split() for line in data.decode("utf-8-sig").strip().splitlines() or [""]]
    for number, record in enumerate(records, 1):
        if len(record) != 6:
            detail = f"line {number} of the {suffix} file has {len(record)} fields, not 6"
            raise InputError("unreadable_file", detail)
    return records
