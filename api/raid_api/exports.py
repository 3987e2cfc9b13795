"""Datasets as CSV in temporary files, so that a slow download holds no table in memory."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO

from anyio import CapacityLimiter, to_thread

from raid_store.database import Database
from raid_store.datasets import check_dataset_exists, load_table

_CHUNK_BYTES = 2**18


@dataclass
class CsvExport:
    file: IO[bytes]
    size: int | None = None
    """None until the file is complete."""
    reader_count: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def iter_chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.size or 0, _CHUNK_BYTES):
            yield os.pread(self.file.fileno(), _CHUNK_BYTES, offset)


class CsvExporter:
    """Concurrent downloads of a dataset share one file, which is deleted after the last."""

    def __init__(self, database: Database, limiter: CapacityLimiter) -> None:
        self._database = database
        self._limiter = limiter
        self._exports: dict[str, CsvExport] = {}

    @asynccontextmanager
    async def open_export(self, owner: str, id: str) -> AsyncIterator[CsvExport]:
        await to_thread.run_sync(check_dataset_exists, self._database, owner, id)
        if id not in self._exports:
            self._exports[id] = CsvExport(TemporaryFile())  # noqa: SIM115
        export = self._exports[id]
        export.reader_count += 1
        try:
            async with export.lock:
                if export.size is None:
                    export.size = await to_thread.run_sync(
                        self._write_csv, owner, id, export.file, limiter=self._limiter
                    )
            yield export
        finally:
            export.reader_count -= 1
            if export.reader_count == 0:
                self._exports.pop(id).file.close()

    def _write_csv(self, owner: str, id: str, file: IO[bytes]) -> int:
        file.seek(0)
        size = file.write(load_table(self._database, owner, id).to_csv())
        file.flush()
        return size
