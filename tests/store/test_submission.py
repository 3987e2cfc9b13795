from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from raid_engine import InputError
from raid_store.errors import QueueFull
from raid_store.runs import get_run
from raid_store.scheduling import count_claimable_runs
from raid_store.transitions import claim_next_run
from tests.support.calls import QUICK_SPEC

SENSITIVITY = QUICK_SPEC | {"method": "sensitivity"}


def test_a_hundred_runs_of_one_owner_do_not_starve_another(database, enqueue):
    for _ in range(100):
        enqueue(owner="busy")
    for _ in range(7):
        claim_next_run(database, 600)
    ids = [enqueue(owner="small") for _ in range(2)]

    assert [get_run(database, "small", id).queue_position for id in ids] == [2, 4]
    served = [claim_next_run(database, 600).owner for _ in range(5)]
    assert served == ["busy", "small", "busy", "small", "busy"]


def test_fan_out_takes_a_round_per_child_and_counts_once_toward_the_limit(database, enqueue):
    limits = {"max_queued_runs": 2}
    first, second = enqueue(SENSITIVITY, limits=limits), enqueue(limits=limits)
    other = enqueue(owner="other")
    assert [get_run(database, "lab", id).queue_position for id in (first, second)] == [1, 20]
    assert get_run(database, "other", other).queue_position == 2


def test_concurrent_submissions_respect_the_queue_limit(database, enqueue):
    enqueue()

    def try_enqueue(_):
        with suppress(QueueFull):
            enqueue(limits={"max_queued_runs": 4})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(try_enqueue, range(16)))
    assert count_claimable_runs(database) == 4


def test_concurrent_retries_create_one_run_even_if_it_fills_the_queue(database, enqueue):
    enqueue()
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: enqueue(key="k", limits={"max_queued_runs": 2}), range(16)))
    assert (len(ids), count_claimable_runs(database)) == (1, 2)


def test_an_idempotency_key_belongs_to_one_owner_and_one_body(enqueue):
    id = enqueue(key="k")
    assert enqueue(dict(reversed(QUICK_SPEC.items())), key="k") == id
    assert enqueue(key="k", owner="other") != id
    with pytest.raises(InputError, match="another body"):
        enqueue(QUICK_SPEC | {"seed": 1}, key="k")


def test_deadline_is_capped_by_the_setting(database, enqueue):
    id = enqueue(deadline_seconds=100, limits={"deadline_seconds": 7})
    assert get_run(database, "lab", id).deadline_seconds == 7
