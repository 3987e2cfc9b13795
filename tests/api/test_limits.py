import gzip

import pytest

from raid_api.examples import RECORDS
from tests.support.calls import (
    LONG_RUNNING_SPEC,
    QUICK_SPEC,
    assert_problem,
    post_run,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_sampling,
)
from tests.support.stack import Stack

LIMITS = {
    "max_upload_bytes": 20_000,
    "max_request_bytes": 2_000,
    "max_unpacked_bytes": 50_000,
    "max_rows": 100,
    "max_columns": 10,
    "max_memory_bytes": 2**28,
    "max_work_hours": 2,
    "max_queued_runs": 1,
}


@pytest.fixture(scope="module")
def limited_http(tmp_path_factory):
    with (
        Stack(tmp_path_factory.mktemp("small"), concurrency=1, **LIMITS) as stack,
        stack.create_client() as http,
    ):
        yield http


def test_oversized_body_is_rejected_in_every_encoding(limited_http):
    table = b"a,b\n" + b"1,2\n" * 6000
    for request_options in (
        {"content": table},
        {"content": iter([table] * 2)},
        {"files": {"file": table}},
    ):
        assert "20,000" in assert_problem(
            limited_http.post("/v1/datasets", **request_options), 413, "body_too_large"
        )
    assert "2,000" in assert_problem(post_run(limited_http, "x" * 3000), 413, "body_too_large")


@pytest.mark.parametrize(
    ("request_options", "limit"),
    [
        ({"json": RECORDS * 2}, "100"),
        ({"json": [{f"c{n}": row * n for n in range(11)} for row in range(20)]}, "10"),
        ({"content": gzip.compress(b"a,b\n" + b"1,2\n" * 20_000)}, "50,000"),
    ],
)
def test_a_large_table_is_refused_with_the_limit(limited_http, request_options, limit):
    assert limit in read_json(limited_http.post("/v1/datasets", **request_options), 422)["detail"]


def test_a_costly_spec_is_refused(limited_http):
    dataset = upload_dataset(limited_http)
    many_draws = QUICK_SPEC | {"sampler": {"draws": 100_000}}
    assert "draws" in assert_problem(
        post_run(limited_http, dataset, many_draws), 422, "too_much_memory"
    )
    many_priors = LONG_RUNNING_SPEC | {"method": "sensitivity"}
    assert "limit is 2" in assert_problem(
        post_run(limited_http, dataset, many_priors), 422, "too_much_work"
    )
    unbounded_sweeps = QUICK_SPEC | {"sampler": {"max_sweeps": 10**12}}
    assert "max_sweeps" in assert_problem(
        post_run(limited_http, dataset, unbounded_sweeps), 422, "too_much_work"
    )


def test_full_queue_returns_retry_after(limited_http):
    dataset = upload_dataset(limited_http)
    wait_for_sampling(limited_http, submit_run(limited_http, dataset, LONG_RUNNING_SPEC))
    queued_run = submit_run(limited_http, dataset)
    rejected = post_run(limited_http, dataset)
    assert_problem(rejected, 429, "queue_full")
    assert int(rejected.headers["retry-after"]) > 0
    limited_http.post(f"{queued_run}/cancel")
    submit_run(limited_http, dataset)
    limited_http.delete(f"/v1/datasets/{dataset}?cascade=true")
