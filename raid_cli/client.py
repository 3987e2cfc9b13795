"""The Python client of the service. `docs/client.md` is the reference."""

import io
import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import pandas as pd
from pydantic import BaseModel, ValidationError

from raid_cli.errors import RunError, ServiceError
from raid_cli.transport import Transport
from raid_engine import InputError, Result, Spec
from raid_engine.compute.runtime import Progress
from raid_engine.flat import interactions_frame, responses_frame
from raid_engine.spec import parse_spec
from raid_engine.table import ReadOptions
from raid_engine.table.readers.parquet import encode_parquet
from raid_store.datasets import Dataset
from raid_store.pagination import Page, sanitize_label
from raid_store.runs import UNFINISHED_STATUSES, Run, Status

__all__ = ["Client", "Dataset", "InputError", "ReadOptions", "Run", "RunError", "ServiceError"]

Data = pd.DataFrame | bytes | str | os.PathLike[str]
"""A DataFrame, a file's bytes, or its path."""

_WAIT_SECONDS = 30
_PROGRESS_SECONDS = 0.5


class Client:
    """Raises InputError for an invalid table or spec, and ServiceError for any other failure."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        timeout: float = 300,
        retry_seconds: float = 60,
    ) -> None:
        """`key` defaults to RAID_API_KEY. A call is retried for up to `retry_seconds`."""
        key = key or os.environ.get("RAID_API_KEY")
        self._transport = Transport(url, key, timeout, retry_seconds)
        self._send_request = self._transport.send_request
        self._max_wait_seconds = min(_WAIT_SECONDS, timeout / 2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def analyze(
        self,
        data: Data | Dataset,
        spec: Spec | Mapping[str, Any],
        *,
        tags: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> Result:
        """Upload, submit and wait. Ctrl-C cancels the run."""
        spec, key, run = parse_spec(spec), uuid.uuid4().hex, None
        dataset = data if isinstance(data, Dataset) else self.upload(data)
        try:
            run = self.submit(dataset, spec, tags=tags, idempotency_key=key)
            return self.result(self.wait(run, progress=progress))
        except InputError:
            if dataset is not data:
                self.delete_dataset(dataset)
            raise
        except KeyboardInterrupt:
            with self._transport.use_short_timeout(), suppress(InputError):
                # If the submission was interrupted, its idempotency key finds the run.
                self.cancel(run or self.submit(dataset, spec, tags=tags, idempotency_key=key))
            raise

    def upload(
        self,
        data: Data,
        name: str | None = None,
        options: ReadOptions | None = None,
        *,
        idempotency_key: str | None = None,
    ) -> Dataset:
        """Store a table exactly once, even if the request is retried."""
        if isinstance(data, pd.DataFrame):
            data = encode_parquet(data)
        elif not isinstance(data, bytes):
            name, data = name or Path(data).name, Path(data).read_bytes()
        query = (options or ReadOptions()).model_dump(exclude_defaults=True)
        if name := sanitize_label(name):
            query["name"] = name
        headers = _build_idempotency_header(idempotency_key)
        response = self._send_request(
            "POST", "/v1/datasets", headers=headers, params=query, content=data
        )
        return _parse_response(Dataset, response)

    def submit(
        self,
        dataset: Dataset | str | None,
        spec: Spec | Mapping[str, Any],
        *,
        tags: Sequence[str] | Mapping[str, str] = (),
        deadline_seconds: float | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Queue a run exactly once, even if the request is retried. `predict` needs no dataset."""
        tags = [tags] if isinstance(tags, str) else tags
        body = {
            "dataset_id": dataset.id if isinstance(dataset, Dataset) else dataset,
            "spec": parse_spec(spec).model_dump(mode="json", exclude_unset=True),
            "tags": dict(tags) if isinstance(tags, Mapping) else list(tags),
            "deadline_seconds": deadline_seconds,
        }
        headers = _build_idempotency_header(idempotency_key)
        return _parse_response(
            Run, self._send_request("POST", "/v1/runs", json=body, headers=headers)
        )

    def wait(
        self, run: Run | str, *, progress: Progress | None = None, timeout: float | None = None
    ) -> Run:
        """Return the run once it succeeds. Raises RunError, or TimeoutError (the run continues)."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        poll_seconds = _PROGRESS_SECONDS if progress else self._max_wait_seconds
        while True:
            wait = round(max(0, min(poll_seconds, deadline - time.monotonic())), 3)
            current_run = _parse_response(
                Run, self._send_request("GET", _build_path("runs", run), params={"wait": wait})
            )
            if current_run.status == "succeeded":
                return current_run
            if current_run.status not in UNFINISHED_STATUSES:
                raise _build_run_error(current_run)
            if progress:
                progress(current_run.progress.stage, current_run.progress.fraction)
            if time.monotonic() >= deadline:
                raise TimeoutError(
                    f"run {current_run.id} is still {current_run.status} after {timeout} s"
                )

    def run(self, run: Run | str) -> Run:
        return _parse_response(Run, self._send_request("GET", _build_path("runs", run)))

    def cancel(self, run: Run | str) -> Run:
        return _parse_response(Run, self._send_request("POST", _build_path("runs", run, "/cancel")))

    def result(self, run: Run | str) -> Result:
        return _parse_response(
            Result, self._send_request("GET", _build_path("runs", run, "/result"))
        )

    def interactions(self, run: Run | str) -> pd.DataFrame:
        return interactions_frame(self.result(run))

    def responses(self, run: Run | str) -> pd.DataFrame:
        """Return the overview of a run over `responses`, with a row for each."""
        return responses_frame(self.result(run))

    def draws(self, run: Run | str) -> pd.DataFrame:
        return pd.read_parquet(
            io.BytesIO(self._send_request("GET", _build_path("runs", run, "/draws")).content)
        )

    def report(self, run: Run | str) -> str:
        return self._send_request("GET", _build_path("runs", run, "/report")).text

    def figures(self, run: Run | str) -> dict[str, str]:
        """Return each of the report's figures as a standalone SVG document, by its name."""
        from raid_engine.report import render_figures

        return render_figures(self.result(run))

    def dataset(self, dataset: Dataset | str) -> Dataset:
        return _parse_response(Dataset, self._send_request("GET", _build_path("datasets", dataset)))

    def datasets(self) -> Iterator[Dataset]:
        return self._iter_items(Page[Dataset], "/v1/datasets", {})

    def runs(
        self, *, status: Status | None = None, dataset_id: str | None = None, tag: str | None = None
    ) -> Iterator[Run]:
        filters = {"status": status, "dataset_id": dataset_id, "tag": tag}
        return self._iter_items(
            Page[Run], "/v1/runs", {name: value for name, value in filters.items() if value}
        )

    def delete_run(self, run: Run | str) -> None:
        self._send_request("DELETE", _build_path("runs", run), is_idempotent=False)

    def delete_dataset(self, dataset: Dataset | str, *, cascade: bool = False) -> None:
        query = {"cascade": cascade}
        self._send_request(
            "DELETE", _build_path("datasets", dataset), is_idempotent=False, params=query
        )

    def _iter_items[Model: BaseModel](
        self, model: type[Page[Model]], path: str, query: dict[str, str]
    ) -> Iterator[Model]:
        while True:
            page = _parse_response(model, self._send_request("GET", path, params=query))
            yield from page.items
            if page.next is None:
                return
            query = query | {"cursor": page.next}


def _build_idempotency_header(key: str | None) -> dict[bytes, bytes]:
    return {b"Idempotency-Key": (key or uuid.uuid4().hex).encode()}


def _build_run_error(run: Run) -> RunError:
    if run.error is None:
        return RunError(run.status, f"run {run.id} was {run.status}")
    error = RunError(run.error.code, f"run {run.id} failed: {run.error.detail}")
    error.users_fault = run.error.fault == "user"
    return error


def _build_path(resource: str, item: Run | Dataset | str, suffix: str = "") -> str:
    id = item if isinstance(item, str) else item.id
    return f"/v1/{resource}/{quote(id, safe='').replace('.', '%2E')}{suffix}"


def _parse_response[Model: BaseModel](model: type[Model], response: httpx.Response) -> Model:
    try:
        return model.model_validate_json(response.content)
    except ValidationError:
        detail = (
            f"the response is not a {model.__name__}; is this the service, and of this version?"
        )
        raise ServiceError("bad_reply", detail, response.status_code) from None
