"""Each method and each download, through HTTP."""

import csv
import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from benchmarks.scenarios import simulate_table4
from raid_api.examples import RECORDS
from raid_engine import analyze, execute
from raid_store.deletion import prune_draws
from raid_store.keys import create_key
from tests.support.calls import (
    LONG_RUNNING_SPEC,
    QUICK_SPEC,
    assert_problem,
    drop_timings,
    fetch_run,
    post_run,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_result,
)
from tests.support.shared_data import get_shared_file
from tests.support.stack import wait_until

FRAME = pd.DataFrame(RECORDS)


def analyze_in_process(spec, **options):
    return drop_timings(analyze(FRAME, spec, threads=1, **options).model_dump(mode="json"))


@pytest.mark.parametrize(
    "changes",
    [{}, {"method": "msu"}, {"method": "discover"}, {"method": "sensitivity"}],
    ids=lambda changes: changes.get("method", "raid"),
)
def test_service_result_equals_local_result(http, changes):
    run = submit_run(http, upload_dataset(http), QUICK_SPEC | changes)
    assert drop_timings(wait_for_result(http, run)) == analyze_in_process(QUICK_SPEC | changes)
    assert len(read_json(http.get("/v1/runs"))["items"]) == 1


def test_child_runs_occupy_all_workers_until_the_parent_is_cancelled(http):
    dataset = upload_dataset(http)
    run = submit_run(
        http, dataset, LONG_RUNNING_SPEC | {"method": "sensitivity", "grid": {"M": [1, 2, 3]}}
    )
    wait_until(lambda: "raid_running 2.0" in http.get("/metrics").text, "two priors to start")
    wait_until(lambda: fetch_run(http, run)["status"] == "running", "the parent to start")
    assert read_json(http.post(f"{run}/cancel"))["status"] == "cancelled"
    assert wait_for_result(http, submit_run(http, dataset))


def test_draws_are_served_and_predicted_from_until_they_are_pruned(service, http):
    run, local = submit_run(http, upload_dataset(http)), execute(FRAME, QUICK_SPEC, threads=1)
    wait_for_result(http, run)
    draws = pq.read_table(io.BytesIO(http.get(f"{run}/draws").content))
    assert draws.to_pydict() == local.draws.to_pydict()
    assert (draws.num_rows, len(draws["labels"][0])) == (20, 80)

    rows = [{"sex": "female", "dose": "high"}, {"sex": "male"}]
    spec = {"method": "predict", "from_run": run.rpartition("/")[2], "rows": rows}
    prediction = submit_run(http, None, spec)
    assert drop_timings(wait_for_result(http, prediction)) == analyze_in_process(spec, source=local)
    assert_problem(http.get(f"{prediction}/draws"), 409, "no_draws")
    assert_problem(post_run(http, upload_dataset(http), spec), 422, "wrong_dataset")
    assert_problem(post_run(http, None, spec | {"rows": [{"sexx": "male"}]}), 422, "unknown_column")

    prune_draws(service.database, days=0)
    assert_problem(http.get(f"{run}/draws"), 409, "draws_pruned")
    assert_problem(post_run(http, None, spec), 409, "draws_pruned")


def test_report_figures_and_csv_escape_user_text(http):
    name = "=1+1<script>"
    run = submit_run(
        http, upload_dataset(http, FRAME.rename(columns={"sex": name}).to_dict("records"))
    )
    interactions = wait_for_result(http, run)["interactions"]

    report = http.get(f"{run}/report")
    assert report.headers["content-type"].startswith("text/html")
    assert "default-src 'none'" in report.headers["content-security-policy"]
    assert "&lt;script&gt;" in report.text
    assert "<script>" not in report.text

    figures = http.get(f"{run}/figures").json()["items"]
    assert name in figures[0]["title"]
    for figure in figures:
        document = http.get(f"{run}/figures/{figure['name']}.svg")
        assert document.headers["content-type"] == "image/svg+xml"
        assert "default-src 'none'" in document.headers["content-security-policy"]
        assert ElementTree.fromstring(document.content).findtext("{*}title") == figure["title"]
    assert_problem(http.get(f"{run}/figures/absent.svg"), 404, "figure_not_found")

    assert_problem(http.get(f"{run}/responses.csv"), 409, "no_panel")
    lines = list(csv.reader(io.StringIO(http.get(f"{run}/interactions.csv").text)))
    assert len(lines) == 1 + len(interactions) > 1
    assert not any(cell.startswith("=") for line in lines for cell in line)


@pytest.mark.parametrize(
    ("name", "response", "pair"),
    [("advertising", "Sales", {"TV", "Radio"}), ("insurance", "charges", {"smoker", "bmi"})],
)
@pytest.mark.parametrize("service", ["production"], indirect=True)
def test_real_tables_need_only_a_response(http, name, response, pair):
    table = get_shared_file(f"real/{name}.csv").read_bytes()
    dataset = read_json(http.post("/v1/datasets", files={"file": table}), 201)["id"]
    result = wait_for_result(http, submit_run(http, dataset, {"response": response}))
    assert set(result["interactions"][0]["variables"]) == pair


@pytest.mark.parametrize("column", ["f1", "f2", "f3"], ids=["mean", "spread", "shape"])
def test_table_4s_pair_is_flagged_on_postgres_and_redis(production, owner, column):
    records = simulate_table4(np.random.default_rng(0), column).to_dict("records")
    with production.create_client(create_key(production.database, "test", owner)) as http:
        result = wait_for_result(
            http,
            submit_run(http, upload_dataset(http, records), {"method": "raid", "response": "y"}),
        )
    assert ["X1", "X2"] in [row["variables"] for row in result["interactions"] if row["flagged"]]
