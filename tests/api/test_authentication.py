import pytest

from raid_store.keys import create_key, revoke_key
from tests.support.calls import (
    QUICK_SPEC,
    assert_problem,
    post_run,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_result,
)
from tests.support.stack import Stack

PUBLIC_PATHS = {"/healthz", "/readyz"}


@pytest.fixture
def routes(http):
    """Every operation of the OpenAPI document, with ids that belong to this owner."""
    dataset = upload_dataset(http)
    run = submit_run(http, dataset)
    expected = wait_for_result(http, run)
    ids = {"dataset_id": dataset, "run_id": run.rpartition("/")[2]}
    ids["name"] = read_json(http.get(f"{run}/figures"))["items"][0]["name"]
    paths = read_json(http.get("/openapi.json"))["paths"]
    yield [
        (method.upper(), path.format(**ids), "{" in path)
        for path, operations in paths.items()
        for method in operations
    ]
    assert wait_for_result(http, run) == expected


@pytest.mark.parametrize(
    ("supplied_key", "code"), [(None, "key_required"), ("guess", "invalid_key")]
)
def test_only_health_routes_are_public(service, routes, supplied_key, code):
    with service.create_client(supplied_key) as unauthenticated:
        for method, path, _ in routes:
            response = unauthenticated.request(method, path)
            if path in PUBLIC_PATHS:
                assert response.status_code == 200
            else:
                assert_problem(response, 401, code)
                assert response.headers["www-authenticate"] == "Bearer"


def test_ids_of_another_owner_return_404(service, http, routes):
    run = read_json(http.get("/v1/runs"))["items"][0]
    with service.create_client(create_key(service.database, "other", "other-lab")) as other:
        for method, path, has_id in routes:
            response = other.request(method, path)
            if has_id:
                assert_problem(
                    response, 404, "run_not_found" if "runs" in path else "dataset_not_found"
                )
            assert has_id or (
                run["id"] not in response.text and run["dataset_id"] not in response.text
            )
        assert_problem(post_run(other, run["dataset_id"]), 404, "dataset_not_found")
        predict = {"method": "predict", "from_run": run["id"], "rows": [{"sex": "male"}]}
        assert_problem(post_run(other, None, predict), 404, "run_not_found")


def test_a_read_only_key_reads_everything_and_changes_nothing(service, owner, routes):
    with service.create_client(
        create_key(service.database, "fetch", owner, read_only=True)
    ) as reader:
        for method, path, _ in routes:
            response = reader.request(method, path)
            if path.endswith("/responses.csv"):  # the run has a single response
                assert_problem(response, 409, "no_panel")
            elif method == "GET":
                assert response.status_code == 200, path
            else:
                assert_problem(response, 403, "read_only_key")


def test_key_rotation_preserves_data(service, owner, http):
    with service.create_client(create_key(service.database, f"old-{owner}", owner)) as old:
        dataset = upload_dataset(old)
        revoke_key(service.database, f"old-{owner}")
        assert_problem(old.get("/v1/datasets"), 401, "invalid_key")
    assert read_json(http.get(f"/v1/datasets/{dataset}"))["rows"] == 80


def test_logs_correlate_requests_with_runs_and_omit_keys_and_cells(service, http, key):
    records = [{"group": f"secret{n % 2}", "x": n % 7, "response": n % 11} for n in range(40)]
    dataset = upload_dataset(http, records)
    run = submit_run(http, dataset, headers={"X-Request-ID": key[5:15]})
    wait_for_result(http, run)
    post_run(http, dataset, QUICK_SPEC | {"types": {"group": "continuous"}})
    http.get(f"/v1/runs/{key}?token={key}")
    http.get("/healthz")

    processes = [service.api, *service.workers]
    events = [event for process in processes for event in process.read_events()]
    run_events = [event for event in events if event.get("run_id") == run.rpartition("/")[2]]
    assert key[5:15] in {event.get("request_id") for event in run_events}
    assert "run started" in {event["event"] for event in run_events}
    for process in processes:
        assert key not in process.log.read_text()
        assert "secret" not in process.log.read_text()


def test_service_accepts_only_local_requests_until_a_key_exists(tmp_path):
    with Stack(tmp_path) as stack, stack.create_client() as http:
        dataset = upload_dataset(http)
        for host in "localhost:8000", "[::1]:8000", "127.0.0.1":
            assert http.get("/v1/runs", headers={"Host": host}).status_code == 200
        for host in "lab.example", "localhost.lab.example", "127.0.0.1.lab.example:80":
            for path in "/v1/runs", "/docs":
                assert_problem(http.get(path, headers={"Host": host}), 403, "foreign_host")
        assert_problem(
            http.get("/v1/runs", headers={"Forwarded": "for=_hidden"}), 403, "loopback_only"
        )
        for origin in "http://lab.example", "http://127.0.0.1:1", "null":
            assert_problem(post_run(http, dataset, headers={"Origin": origin}), 403, "cross_origin")
        assert post_run(http, "absent", headers={"Origin": stack.url}).status_code == 404

        with stack.create_client(create_key(stack.database, "first")) as authenticated:
            assert_problem(http.get("/v1/datasets"), 401, "key_required")
            page = read_json(authenticated.get("/v1/datasets", headers={"Host": "lab.example"}))
            assert [item["id"] for item in page["items"]] == [dataset]
