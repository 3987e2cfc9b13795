"""/healthz and /readyz"""

from typing import Literal

from anyio import move_on_after, to_thread
from fastapi import APIRouter
from pydantic import BaseModel

from raid_api.problems import describe_problems
from raid_api.service import ServiceDependency
from raid_engine import __version__
from raid_store.errors import NotReady
from raid_store.migration import check_schema

router = APIRouter(tags=["Operations"], responses=describe_problems(403, 503))


class Liveness(BaseModel):
    status: Literal["ok"]
    version: str


class Readiness(BaseModel):
    """`degraded` if the broker is down (runs start later) or the disk is full (writes fail)."""

    status: Literal["ok", "degraded"]
    schema_version: str
    broker: Literal["up", "down"]
    storage: Literal["ok", "full"]


@router.get("/healthz")
async def get_liveness() -> Liveness:
    """The process responds."""
    return Liveness(status="ok", version=__version__)


@router.get("/readyz")
async def get_readiness(service: ServiceDependency) -> Readiness:
    """The database responds, accepts writes, and has the schema that this version requires."""

    def check_database() -> tuple[str, bool]:
        service.database.check_writable()
        return check_schema(service.database), service.has_storage()

    version, has_storage, is_broker_up = None, False, False
    with move_on_after(3):
        version, has_storage = await to_thread.run_sync(check_database, abandon_on_cancel=True)
    if version is None:
        raise NotReady("database_unavailable", "the database did not respond within 3 s")
    with move_on_after(1):
        is_broker_up = await to_thread.run_sync(
            service.reconciler.is_broker_reachable, abandon_on_cancel=True
        )
    return Readiness(
        status="ok" if is_broker_up and has_storage else "degraded",
        schema_version=version,
        broker="up" if is_broker_up else "down",
        storage="ok" if has_storage else "full",
    )
