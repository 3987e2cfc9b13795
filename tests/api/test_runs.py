import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from raid_api.examples import RECORDS
from tests.support.calls import (
    LONG_RUNNING_SPEC,
    QUICK_SPEC,
    assert_problem,
    fetch_run,
    post_run,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_end,
    wait_for_result,
    wait_for_sampling,
)


def test_run_lifecycle_from_submission_to_deletion(http):
    run = submit_run(http, upload_dataset(http), tags=["march"])
    result = wait_for_result(http, run)
    final_run = fetch_run(http, run)
    assert (final_run["attempt"], final_run["error"], final_run["tags"]) == (1, None, ["march"])
    assert final_run["progress"] == {"stage": "done", "fraction": 1}
    assert (
        final_run["created_at"][:19]
        <= final_run["started_at"][:19]
        <= final_run["finished_at"][:19]
    )
    assert final_run["spec"] == result["spec"]
    assert final_run["spec"]["prior"]["A"] == 0.5

    assert read_json(http.post(f"{run}/cancel")) == final_run
    assert http.delete(run).status_code == 204
    assert_problem(http.get(f"{run}/result"), 404, "run_not_found")


@pytest.mark.parametrize(
    ("records", "changes", "code", "cause"),
    [
        (RECORDS, {"response": "respones"}, "unknown_column", "did you mean 'response'"),
        ([row | {"response": 1} for row in RECORDS], {}, "constant_response", "response"),
        (RECORDS[:4], {}, "too_few_rows", "4"),
        (RECORDS, {"prior": {"M": -1}}, "invalid_spec", "prior.M"),
        (RECORDS, {"prior": {"M": float("nan")}}, "invalid_spec", "prior.M"),
        (RECORDS, {"sweeps": 5}, "invalid_spec", "spec.sweeps: unknown field"),
        (RECORDS, {"response": "\ud800"}, "invalid_request", "Unicode"),
        (RECORDS, {"sampler": {"burn_in": 10**9, "chains": 64}}, "too_much_work", "hours"),
    ],
)
def test_invalid_run_is_rejected_at_submission(http, records, changes, code, cause):
    body = json.dumps({"dataset_id": upload_dataset(http, records), "spec": QUICK_SPEC | changes})
    assert cause in assert_problem(http.post("/v1/runs", content=body), 422, code)
    assert read_json(http.get("/v1/runs"))["items"] == []


def test_malformed_request_returns_a_problem_document(http):
    assert "not JSON" in assert_problem(http.post("/v1/runs", content="{"), 422, "invalid_request")
    assert "Content-Type" in assert_problem(
        http.post("/v1/runs", data={"a": 1}), 422, "invalid_request"
    )
    assert "dataset_id" in assert_problem(post_run(http, None), 422, "invalid_request")
    assert_problem(post_run(http, "\0"), 404, "dataset_not_found")
    assert_problem(http.get("/v1/runs/%00"), 404, "run_not_found")
    assert_problem(http.get("/v1/runs?state=failed"), 422, "invalid_request")
    assert "/docs" in assert_problem(http.get("/v1/nothing"), 404, "not_found")
    assert_problem(http.put("/v1/runs"), 405, "method_not_allowed")


def test_cancelling_ends_queued_and_running_runs_and_frees_the_workers(http):
    dataset = upload_dataset(http)
    runs = [submit_run(http, dataset, LONG_RUNNING_SPEC) for _ in range(3)]
    for run in runs[:2]:
        wait_for_sampling(http, run)
    assert [fetch_run(http, run)["queue_position"] for run in runs] == [None, None, 1]
    assert read_json(http.get(f"{runs[0]}/result"), 409)["run_status"] == "running"
    assert read_json(http.get(f"{runs[0]}?wait=0.1"))["status"] == "running"

    for run in reversed(runs):
        assert read_json(http.post(f"{run}/cancel"))["status"] == "cancelled"
    assert wait_for_result(http, submit_run(http, dataset))
    assert [fetch_run(http, run)["attempt"] for run in runs] == [1, 1, 0]


def test_exceeded_deadline_is_a_user_error(http):
    run = wait_for_end(
        http, submit_run(http, upload_dataset(http), LONG_RUNNING_SPEC, deadline_seconds=0.2)
    )
    assert run["status"] == "failed"
    assert (run["error"]["code"], run["error"]["fault"]) == ("deadline_exceeded", "user")


def test_concurrent_long_polls_block_no_request_and_return_at_run_end(http):
    run = submit_run(http, upload_dataset(http), LONG_RUNNING_SPEC)
    with ThreadPoolExecutor(99) as pool:
        polls = [pool.submit(wait_for_end, http, run) for _ in range(99)]
        assert wait_for_result(http, submit_run(http, upload_dataset(http)))
        assert not any(poll.done() for poll in polls)
        http.post(f"{run}/cancel")
    assert {poll.result()["status"] for poll in polls} == {"cancelled"}


def test_concurrent_retries_make_one_run(http):
    dataset, key = upload_dataset(http), {"Idempotency-Key": "batch-7"}
    with ThreadPoolExecutor(8) as pool:
        runs = set(pool.map(lambda _: submit_run(http, dataset, headers=key), range(8)))
    assert len(runs) == len(read_json(http.get("/v1/runs"))["items"]) == 1
    assert_problem(
        post_run(http, dataset, QUICK_SPEC | {"seed": 1}, key), 422, "idempotency_key_reused"
    )


def test_runs_are_filtered_and_paged(http):
    first_dataset, second_dataset = upload_dataset(http), upload_dataset(http)
    first = submit_run(http, first_dataset, tags=["a", "100%"])
    second = submit_run(http, second_dataset, tags=["a", "é"])
    third = submit_run(http, second_dataset, LONG_RUNNING_SPEC, tags=["ab"])
    http.post(f"{third}/cancel")

    def list_runs(**filters):
        items = read_json(http.get("/v1/runs", params=filters))["items"]
        return [f"/v1/runs/{item['id']}" for item in items]

    assert list_runs() == [third, second, first]
    assert list_runs(tag="a") == [second, first]
    assert list_runs(tag=["a", "é"]) == [second]
    assert list_runs(tag="%") == []
    assert list_runs(dataset_id=first_dataset) == list_runs(dataset=first_dataset) == [first]
    assert list_runs(status="cancelled") == list_runs(status=["cancelled", "failed"]) == [third]
    assert list_runs(tag="a", cursor=read_json(http.get("/v1/runs?tag=a&limit=1"))["next"]) == [
        first
    ]


def test_tags_may_be_an_object(http):
    dataset, tags = upload_dataset(http), {"study": "x", 'a"=b': "é"}
    object_tagged, list_tagged = (
        submit_run(http, dataset, tags=tags),
        submit_run(http, dataset, tags=["x", "study=x"]),
    )
    assert fetch_run(http, object_tagged)["tags"] == tags
    for tag, runs in {
        "study": [object_tagged],
        "study=x": [list_tagged, object_tagged],
        "study:x": [object_tagged],
        'a"=b=é': [object_tagged],
        "study=é": [],
        "x": [list_tagged],
        "0": [],
    }.items():
        items = read_json(http.get("/v1/runs", params={"tag": tag}))["items"]
        assert [f"/v1/runs/{item['id']}" for item in items] == runs, tag
    rejected = post_run(http, dataset, tags={"study": ["x"]})
    assert "study" in assert_problem(rejected, 422, "invalid_request")


def test_405_lists_every_method_of_the_path(http):
    assert http.put("/v1/runs").headers["allow"] == "GET, POST"
    assert http.put("/v1/datasets/any").headers["allow"] == "DELETE, GET"


def test_trailing_slash_is_served_without_a_redirect(http):
    dataset = read_json(http.post("/v1/datasets/", json=RECORDS), 201)
    assert read_json(http.get(f"/v1/datasets/{dataset['id']}/")) == dataset
