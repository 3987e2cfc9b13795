import io
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from raid_api.examples import RECORDS
from tests.support.calls import (
    LONG_RUNNING_SPEC,
    assert_problem,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_result,
    wait_for_sampling,
)

FRAME = pd.DataFrame(RECORDS)
CSV = FRAME.to_csv(index=False).encode()


def test_all_upload_encodings_store_the_same_table(http):
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # what `curl --data-binary` says
    responses = [
        http.post("/v1/datasets", files={"file": ("trial.csv", CSV)}),
        http.post("/v1/datasets?name=raw.csv", content=CSV, headers=form),
        http.post("/v1/datasets", content=iter([CSV[:100], CSV[100:]])),
        http.post("/v1/datasets?name=données", json=RECORDS),
    ]
    stored = [read_json(response, 201) for response in responses]
    assert [dataset["name"] for dataset in stored] == ["trial.csv", "raw.csv", "table", "données"]
    for response, dataset in zip(responses, stored, strict=True):
        assert read_json(http.get(response.headers["location"])) == dataset
        data = http.get(f"/v1/datasets/{dataset['id']}/data")
        pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(data.content)), FRAME)


def test_json_may_name_its_records_and_other_fields_get_a_note(http):
    body = {"name": "pilot\0", "records": RECORDS}
    named = read_json(http.post("/v1/datasets", json=body), 201)
    assert named["name"] == "pilot" and named["notes"] == []

    other = read_json(http.post("/v1/datasets?name=mine", json=body | {"decimal": "comma"}), 201)
    [note] = other["notes"]
    assert (other["name"], note["code"]) == ("mine", "other_fields")
    assert "'decimal'" in note["message"]


@pytest.mark.parametrize("location", ["params", "data"])
def test_options_in_the_query_or_the_form_reach_the_reader(http, location):
    options = {"missing": [str(FRAME.age[0]), "-1"], "types": ["dose=identifier"], "name": "mine"}
    dataset = read_json(http.post("/v1/datasets", files={"file": CSV}, **{location: options}), 201)
    assert dataset["name"] == "mine"
    columns = {column["name"]: column for column in dataset["columns"]}
    assert columns["age"]["missing"] == (FRAME.age == FRAME.age[0]).sum()
    assert columns["dose"]["type"] == "identifier"


@pytest.mark.parametrize(
    ("request_options", "code", "cause"),
    [
        ({"content": b""}, "empty_file", "empty"),
        ({"files": {"file": ("a.csv", b"")}}, "empty_file", "empty"),
        ({"json": {"records": RECORDS, "missing": ["-1"]}}, "invalid_records", "'missing'"),
        ({"files": {"table": ("a.csv", CSV)}}, "invalid_request", "`file`"),
        ({"files": {"file": CSV}, "data": {"shet": "x"}}, "invalid_request", "shet"),
        ({"content": CSV, "params": {"seperator": ";"}}, "invalid_request", "seperator"),
        ({"content": CSV, "params": {"name": "a\0b"}}, "invalid_request", "name"),
    ],
)
def test_a_bad_upload_names_its_cause_and_stores_nothing(http, request_options, code, cause):
    assert cause in assert_problem(http.post("/v1/datasets", **request_options), 422, code)
    assert read_json(http.get("/v1/datasets")) == {"items": [], "next": None}


def test_concurrent_first_uses_of_the_example_create_one_dataset_and_run(http):
    with ThreadPoolExecutor(8) as pool:
        key = {"Idempotency-Key": "first"}
        runs = set(pool.map(lambda _: submit_run(http, "example", headers=key), range(8)))
    assert len(runs) == len(read_json(http.get("/v1/datasets"))["items"]) == 1


def test_pagination_is_stable_under_inserts_and_deletes(http):
    ids = [upload_dataset(http) for _ in range(5)]
    first_page = read_json(http.get("/v1/datasets?limit=2"))
    upload_dataset(http)
    assert http.delete(f"/v1/datasets/{first_page['next']}").status_code == 204
    second_page = read_json(
        http.get("/v1/datasets", params={"limit": 3, "cursor": first_page["next"]})
    )
    assert [item["id"] for item in first_page["items"] + second_page["items"]] == ids[::-1]
    assert second_page["next"] is None


def test_deleting_a_dataset_in_use_needs_cascade_and_frees_the_workers(http):
    dataset = upload_dataset(http)
    runs = [submit_run(http, dataset, LONG_RUNNING_SPEC) for _ in range(2)]
    for run in runs:
        wait_for_sampling(http, run)
    assert "cascade" in assert_problem(
        http.delete(f"/v1/datasets/{dataset}"), 409, "dataset_has_runs"
    )

    assert http.delete(f"/v1/datasets/{dataset}?cascade=true").status_code == 204
    assert_problem(http.get(f"/v1/datasets/{dataset}"), 404, "dataset_not_found")
    assert_problem(http.get(runs[0]), 404, "run_not_found")
    assert wait_for_result(http, submit_run(http, upload_dataset(http)))
