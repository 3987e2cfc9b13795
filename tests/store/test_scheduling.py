from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, update

from raid_store.database import DatabaseTime
from raid_store.runs import get_run
from raid_store.scheduling import ClaimPolicy, count_claimable_runs, measure_active_seconds
from raid_store.schema import runs
from raid_store.transitions import cancel_run, claim_next_run, enforce_deadlines
from tests.support.calls import (
    QUICK_SPEC,
)


def update_run(database, id, **values):
    with database.connect() as connection:
        connection.execute(update(runs).where(runs.c.id == id).values(values))


def test_concurrent_claims_respect_each_owners_cap(database, enqueue):
    for owner in ["busy"] * 8 + ["other"]:
        enqueue(owner=owner)

    def claim(worker_index):
        return claim_next_run(database, 600, ClaimPolicy(str(worker_index), max_running_runs=2))

    with ThreadPoolExecutor(8) as pool:
        claims = sorted(filter(None, pool.map(claim, range(8))), key=lambda claim: claim.owner)
    assert [claim.owner for claim in claims] == ["busy", "busy", "other"]
    assert count_claimable_runs(database, max_running_runs=2) == 0
    cancel_run(database, "busy", claims[0].id)
    assert claim(0).owner == "busy"


def test_worker_claims_only_what_fits_its_memory(database, enqueue):
    ids = [enqueue() for _ in range(4)]
    with database.connect() as connection:
        assert all(connection.scalars(select(runs.c.memory_bytes)))
    for id, memory_bytes in zip(ids, [60, 40, 150, 1], strict=True):
        update_run(database, id, memory_bytes=memory_bytes)
    first, second = ClaimPolicy("first", 100), ClaimPolicy("second", 100)

    assert [claim_next_run(database, 600, first).id for _ in range(2)] == ids[:2]
    cancel_run(database, "lab", ids[0])
    assert claim_next_run(database, 600, first) is None
    assert claim_next_run(database, 600, second).id == ids[2]
    assert claim_next_run(database, 600, second) is None
    assert claim_next_run(database, 600, first).id == ids[3]


def test_parents_deadline_excludes_time_in_the_queue(database, enqueue):
    spec = QUICK_SPEC | {"method": "sensitivity", "grid": {"M": [1, 2, 3, 4]}}
    id = enqueue(spec, deadline_seconds=1000)
    children = [claim_next_run(database, 600).id for _ in range(3)]
    update_run(database, id, started_at=DatabaseTime(-9000))
    for child, (start, end) in zip(children, [(-9000, -8600), (-8900, -8700)], strict=False):
        times = {"started_at": DatabaseTime(start), "finished_at": DatabaseTime(end)}
        update_run(database, child, status="succeeded", **times)
    update_run(database, children[2], started_at=DatabaseTime(-500))
    with database.connect() as connection:
        assert measure_active_seconds(connection, id) == pytest.approx(400 + 500, abs=10)
    enforce_deadlines(database)
    assert get_run(database, "lab", id).status == "running"

    update_run(database, children[2], started_at=DatabaseTime(-700))
    enforce_deadlines(database)
    assert get_run(database, "lab", id).error.code == "deadline_exceeded"
