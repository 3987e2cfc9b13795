import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from raid_store import transitions
from raid_store.deletion import delete_run
from raid_store.errors import Conflict
from raid_store.fan_out import load_pieces
from raid_store.metrics import read_totals
from raid_store.results import SerializedOutcome, load_result_json, open_draws
from raid_store.runs import RunError, RunFilter, get_run, list_runs
from raid_store.schema import results, runs
from raid_store.transitions import (
    cancel_run,
    claim_next_run,
    complete_run,
    fail_run,
    recover_lost_runs,
    release_run,
    renew_lease,
)
from tests.support.calls import QUICK_SPEC
from tests.support.stack import wait_until

LONG_LEASE, EXPIRED_LEASE = 600, -1
ERROR = RunError(code="internal_error", detail="it broke", fault="service")
THREE_CHILD_SPEC = QUICK_SPEC | {"method": "sensitivity", "grid": {"k0": [0.1, 1, 10]}}


def build_marked_outcome(claim):
    return SerializedOutcome(f"{claim.id} {claim.attempt}".encode(), b"draws", {"sampler": 1.0})


def count_rows(database, table):
    with database.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_concurrent_workers_claim_each_run_once(database, enqueue):
    ids = [enqueue() for _ in range(30)]

    def drain_queue(_):
        return [claim.id for claim in iter(lambda: claim_next_run(database, LONG_LEASE), None)]

    with ThreadPoolExecutor(6) as pool:
        assert sorted(id for claimed in pool.map(drain_queue, range(6)) for id in claimed) == ids


def test_stale_claim_has_no_effect(database, enqueue):
    id = enqueue()
    stale = claim_next_run(database, EXPIRED_LEASE)
    recover_lost_runs(database)
    current = claim_next_run(database, LONG_LEASE)

    assert not renew_lease(database, stale, LONG_LEASE, "sampler", 0.5)
    complete_run(database, stale, build_marked_outcome(stale))
    fail_run(database, stale, ERROR)
    release_run(database, stale)
    assert get_run(database, "lab", id).status == "running"

    complete_run(database, current, build_marked_outcome(current))
    complete_run(database, current, build_marked_outcome(stale))
    assert load_result_json(database, "lab", id) == f"{id} 2".encode()


def test_expired_lease_renewed_before_recovery_is_kept(database, enqueue):
    id = enqueue()
    assert renew_lease(
        database, claim_next_run(database, EXPIRED_LEASE), LONG_LEASE, "sampler", 0.5
    )
    recover_lost_runs(database)
    run = get_run(database, "lab", id)
    assert (run.status, run.progress.stage, run.progress.fraction) == ("running", "sampler", 0.5)


def test_three_lost_attempts_fail_a_run_and_releases_do_not_count(database, enqueue):
    id = enqueue()
    for _ in range(3):
        release_run(database, claim_next_run(database, LONG_LEASE))
        claim_next_run(database, EXPIRED_LEASE)
        recover_lost_runs(database)
    run = get_run(database, "lab", id)
    assert (run.status, run.attempt) == ("failed", 6)
    assert (run.error.code, run.error.fault) == ("worker_lost", "service")
    totals = read_totals(database)
    assert (
        totals.get_counter("retry", "lost")[0],
        totals.get_counter("retry", "handed_back")[0],
    ) == (2, 3)


def test_deadline_applies_only_to_started_runs(database, enqueue):
    late, timely, queued = enqueue(deadline_seconds=0.01), enqueue(), enqueue(deadline_seconds=0.01)
    claim_next_run(database, LONG_LEASE), claim_next_run(database, LONG_LEASE)
    wait_until(
        lambda: transitions.enforce_deadlines(database) or get_run(database, "lab", late).error
    )
    assert get_run(database, "lab", late).error.code == "deadline_exceeded"
    assert [get_run(database, "lab", id).status for id in (timely, queued)] == [
        "running",
        "queued",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_run_ends_once_under_random_transitions(database, enqueue, seed):
    rng, ids, claims, ended_runs = random.Random(seed), [enqueue() for _ in range(10)], [], {}
    operations = [
        lambda claim: complete_run(database, claim, build_marked_outcome(claim)),
        lambda claim: fail_run(database, claim, ERROR),
        lambda claim: cancel_run(database, "lab", claim.id),
        *[lambda claim: release_run(database, claim), lambda _: recover_lost_runs(database)] * 3,
        lambda claim: renew_lease(
            database, claim, rng.choice([LONG_LEASE, EXPIRED_LEASE]), "sampler", 0
        ),
    ]
    for _ in range(120):
        if claim := claim_next_run(database, rng.choice([LONG_LEASE, EXPIRED_LEASE])):
            claims.append(claim)
        rng.choice(operations)(rng.choice(claims))
        for run in list_runs(database, "lab", RunFilter()).items:
            if run.finished_at or run.id in ended_runs:
                assert ended_runs.setdefault(run.id, run) == run
    succeeded = [run for run in ended_runs.values() if run.status == "succeeded"]
    assert 0 < len(ended_runs) <= len(ids)
    assert count_rows(database, results) == len(succeeded)
    for run in succeeded:
        assert load_result_json(database, "lab", run.id) == f"{run.id} {run.attempt}".encode()


def complete_piece(database, claim):
    complete_run(database, claim, SerializedOutcome(bytes([claim.piece_index]), None, {}))


def get_progress(database, id):
    run = get_run(database, "lab", id)
    return run.status, run.progress.stage, run.progress.fraction


def test_pieces_that_finish_together_queue_one_final_child(database, enqueue):
    id = enqueue(THREE_CHILD_SPEC)
    claims = [claim_next_run(database, LONG_LEASE) for _ in range(3)]
    assert claim_next_run(database, LONG_LEASE) is None
    complete_piece(database, claims[2])
    assert get_progress(database, id) == ("running", "priors", pytest.approx(1 / 3))
    renew_lease(database, claims[0], LONG_LEASE, "priors", 0.5)
    renew_lease(database, claims[1], LONG_LEASE, "prepare", 0.9)
    assert get_progress(database, id) == ("running", "priors", pytest.approx(1.5 / 3))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(complete_piece, [database] * 2, claims))
    assert [run.status for run in list_runs(database, "lab", RunFilter()).items] == ["running"]

    final_child = claim_next_run(database, LONG_LEASE)
    assert final_child.is_final_child
    assert claim_next_run(database, LONG_LEASE) is None
    assert load_pieces(database, id).contents == (b"\0", b"\1", b"\2")
    renew_lease(database, final_child, LONG_LEASE, "verdict", 0.25)
    assert get_progress(database, id) == ("running", "verdict", 0.25)

    complete_run(database, final_child, build_marked_outcome(final_child))
    assert get_progress(database, id) == ("succeeded", "done", 1)
    assert b"".join(open_draws(database, "lab", id).blocks) == b"draws"
    assert (count_rows(database, runs), count_rows(database, results)) == (1, 1)
    assert read_totals(database).get_counter("ended", "succeeded")[0] == 1


def test_lost_child_repeats_no_other_and_final_child_precedes_later_runs(database, enqueue):
    id = enqueue(THREE_CHILD_SPEC)
    enqueue()
    for expected_index in 0, 1, 2, None:
        lost = claim_next_run(database, EXPIRED_LEASE)
        recover_lost_runs(database)
        assert get_run(database, "lab", id).status == "running"
        current = claim_next_run(database, LONG_LEASE)
        assert (current.root_id, current.piece_index, current.attempt) == (id, expected_index, 2)
        for claim in lost, current:
            complete_run(database, claim, build_marked_outcome(claim))
    assert load_result_json(database, "lab", id) == f"{current.id} 2".encode()


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_parent_that_ends_stops_all_its_children(database, enqueue, ending):
    id = enqueue(THREE_CHILD_SPEC)
    first, second = claim_next_run(database, LONG_LEASE), claim_next_run(database, LONG_LEASE)
    if ending == "cancelled":
        cancel_run(database, "lab", id)
    else:
        fail_run(database, first, ERROR)
    assert not renew_lease(database, second, LONG_LEASE, "sampler", 0)
    assert claim_next_run(database, LONG_LEASE) is None
    with pytest.raises(Conflict, match=ending):
        load_result_json(database, "lab", id)


def test_deleted_run_stores_no_result(database, enqueue):
    id = enqueue()
    claim = claim_next_run(database, LONG_LEASE)
    delete_run(database, "lab", id)
    complete_run(database, claim, build_marked_outcome(claim))
    assert count_rows(database, results) == 0
