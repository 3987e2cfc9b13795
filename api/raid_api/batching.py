"""Coalescing of concurrent lookups into one query."""

import asyncio
from collections.abc import Callable, Collection, Hashable, Mapping


class BatchLoader[Key: Hashable, Value]:
    """Loads values by key, with at most one query in flight.

    Nothing is cached: each value comes from a query that started after it was requested.
    """

    def __init__(self, query: Callable[[Collection[Key]], Mapping[Key, Value]]) -> None:
        self._query = query
        self._query_lock = asyncio.Lock()
        self._pending_batch: tuple[set[Key], asyncio.Task[Mapping[Key, Value]]] | None = None

    async def get(self, key: Key) -> Value | None:
        if self._pending_batch is None:
            keys: set[Key] = set()
            self._pending_batch = keys, asyncio.create_task(self._load_batch(keys))
        keys, batch_task = self._pending_batch
        keys.add(key)
        return (await asyncio.shield(batch_task)).get(key)

    async def _load_batch(self, keys: set[Key]) -> Mapping[Key, Value]:
        async with self._query_lock:
            self._pending_batch = None
            return await asyncio.to_thread(self._query, keys)
