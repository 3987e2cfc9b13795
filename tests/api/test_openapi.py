import re
import subprocess
from pathlib import Path

from tests.support.calls import read_json, submit_run, upload_dataset, wait_for_result
from tests.support.stack import RAID_EXECUTABLE

FLAGGING_METHODS = ("raid", "sensitivity")
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "ignored_auth",
]


def test_schemathesis_finds_no_server_error_or_schema_violation(service, http, key, tmp_path):
    """Run once with generated ids, and once with those of a real dataset and finished run."""
    dataset = upload_dataset(http)
    run = submit_run(http, dataset)
    wait_for_result(http, run)
    command = [
        Path(RAID_EXECUTABLE).with_name("schemathesis"),
        "run",
        f"{service.url}/openapi.json",
    ]
    command += ["--header", f"Authorization: Bearer {key}", "--checks", ",".join(CHECKS)]
    command += ["--seed", "0", "--max-examples", "10", "--suppress-health-check", "all"]
    real_ids = f'dataset_id = "{dataset}"\nrun_id = "{run.rpartition("/")[2]}"'
    fuzzing = ["--phases", "fuzzing"]
    # Every phase takes a while, so it runs on the database that is stricter about values.
    phases = [] if service.postgres else fuzzing
    for parameters, filters in (real_ids, ["--include-method", "GET", *fuzzing]), ("", phases):
        (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"query.wait" = 0\n{parameters}')
        completed = subprocess.run(
            [*command, *filters], cwd=tmp_path, capture_output=True, text=True
        )
        assert completed.returncode == 0, completed.stdout + completed.stderr


def test_the_examples_run(http):
    paths = read_json(http.get("/openapi.json"))["paths"]

    def get_examples(path):
        body = paths[path]["post"]["requestBody"]["content"]["application/json"]
        return {name: example["value"] for name, example in body["examples"].items()}

    assert upload_dataset(http, get_examples("/v1/datasets")["trial"])
    for name, example in get_examples("/v1/runs").items():
        result = wait_for_result(http, submit_run(http, example.pop("dataset_id"), **example))
        assert result["method"] == name
        rows = result["interactions"]
        # RAID also flags, and may rank first, a pair that only holds a main effect.
        top_rows = [row for row in rows if row["flagged"]] if name in FLAGGING_METHODS else rows[:1]
        assert {"sex", "dose"} in [set(row["variables"]) for row in top_rows], name
    stored = read_json(http.get("/v1/datasets"))["items"]
    assert [dataset["name"] for dataset in stored] == ["example", "table"]


def test_the_docs_page_needs_neither_the_internet_nor_a_key(embedded):
    with embedded.create_client() as http:
        page = http.get("/", follow_redirects=True).text
        assets = re.findall(r'(?:src|href)="([^"]+)"', page)
        assert len(assets) == 3
        assert "://" not in page
        assert {http.get(asset).status_code for asset in assets} == {200}
