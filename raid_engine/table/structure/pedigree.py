"""The pedigree columns with which every PLINK table starts."""

import numpy as np

from raid_engine.table.inference.plain_numbers import parse_plain_numbers
from raid_engine.table.structure.raw_table import ColumnMetadata, RawTable
from raid_engine.table.text import MISSING_TOKENS

PEDIGREE_NAMES = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]


def annotate_pedigree_columns(raw_table: RawTable) -> RawTable:
    """Declare PLINK's identifiers and missing codes, if the table starts with its columns."""
    if raw_table.names[:4] != PEDIGREE_NAMES[:4]:
        return raw_table
    metadata = dict.fromkeys(PEDIGREE_NAMES[:4], ColumnMetadata(set_aside="identifier"))
    if raw_table.names[:6] == PEDIGREE_NAMES:
        phenotypes = parse_plain_numbers(raw_table.columns[5], MISSING_TOKENS)
        numbers = phenotypes.values if phenotypes else np.empty(0)
        values = set(numbers[~np.isnan(numbers)].tolist())
        # Beside 1 (control) and 2 (case), 0 is missing too.
        is_case_control = {1, 2} <= values <= {-9, 0, 1, 2}
        metadata["PHENOTYPE"] = ColumnMetadata(missing_codes=(-9, 0) if is_case_control else (-9,))
        metadata["SEX"] = ColumnMetadata(missing_codes=(-9, 0))
    return raw_table._replace(metadata={**raw_table.metadata, **metadata})
