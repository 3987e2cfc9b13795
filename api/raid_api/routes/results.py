"""The downloads of a succeeded run, under /v1/runs/{run_id}."""

from anyio import to_thread
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import BaseModel

from raid_api.downloads import (
    CSV_MEDIA_TYPE,
    PARQUET_MEDIA_TYPE,
    SVG_MEDIA_TYPE,
    build_attachment_header,
    describe_file_response,
)
from raid_api.problems import describe_problems
from raid_api.service import Owner, ServiceDependency
from raid_engine import Result
from raid_engine.flat import format_interactions_csv, format_responses_csv
from raid_engine.report import list_figures, render_report
from raid_store import results
from raid_store.errors import Conflict, NotFound

router = APIRouter(
    prefix="/v1/runs/{run_id}", tags=["Results"], responses=describe_problems(404, 409)
)

_REPORT_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class FigureDescription(BaseModel):
    name: str
    title: str
    caption: str


class FigureList(BaseModel):
    items: list[FigureDescription]


@router.get("/result", response_model=Result)
def get_result(service: ServiceDependency, owner: Owner, run_id: str) -> Response:
    body = results.load_result_json(service.database, owner, run_id)
    return Response(body, media_type="application/json")


@router.get(
    "/interactions.csv", response_class=Response, responses=describe_file_response(CSV_MEDIA_TYPE)
)
def get_interactions(service: ServiceDependency, owner: Owner, run_id: str) -> Response:
    """The result's `interactions`, one to a line."""
    result = results.load_result(service.database, owner, run_id)
    headers = build_attachment_header(f"{run_id}-interactions.csv")
    return Response(format_interactions_csv(result), media_type=CSV_MEDIA_TYPE, headers=headers)


@router.get(
    "/responses.csv", response_class=Response, responses=describe_file_response(CSV_MEDIA_TYPE)
)
def get_responses(service: ServiceDependency, owner: Owner, run_id: str) -> Response:
    """For a run over `responses`: one response to a line, with a p-value for each leading set."""
    result = results.load_result(service.database, owner, run_id)
    if result.panel is None:
        raise Conflict("no_panel", f"run {run_id!r} is not a run over `responses`")
    headers = build_attachment_header(f"{run_id}-responses.csv")
    return Response(format_responses_csv(result), media_type=CSV_MEDIA_TYPE, headers=headers)


@router.get("/draws", response_class=Response, responses=describe_file_response(PARQUET_MEDIA_TYPE))
def get_draws(service: ServiceDependency, owner: Owner, run_id: str) -> Response:
    """Parquet, with a row for each kept draw: `chain`, `draw`, `labels`, cluster parameters."""
    draws = results.open_draws(service.database, owner, run_id)
    headers = build_attachment_header(f"{run_id}-draws.parquet") | {
        "Content-Length": str(draws.size)
    }
    return StreamingResponse(draws.blocks, media_type=PARQUET_MEDIA_TYPE, headers=headers)


@router.get("/report", response_class=HTMLResponse)
async def get_report(service: ServiceDependency, owner: Owner, run_id: str) -> Response:
    """One self-contained page."""
    page = await to_thread.run_sync(
        lambda: render_report(results.load_result(service.database, owner, run_id)),
        limiter=service.report_limiter,
    )
    return HTMLResponse(page, headers={"Content-Security-Policy": _REPORT_CONTENT_SECURITY_POLICY})


@router.get("/figures")
async def get_figures(service: ServiceDependency, owner: Owner, run_id: str) -> FigureList:
    """The report's figures, in the page's order."""
    figures = await to_thread.run_sync(
        lambda: list_figures(results.load_result(service.database, owner, run_id)),
        limiter=service.report_limiter,
    )
    return FigureList(
        items=[FigureDescription(name=f.name, title=f.title, caption=f.caption) for f in figures]
    )


@router.get(
    "/figures/{name}.svg", response_class=Response, responses=describe_file_response(SVG_MEDIA_TYPE)
)
async def get_figure(service: ServiceDependency, owner: Owner, run_id: str, name: str) -> Response:
    """One figure, as a standalone SVG document."""

    def render_figure() -> str:
        for figure in list_figures(results.load_result(service.database, owner, run_id)):
            if figure.name == name:
                return figure.render_document()
        raise NotFound("figure", name)

    document = await to_thread.run_sync(render_figure, limiter=service.report_limiter)
    headers = {"Content-Security-Policy": _REPORT_CONTENT_SECURITY_POLICY}
    return Response(document, media_type=SVG_MEDIA_TYPE, headers=headers)
