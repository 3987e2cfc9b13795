"""What each released version stored opens, whole, in this one."""

import gzip
import io
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pyarrow.parquet as pq
import pytest

from raid_store.schema import STORAGE_FORMAT
from tests.store.make_stored import STORED_DIRECTORY
from tests.support.calls import read_json, submit_run, wait_for_result
from tests.support.stack import Stack


def is_superset(actual, expected):
    """Return whether `actual` has every field of `expected` unchanged; it may have more."""
    if isinstance(expected, dict):
        return all(
            name in actual and is_superset(actual[name], value) for name, value in expected.items()
        )
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            map(is_superset, actual, expected, strict=False)
        )
    return actual == expected


@pytest.mark.parametrize("version", range(1, STORAGE_FORMAT + 1))
def test_released_database_opens_without_data_loss(tmp_path, version):
    copy = tmp_path / "data" / "raid.db"
    copy.parent.mkdir()
    copy.write_bytes(gzip.decompress((STORED_DIRECTORY / f"format-{version}.db.gz").read_bytes()))
    with closing(sqlite3.connect(copy)) as stored:
        specs = dict(stored.execute("SELECT id, spec FROM runs"))
        results = stored.execute("SELECT id, body, draws_size FROM results").fetchall()

    with Stack(tmp_path, concurrency=2) as stack, stack.create_client() as http:
        (dataset,) = read_json(http.get("/v1/datasets"))["items"]
        table = pd.read_csv(io.BytesIO(http.get(f"/v1/datasets/{dataset['id']}/data").content))
        pd.testing.assert_frame_equal(
            table, pd.read_csv(STORED_DIRECTORY / f"format-{version}.csv")
        )

        runs = {run["id"]: run for run in read_json(http.get("/v1/runs"))["items"]}
        assert all(is_superset(runs[id]["spec"], json.loads(spec)) for id, spec in specs.items())
        assert len(results) == 7
        for id, body, has_draws in results:
            assert is_superset(read_json(http.get(f"/v1/runs/{id}/result")), json.loads(body))
            for download in "report", "figures", "interactions.csv":
                assert http.get(f"/v1/runs/{id}/{download}").status_code == 200
            if has_draws:
                assert pq.read_table(io.BytesIO(http.get(f"/v1/runs/{id}/draws").content))["labels"]

        tagged = {tag: id for id, run in runs.items() for tag in run["tags"]}
        assert (
            wait_for_result(http, f"/v1/runs/{tagged['queued']}")["data_hash"]
            == dataset["data_hash"]
        )
        predict = {"method": "predict", "from_run": tagged["fitted"], "rows": [{"dose": "high"}]}
        assert wait_for_result(http, submit_run(http, None, predict))["predictions"]["rows"]
