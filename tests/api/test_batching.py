import asyncio
import threading

import pytest

from raid_api.batching import BatchLoader


def test_lookups_during_a_query_are_batched_into_the_next():
    queries, started, may_finish = [], threading.Event(), threading.Event()

    def query(keys):
        queries.append(set(keys))
        started.set()
        may_finish.wait()
        return {key: len(queries) for key in keys if key != "absent"}

    async def load_keys():
        loader = BatchLoader(query)
        first = asyncio.create_task(loader.get("a"))
        await asyncio.to_thread(started.wait)
        later_tasks = [asyncio.create_task(loader.get(key)) for key in ("gone", "a", "b", "absent")]
        await asyncio.sleep(0)
        later_tasks.pop(0).cancel()
        may_finish.set()
        return await asyncio.gather(first, *later_tasks)

    assert asyncio.run(load_keys()) == [1, 2, 2, None]
    assert queries == [{"a"}, {"gone", "a", "b", "absent"}]


def test_failed_query_does_not_affect_the_next():
    divisors = iter([0, 2])
    loader = BatchLoader(lambda keys: {key: key / next(divisors) for key in keys})

    async def load_keys():
        with pytest.raises(ZeroDivisionError):
            await loader.get(6)
        return await loader.get(6)

    assert asyncio.run(load_keys()) == 3
