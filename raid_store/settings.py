"""Configuration, from `RAID_*` environment variables. `docs/operations.md` is the reference."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL
from sqlalchemy.exc import ArgumentError

from raid_engine.compute.resources import count_usable_cores, get_memory_limit
from raid_engine.table import Limits
from raid_store.urls import parse_database_url, require_tls_verification

# Measured resident memory of the API with its fork server, and of each idle analysis process.
_SERVICE_BYTES = 512 * 2**20
_IDLE_PROCESS_BYTES = 256 * 2**20


def _compute_default_concurrency() -> int:
    """Return one run per core, since a run of one chain uses one, but at most one per GiB."""
    return max(1, min(count_usable_cores(), get_memory_limit() // 2**30))


def _compute_default_memory(fields: dict[str, Any]) -> int:
    """Return 90% of the memory limit less the idle processes, and at least an eighth of it."""
    total = get_memory_limit()
    idle_bytes = _SERVICE_BYTES + _IDLE_PROCESS_BYTES * fields["concurrency"]
    return max(int(0.9 * total) - idle_bytes, total // 8)


class Settings(BaseSettings, Limits):
    # The URLs contain passwords, so they are hidden from errors and from repr.
    model_config = SettingsConfigDict(
        env_prefix="RAID_", env_ignore_empty=True, hide_input_in_errors=True
    )

    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    data_dir: Path = Path(".raid")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    client_timeout_seconds: PositiveFloat = 60

    concurrency: PositiveInt = Field(default_factory=_compute_default_concurrency)
    threads: PositiveInt = Field(default_factory=lambda: count_usable_cores())
    lease_seconds: float = Field(30, ge=1)
    deadline_seconds: PositiveFloat = 24 * 3600

    max_upload_bytes: PositiveInt = 512 * 2**20
    max_request_bytes: PositiveInt = 16 * 2**20
    max_parse_seconds: PositiveFloat = 240
    max_parse_memory_bytes: PositiveInt = Field(default_factory=_compute_default_memory)
    max_work_hours: PositiveFloat = 100
    max_memory_bytes: PositiveInt = Field(default_factory=_compute_default_memory)
    max_queued_runs: PositiveInt = 1000
    max_running_runs: PositiveInt | None = None
    max_storage_bytes: PositiveInt = 100 * 2**30

    @field_validator("database_url")
    @classmethod
    def _check_database_url(cls, url: str | None) -> str | None:
        with suppress(ArgumentError, ValueError):  # their messages may quote the password
            if url is None or parse_database_url(url).get_backend_name() in (
                "postgresql",
                "sqlite",
            ):
                return url
        raise ValueError("it should look like postgresql://USER:PASSWORD@HOST/NAME")

    @field_validator("broker_url")
    @classmethod
    def _check_broker_url(cls, url: str | None) -> str | None:
        """Require a Redis scheme: Celery treats a bare host as RabbitMQ and retries forever."""
        if url is None or url.startswith(("redis://", "rediss://", "redis+socket://")):
            return url and require_tls_verification(url)
        raise ValueError("it should look like redis://HOST/0")

    @property
    def resolved_database_url(self) -> URL:
        """`database_url`, or else the SQLite file in `data_dir`."""
        if self.database_url:
            return parse_database_url(self.database_url)
        return URL.create("sqlite", database=str(self.data_dir / "raid.db"))

    @model_validator(mode="after")
    def _check_broker_has_database(self) -> Self:
        if self.broker_url and not self.database_url:
            raise ValueError("RAID_BROKER_URL needs RAID_DATABASE_URL, which the workers share")
        return self
