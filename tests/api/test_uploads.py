"""Idempotent uploads, and the isolation of their parsing from the API process."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from raid_api.examples import RECORDS
from tests.support.calls import (
    assert_problem,
    read_json,
    upload_dataset,
)
from tests.support.stack import (
    Stack,
    wait_until,
)

CSV = b"a,b\n1,2\n3,4\n"


def test_concurrent_retries_of_an_upload_store_one_dataset(http):
    def post(content=CSV, **params):
        files, headers = {"file": ("a.csv", content)}, {"Idempotency-Key": "plate-7"}
        return http.post("/v1/datasets", files=files, params=params, headers=headers)

    with ThreadPoolExecutor(4) as pool:
        [id] = set(pool.map(lambda _: read_json(post(), 201)["id"], range(8)))
    assert [item["id"] for item in read_json(http.get("/v1/datasets"))["items"]] == [id]
    assert_problem(post(CSV + b"5,6\n"), 422, "idempotency_key_reused")
    assert_problem(post(missing="4"), 422, "idempotency_key_reused")
    http.delete(f"/v1/datasets/{id}")
    assert read_json(post(), 201)["id"] != id


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_parse_memory_bytes": 10**8}, "100,000,000 bytes"),
        ({"max_parse_seconds": 0.5}, "0.5 s"),
    ],
)
def test_parse_past_a_limit_is_killed_and_leaves_the_api_unaffected(tmp_path, settings, cause):
    record = json.dumps({f"x{index}": index + 0.5 for index in range(20)}).encode()
    content = gzip.compress(b"[" + b",".join([record] * 800_000) + b"]", compresslevel=1)
    with Stack(tmp_path, **settings) as stack, stack.create_client() as http:
        initial_rss = stack.api.measure_peak_rss()
        response = http.post("/v1/datasets", content=content)
        assert cause in assert_problem(response, 422, "table_too_large")
        assert stack.api.measure_peak_rss() - initial_rss < 50 * 2**20
        wait_until(lambda: not list_parsers(stack), "the parser to exit")


def list_parsers(stack):
    """Return the fork server's children, except the first, which runs analyses."""
    children = psutil.Process(stack.api.popen.pid).children()
    processes = [process for child in children for process in child.children()]
    return sorted(processes, key=psutil.Process.create_time)[1:]


def test_killed_idle_parser_is_replaced(tmp_path):
    with Stack(tmp_path) as stack, stack.create_client() as http:
        upload_dataset(http, RECORDS)
        [parser] = list_parsers(stack)
        parser.kill()
        wait_until(lambda: not parser.is_running(), "the parser to exit")
        assert upload_dataset(http, RECORDS)
