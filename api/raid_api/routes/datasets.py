"""/v1/datasets"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any, cast, get_origin

from anyio import to_thread
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import ValidationError
from starlette.datastructures import FormData, UploadFile

from raid_api import examples
from raid_api.downloads import CSV_MEDIA_TYPE, build_attachment_header, describe_file_response
from raid_api.exports import CsvExport
from raid_api.problems import describe_problems
from raid_api.service import IdempotencyKey, Owner, ServiceDependency
from raid_api.uploads import Upload, UploadOptions, store_upload
from raid_engine import InputError
from raid_store import datasets, deletion
from raid_store.datasets import Dataset
from raid_store.pagination import Page, Pagination, sanitize_label

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

_FILE_SCHEMA = {"type": "string", "format": "binary"}
_REQUEST_BODIES = {
    "application/json": {
        "schema": {"type": "array", "items": {"type": "object"}},
        "examples": {"trial": {"summary": "A simulated trial", "value": examples.RECORDS}},
    },
    "multipart/form-data": {
        "schema": {"type": "object", "properties": {"file": _FILE_SCHEMA}, "required": ["file"]}
    },
    "application/octet-stream": {"schema": _FILE_SCHEMA},
}


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    responses=describe_problems(400, 408, 413, 507),
    openapi_extra={"requestBody": {"required": True, "content": _REQUEST_BODIES}},
)
async def upload_dataset(
    request: Request,
    service: ServiceDependency,
    owner: Owner,
    options: Annotated[UploadOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Store a table, sent as multipart `file` or as the body.

    It may be CSV, TSV, Excel, Parquet, JSON records, SPSS, Stata, SAS or a zipped PLINK fileset.
    The options, in the query or the form, are for the rare file that cannot be read without them.
    """
    async with _receive_upload(request, options) as upload:
        arguments = service.database, service.settings, service.parsers, owner, upload
        with service.record_storage_outcome():
            id = await to_thread.run_sync(
                store_upload, *arguments, idempotency_key, limiter=service.upload_limiter
            )
    body = await to_thread.run_sync(datasets.load_dataset_json, service.database, owner, id)
    return Response(body, 201, {"Location": f"{router.prefix}/{id}"}, "application/json")


@asynccontextmanager
async def _receive_upload(request: Request, options: UploadOptions) -> AsyncIterator[Upload]:
    """Yield the file and its options. A file over 1 MiB is spooled to disk while it waits."""
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        async with request.form(max_files=1, max_fields=1000) as form:
            file = form.get("file")
            if not isinstance(file, UploadFile):
                raise InputError("invalid_request", "send the table as the form's part `file`")
            yield Upload(
                file.file, sanitize_label(file.filename), _merge_form_options(options, form)
            )
    else:
        with SpooledTemporaryFile(2**20) as spool:
            body = UploadFile(cast(Any, spool))
            async for chunk in request.stream():
                await body.write(chunk)
            yield Upload(body.file, "", options)


def _merge_form_options(options: UploadOptions, form: FormData) -> UploadOptions:
    fields = UploadOptions.model_fields
    values = options.model_dump()
    for name in form.keys() - {"file"}:
        is_list = name in fields and get_origin(fields[name].annotation) is list
        values[name] = values[name] + form.getlist(name) if is_list else form[name]
    try:
        return UploadOptions.model_validate(values)
    except ValidationError as error:
        raise RequestValidationError(
            [entry | {"loc": ("form", *entry["loc"])} for entry in error.errors()]
        ) from None


@router.get("")
def list_datasets(
    service: ServiceDependency, owner: Owner, pagination: Annotated[Pagination, Query()]
) -> Page[Dataset]:
    return datasets.list_datasets(service.database, owner, pagination)


@router.get("/{dataset_id}", response_model=Dataset, responses=describe_problems(404))
def get_dataset(service: ServiceDependency, owner: Owner, dataset_id: str) -> Response:
    body = datasets.load_dataset_json(service.database, owner, dataset_id)
    return Response(body, media_type="application/json")


async def _open_export(
    service: ServiceDependency, owner: Owner, dataset_id: str
) -> AsyncIterator[CsvExport]:
    async with service.exporter.open_export(owner, dataset_id) as export:
        yield export


@router.get(
    "/{dataset_id}/data",
    response_class=Response,
    responses=describe_file_response(CSV_MEDIA_TYPE) | describe_problems(404, 409, 507),
)
async def get_data(
    export: Annotated[CsvExport, Depends(_open_export)], dataset_id: str
) -> Response:
    """The parsed table, as plain CSV."""
    headers = build_attachment_header(f"{dataset_id}.csv") | {"Content-Length": str(export.size)}
    return StreamingResponse(export.iter_chunks(), media_type=CSV_MEDIA_TYPE, headers=headers)


@router.delete("/{dataset_id}", status_code=204, responses=describe_problems(404, 409))
def delete_dataset(
    service: ServiceDependency, owner: Owner, dataset_id: str, cascade: bool = False
) -> None:
    """Refused if the dataset has runs, unless `cascade` stops and deletes them too."""
    deletion.delete_dataset(service.database, owner, dataset_id, cascade)
