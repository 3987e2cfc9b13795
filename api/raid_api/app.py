"""The FastAPI application: routes, middleware and the OpenAPI document."""

import threading
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, closing, nullcontext
from functools import cache, partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from raid_api.middleware.authentication import PUBLIC_PATH_PATTERN, AuthenticationMiddleware
from raid_api.middleware.request_context import RequestContextMiddleware
from raid_api.problems import Problem, build_problem_response, describe_problems
from raid_api.routes import datasets, health, metrics, results, runs
from raid_api.service import Service
from raid_engine import __version__
from raid_store.database import Database
from raid_store.settings import Settings

DESCRIPTION = """\
Finds which covariates act together on a response's mean, spread or shape.

To try it, execute an example of `POST /v1/runs`, and get the run's `/result` or `/report`. The
`dataset_id` "example" stands for a small simulated table; upload your own with `POST /v1/datasets`.
"""


def create_app(
    database: Database,
    settings: Settings,
    stopping: threading.Event,
    is_key_required: bool = False,
    worker: AbstractContextManager[None] | None = None,
) -> FastAPI:
    """Create the application. Setting `stopping` ends long polls.

    `is_key_required` states that keys are known to exist. `worker` is entered for the application's
    lifespan.
    """
    service = Service(database, settings, stopping)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with (
            closing(service.parsers),
            worker or nullcontext(),
            service.reconciler.run_in_background(),
        ):
            yield
        database.checkpoint()  # so that a stopped service's raid.db is complete without its WAL

    app = FastAPIOffline(
        title="RAID",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,  # RequestContextMiddleware strips trailing slashes
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            [HTTPException, RequestValidationError], _handle_exception
        ),
        strict_content_type=False,  # AuthenticationMiddleware rejects cross-site requests
    )
    app.state.service = service
    for resource in datasets, runs, results, metrics:
        app.include_router(resource.router, responses=describe_problems(401, 403, 422, 503))
    app.include_router(health.router)
    app.add_route("/", lambda _: RedirectResponse("/docs"), include_in_schema=False)
    app.add_middleware(AuthenticationMiddleware, database, is_key_required)
    app.add_middleware(RequestContextMiddleware, settings)
    app.openapi = cache(partial(_build_openapi_document, app.openapi))  # type: ignore[method-assign]
    return app


async def _handle_exception(request: Request, error: Exception) -> Response:
    response = build_problem_response(error)
    if response.status_code == 405 and (methods := _list_allowed_methods(request)):
        response.headers["Allow"] = ", ".join(methods)
    return response


def _list_allowed_methods(request: Request) -> list[str]:
    """Return the methods of every route with this path; Starlette names only the first route's."""
    return sorted(
        method.upper()
        for template, operations in request.app.openapi()["paths"].items()
        if compile_path(template)[0].match(request.scope["path"])
        for method in operations
    )


def _build_openapi_document(generate_document: Any) -> dict[str, Any]:
    """Return the OpenAPI document with the middleware's security and error schemas added."""
    document = generate_document()
    document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if PUBLIC_PATH_PATTERN.fullmatch(path) else [{"key": []}]
    return document
