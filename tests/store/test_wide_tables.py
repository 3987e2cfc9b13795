"""A table with over `MAX_LISTED_COLUMNS` columns has abbreviated lists."""

import numpy as np
import pandas as pd
import pytest

from raid_engine import Table
from raid_engine.methods.dispatch import prepare_study
from raid_store.datasets import Dataset, get_or_add_dataset, list_datasets, load_dataset_json
from raid_store.pagination import Pagination
from raid_store.runs import get_run

COLUMN_COUNT = 301
SPEC = {"method": "screen", "response": "y"}


@pytest.fixture(autouse=True)
def lower_threshold(monkeypatch):
    for module in "raid_engine.methods.abbreviation", "raid_store.datasets":
        monkeypatch.setattr(f"{module}.MAX_LISTED_COLUMNS", COLUMN_COUNT - 1)


@pytest.fixture(scope="module")
def table():
    """Half of the SNPs are monomorphic, so that a note names 150 columns."""
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, [0.4, 0] * 150, size=(60, 300))
    return Table.from_frame(pd.DataFrame(genotypes).add_prefix("é").assign(y=rng.normal(size=60)))


def test_page_abbreviates_a_dataset_that_is_whole_by_itself(database, table):
    id = get_or_add_dataset(database, "lab", "genome", table)
    whole = Dataset.model_validate_json(load_dataset_json(database, "lab", id))
    assert (whole.columns, whole.notes) == (table.columns, table.notes)
    (listed,) = list_datasets(database, "lab", Pagination()).items
    assert (listed.column_count, listed.columns) == (COLUMN_COUNT, table.columns[:100])
    assert [max(len(note.columns) for note in each.notes) for each in (whole, listed)] == [150, 100]
    assert listed.model_copy(update={"columns": whole.columns, "notes": whole.notes}) == whole


def test_run_omits_default_covariates_and_keeps_requested_ones(database, enqueue):
    assert get_run(database, "lab", enqueue(SPEC)).spec.covariates is None
    id = enqueue(SPEC | {"covariates": ["é0", "é2"]})
    assert get_run(database, "lab", id).spec.covariates == ["é0", "é2"]


def test_abbreviated_result_has_a_spec_that_gives_it_again(table):
    result = prepare_study(table, SPEC).build_result("")
    assert (result.spec.covariates, result.covariate_count) == (None, 150)
    assert [use.name for use in result.columns] == [*list(table.stored)[:100], "y"]
    assert prepare_study(table, result.spec).build_result("") == result
