"""Parsing an upload in a child process, within bounds on memory and time, and storing it."""

import hashlib
import signal
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
import structlog

from raid_engine import InputError, read_table
from raid_engine.table import ReadOptions
from raid_store import datasets
from raid_store.database import Database
from raid_store.database_errors import is_disk_full
from raid_store.datasets import SerializedTable
from raid_store.errors import NotReady
from raid_store.idempotency import RequestIdentity
from raid_store.pagination import Label, sanitize_label
from raid_store.processes import ProcessDied, ProcessLimits, ProcessPool
from raid_store.settings import Settings

log = structlog.get_logger()


class UploadOptions(ReadOptions):
    name: Label | None = None
    """By default the `name` beside JSON records, or the uploaded file's."""


@dataclass(frozen=True)
class Upload:
    file: IO[bytes]
    filename: str
    options: UploadOptions

    def compute_digest(self) -> str:
        """Hash the content and the options, but not the multipart boundary, which retries vary."""
        self.file.seek(0)
        digest = hashlib.sha256()
        for block in iter(lambda: self.file.read(2**20), b""):
            digest.update(block)
        options = self.options.model_dump(exclude_defaults=True)
        return hashlib.sha256(ascii([digest.digest(), self.filename, options]).encode()).hexdigest()


def create_parser_pool() -> ProcessPool:
    return ProcessPool(oom_score=1000, max_retained_bytes=128 * 2**20)


def store_upload(
    database: Database,
    settings: Settings,
    parsers: ProcessPool,
    owner: str,
    upload: Upload,
    idempotency_key: str | None,
) -> str:
    """Return the id of the new dataset, or of the one that `idempotency_key` created."""
    identity = (
        RequestIdentity(idempotency_key, upload.compute_digest()) if idempotency_key else None
    )
    id = identity and datasets.find_replayed_dataset(database, owner, identity)
    if not id:
        with TemporaryFile() as content:
            table, title = _parse_in_child(parsers, settings, upload, content)
            name = upload.options.name or title or upload.filename or "table"
            quota = settings.max_storage_bytes
            id = datasets.add_dataset(database, owner, name, table, content, quota, identity)
    return id


def _parse_in_child(
    parsers: ProcessPool, settings: Settings, upload: Upload, sink: IO[bytes]
) -> tuple[SerializedTable, str]:
    limits = ProcessLimits(settings.max_parse_seconds, settings.max_parse_memory_bytes)
    arguments = upload.options.name or upload.filename, upload.options, settings
    upload.file.fileno()  # moves a spooled file to disk
    upload.file.flush()
    try:
        return parsers.call(_parse_file, *arguments, files=[upload.file, sink], limits=limits)
    except MemoryError:
        detail = f"reading the file needs over {limits.memory_bytes:,} bytes of memory, the limit"
        raise InputError("table_too_large", detail) from None
    except TimeoutError:
        detail = f"reading the file takes over {limits.seconds:g} s, the limit"
        raise InputError("table_too_large", detail) from None
    except ProcessDied as error:
        log.error("parser exited", exit_code=error.exit_code)
        if error.exit_code in (None, -signal.SIGKILL):
            detail = "the file's parser was killed; the service may be short of memory"
            raise NotReady("parser_unavailable", detail) from None
        raise InputError("unreadable_file", "the file is damaged: its parser crashed") from None


def _parse_file(
    name: str, options: ReadOptions, settings: Settings, source: IO[bytes], sink: IO[bytes]
) -> tuple[SerializedTable, str]:
    """Write the stored form of `source` to `sink`; return the table's row values and its title."""
    pa.set_cpu_count(settings.threads)
    source.seek(0)
    try:
        table = read_table(source.read(), name, options, settings)
        return datasets.serialize_table(table, sink), sanitize_label(table.title)
    except Exception as error:
        if not (isinstance(error, InputError | MemoryError) or is_disk_full(error)):
            log.exception("parser failed")  # the traceback does not reach the parent
        raise
