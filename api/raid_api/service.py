"""The state that the routes of one API process share."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Header, Request

from raid_api.batching import BatchLoader
from raid_api.exports import CsvExporter
from raid_api.reconciler import Reconciler
from raid_api.uploads import create_parser_pool
from raid_store.blobs import BLOCK_BYTES
from raid_store.capacity import has_disk_space
from raid_store.database import Database
from raid_store.errors import NotFound, StorageFull
from raid_store.pagination import Label
from raid_store.runs import UNFINISHED_STATUSES, Run, get_runs, get_unfinished_statuses
from raid_store.schema import is_id
from raid_store.settings import Settings

MAX_WAIT_SECONDS = 60


class Service:
    def __init__(self, database: Database, settings: Settings, stopping: threading.Event) -> None:
        self.database = database
        self.settings = settings
        self.reconciler = Reconciler(database, settings)
        # These limit the requests that load a whole table or render a report, which bounds memory
        # and leaves threads and connections for short requests.
        self.upload_limiter = CapacityLimiter(2)
        self.exporter = CsvExporter(database, CapacityLimiter(1))
        self.submission_limiter = CapacityLimiter(4)
        self.report_limiter = CapacityLimiter(1)
        self.parsers = create_parser_pool()
        self._rejected_size = 0
        self._stopping = stopping
        self._run_loader = BatchLoader(partial(get_runs, database))
        self._unfinished_loader = BatchLoader(partial(get_unfinished_statuses, database))

    @contextmanager
    def record_storage_outcome(self) -> Iterator[None]:
        """Remember the size of an upload that the disk had no space for, until one succeeds."""
        try:
            yield
        except StorageFull as error:
            self._rejected_size = error.size
            raise
        self._rejected_size = 0

    def has_storage(self) -> bool:
        """Return whether the disk has space for one block, and for the upload last rejected."""
        with self.database.connect() as connection:
            return has_disk_space(connection, max(BLOCK_BYTES, self._rejected_size))

    async def poll_run(self, owner: str, id: str, wait: float = 0) -> Run:
        """Return the run once it ends or `wait` seconds pass, holding no thread meanwhile."""
        run = await self._run_loader.get((owner, id)) if is_id(id) else None
        if run is None:
            raise NotFound("run", id)
        if wait == 0 or run.status not in UNFINISHED_STATUSES:
            return run
        await self._wait_until_ended(id, min(wait, MAX_WAIT_SECONDS))
        return await self.poll_run(owner, id)

    async def _wait_until_ended(self, id: str, timeout: float) -> None:
        start_time = time.monotonic()
        while (elapsed := time.monotonic() - start_time) < timeout and not self._stopping.is_set():
            # Aligning wake-ups to the interval lets all waiting requests share one query.
            poll_interval = 0.05 if elapsed < 5 else 0.2
            await asyncio.sleep(poll_interval - time.monotonic() % poll_interval)
            if await self._unfinished_loader.get(id) is None:
                return


async def get_service(request: Request) -> Service:
    return request.app.state.service


async def get_owner(request: Request) -> str:
    return request.state.owner


ServiceDependency = Annotated[Service, Depends(get_service)]
Owner = Annotated[str, Depends(get_owner)]
IdempotencyKey = Annotated[
    Label | None,
    Header(description="Repeating a request with the same key returns what the first created."),
]
