"""/v1/runs"""

from typing import Annotated

import structlog
from anyio import to_thread
from fastapi import APIRouter, Body, Query, Request, Response

from raid_api import examples
from raid_api.problems import describe_problems
from raid_api.service import (
    MAX_WAIT_SECONDS,
    IdempotencyKey,
    Owner,
    ServiceDependency,
    get_owner,
    get_service,
)
from raid_store import deletion, runs, transitions
from raid_store.pagination import Page
from raid_store.runs import Run, RunFilter
from raid_store.submission import Submission, enqueue_run

router = APIRouter(prefix="/v1/runs", tags=["Runs"])

Wait = Annotated[
    float,
    Query(ge=0, description=f"Seconds to wait for the run to end, clamped to {MAX_WAIT_SECONDS}."),
]


@router.post("", status_code=202, responses=describe_problems(400, 404, 408, 409, 413, 429, 507))
async def submit_run(
    response: Response,
    service: ServiceDependency,
    owner: Owner,
    submission: Annotated[Submission, Body(openapi_examples=examples.RUN_EXAMPLES)],
    idempotency_key: IdempotencyKey = None,
    wait: Wait = 0,
) -> Run:
    """Queue an analysis. A spec that cannot work on the dataset is refused now."""
    if submission.dataset_id == examples.EXAMPLE_DATASET_ID:
        submission.dataset_id = await to_thread.run_sync(
            examples.get_or_add_example_dataset,
            service.database,
            owner,
            service.settings.max_storage_bytes,
        )
    arguments = service.database, service.settings, owner, submission, idempotency_key
    id = await to_thread.run_sync(enqueue_run, *arguments, limiter=service.submission_limiter)
    service.reconciler.request_publish()
    structlog.contextvars.bind_contextvars(run_id=id)
    response.headers["Location"] = f"{router.prefix}/{id}"
    return await service.poll_run(owner, id, wait)


@router.get("")
def list_runs(
    service: ServiceDependency, owner: Owner, run_filter: Annotated[RunFilter, Query()]
) -> Page[Run]:
    return runs.list_runs(service.database, owner, run_filter)


@router.get("/{run_id}", responses=describe_problems(404))
async def get_run(request: Request, run_id: str, wait: Wait = 0) -> Run:
    # Called directly: on this hot path, dependency injection would dominate the cost.
    service, owner = await get_service(request), await get_owner(request)
    return await service.poll_run(owner, run_id, wait)


@router.post("/{run_id}/cancel", responses=describe_problems(404))
def cancel_run(service: ServiceDependency, owner: Owner, run_id: str) -> Run:
    """A run that has already ended stays as it is."""
    transitions.cancel_run(service.database, owner, run_id)
    return runs.get_run(service.database, owner, run_id)


@router.delete("/{run_id}", status_code=204, responses=describe_problems(404))
def delete_run(service: ServiceDependency, owner: Owner, run_id: str) -> None:
    """Stops the run if it has not ended, and deletes its result and draws."""
    deletion.delete_run(service.database, owner, run_id)
