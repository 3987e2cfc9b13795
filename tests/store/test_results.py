import random

import pytest
from sqlalchemy import func, select, update

from raid_store import schema
from raid_store.blobs import BLOCK_BYTES
from raid_store.datasets import load_table
from raid_store.deletion import delete_dataset, delete_run, prune_draws
from raid_store.errors import Conflict, NotReady
from raid_store.results import SerializedOutcome, load_result_json, open_draws
from raid_store.transitions import claim_next_run, complete_run

DRAWS = random.Random(0).randbytes(3 * BLOCK_BYTES + 17)


@pytest.fixture
def run(database, enqueue):
    enqueue()
    claim = claim_next_run(database, 600)
    complete_run(database, claim, SerializedOutcome(b"a result that must not linger", DRAWS, {}))
    return claim


def test_draws_round_trip_in_blocks(database, run):
    draws = open_draws(database, "lab", run.id)
    blocks = list(draws.blocks)
    assert (draws.size, len(blocks), b"".join(blocks)) == (len(DRAWS), 4, DRAWS)


def test_deleting_draws_during_a_read_raises_conflict(database, run):
    blocks = open_draws(database, "lab", run.id).blocks
    next(blocks)
    delete_run(database, "lab", run.id)
    with pytest.raises(Conflict, match="deleted"):
        list(blocks)


def test_pruning_deletes_only_old_draws_and_keeps_the_result(database, run):
    assert prune_draws(database, days=1) == []
    assert prune_draws(database, days=0, dry_run=True) == [len(DRAWS)]
    assert prune_draws(database, days=0) == [len(DRAWS)]
    assert prune_draws(database, days=0) == []
    with pytest.raises(Conflict, match="pruned"):
        open_draws(database, "lab", run.id)
    assert load_result_json(database, "lab", run.id)
    with database.connect() as connection:
        assert connection.scalar(select(func.count()).select_from(schema.draw_blocks)) == 0


def test_deleting_a_dataset_deletes_all_dependent_data(database, run, tmp_path):
    delete_dataset(database, "lab", run.dataset_id, cascade=True)
    with database.connect() as connection:
        nonempty_tables = {
            table.name
            for table in schema.metadata.sorted_tables
            if connection.scalar(select(table))
        }
    assert nonempty_tables == {"tallies"}
    if database.is_sqlite:
        on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        assert len(on_disk) < BLOCK_BYTES
        assert b"linger" not in on_disk


def test_newer_storage_format_is_rejected(database, run):
    with database.connect() as connection:
        for table in schema.datasets, schema.results:
            connection.execute(update(table).values(format=schema.STORAGE_FORMAT + 1))
    with pytest.raises(NotReady, match="later version"):
        load_table(database, "lab", run.dataset_id)
    with pytest.raises(NotReady, match="later version"):
        load_result_json(database, "lab", run.id)
