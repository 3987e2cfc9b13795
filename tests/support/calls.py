"""HTTP calls that the service's tests share."""

import numpy as np
import pandas as pd

from raid_api.examples import RECORDS
from tests.support.stack import wait_until

QUICK_SPEC = {
    "method": "raid",
    "response": "response",
    "sampler": {"chains": 1, "burn_in": 20, "draws": 20},
    "test": {"draws": 20, "permutations": 19, "replicates": 1},
}
LONG_RUNNING_SPEC = QUICK_SPEC | {"sampler": {"chains": 1, "burn_in": 100_000_000, "draws": 10}}


def read_json(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def assert_problem(response, status, code):
    """Assert that `response` is a problem with this status and code; return its detail."""
    document = read_json(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert (document["status"], document["code"]) == (status, code), document
    return document["detail"]


def upload_dataset(http, records=RECORDS):
    return read_json(http.post("/v1/datasets", json=records), 201)["id"]


def post_run(http, dataset, spec=QUICK_SPEC, headers=None, **fields):
    body = {"dataset_id": dataset, "spec": spec, **fields}
    return http.post("/v1/runs", json=body, headers=headers)


def submit_run(http, dataset, spec=QUICK_SPEC, **fields):
    """Submit a run and return its path."""
    response = post_run(http, dataset, spec, **fields)
    read_json(response, 202)
    return response.headers["location"]


def fetch_run(http, run):
    return read_json(http.get(run))


def wait_for_end(http, run):
    wait_until(
        lambda: read_json(http.get(run, params={"wait": 10}))["finished_at"], f"{run} to end"
    )
    return fetch_run(http, run)


def wait_for_result(http, run):
    final_run = wait_for_end(http, run)
    assert final_run["status"] == "succeeded", final_run["error"]
    return read_json(http.get(f"{run}/result"))


def wait_for_sampling(http, run, attempt=1):
    """Wait until `attempt` has compiled its kernels and reports progress."""

    def is_sampling():
        current_run = read_json(http.get(run, params={"wait": 0.1}))
        assert not current_run["finished_at"], current_run["error"]
        return current_run["attempt"] >= attempt and current_run["progress"]["fraction"] > 0

    wait_until(is_sampling, f"{run} to sample")


def drop_timings(result):
    return {name: value for name, value in result.items() if name != "timings"}


def simulate_parquet(row_count, column_count):
    """Return a Parquet file of standard normal values, which do not compress."""
    values = np.random.default_rng(0).normal(size=(row_count, column_count))
    return pd.DataFrame(values).add_prefix("x").to_parquet()
