"""The compose file's and the manual's commands, as plain processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from raid_store.keys import create_key
from raid_store.settings import Settings
from tests.support.calls import (
    assert_problem,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_result,
)
from tests.support.stack import Redis, Stack, find_postgres_program, wait_until

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_the_compose_file_publishes_only_the_api_and_has_no_default_secret():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["api"]
    assert SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD"].startswith(
        "${POSTGRES_PASSWORD:?"
    )
    for name in "api", "worker":
        assert SERVICES[name]["depends_on"]["migrate"]["condition"].endswith("successfully")
        assert set(SERVICES[name]["environment"]) == {"RAID_DATABASE_URL", "RAID_BROKER_URL"}


def test_compose_commands_start_a_working_service(tmp_path, postgres):
    with Redis(tmp_path) as broker:
        stack = Stack(tmp_path, 0, postgres, broker, concurrency=1)
        heartbeat = tmp_path / "heartbeat"
        *worker_arguments, path = SERVICES["worker"]["command"]
        api = stack.create_process("api", *SERVICES["api"]["command"])
        worker = stack.create_process("worker", *worker_arguments, heartbeat)

        def is_worker_healthy():
            check = SERVICES["worker"]["healthcheck"]["test"][-1].replace(path, str(heartbeat))
            return subprocess.run(check, shell=True).returncode == 0

        assert not is_worker_healthy()
        stack.run_command(*SERVICES["migrate"]["command"])
        rejected = stack.run_command(*SERVICES["api"]["command"], check=False)
        assert (rejected.returncode, "without keys" in rejected.stderr) == (1, True)

        key = stack.run_command("keys", "create", "first").stdout.removesuffix("\n")
        with api, worker, stack.create_client(key) as http:
            check = SERVICES["api"]["healthcheck"]["test"][-1]
            check = check.replace("http://127.0.0.1:8000", stack.url)
            subprocess.run([sys.executable, "-c", check], check=True)
            assert read_json(http.get("/readyz"))["status"] == "ok"
            wait_until(is_worker_healthy, "the worker's first heartbeat")
            with broker.stop_temporarily():
                run = submit_run(http, upload_dataset(http))
                wait_until(lambda: "waiting for the broker" in worker.log.read_text())
                os.utime(heartbeat, (0, 0))
                assert not is_worker_healthy()
            wait_until(is_worker_healthy, "a heartbeat after the outage")
            assert wait_for_result(http, run)


def test_a_service_is_unready_and_idle_until_a_backup_is_restored(tmp_path, production, owner):
    key, dump = create_key(production.database, "test", owner), tmp_path / "raid.dump"
    with production.create_client(key) as http:
        run = submit_run(http, upload_dataset(http))
        expected = wait_for_result(http, run)
    dump_command = [find_postgres_program("pg_dump"), "--format", "custom", "--file", dump]
    subprocess.run([*dump_command, production.settings["database_url"]], check=True)

    stack = Stack(tmp_path, 0, production.postgres)
    with stack.api, stack.create_client(key) as http:
        assert "raid migrate" in assert_problem(http.get("/readyz"), 503, "schema_mismatch")
        assert_problem(http.get(run), 503, "schema_mismatch")
        restore_command = [
            find_postgres_program("pg_restore"),
            "--dbname",
            stack.settings["database_url"],
        ]
        subprocess.run([*restore_command, dump], check=True)
        assert read_json(http.get("/readyz"))["status"] == "ok"
        assert wait_for_result(http, run) == expected


def test_documented_curl_example_runs(embedded, owner, tmp_path):
    if not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("the recipe needs curl and jq")
    recipe = re.search(r"```sh\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = os.environ | {"URL": embedded.url, "KEY": create_key(embedded.database, "curl", owner)}
    shell = ["bash", "-euo", "pipefail", "-c", recipe]
    completed = subprocess.run(shell, cwd=tmp_path, env=env, check=True, stdout=subprocess.PIPE)
    assert json.loads(completed.stdout)["verdict"] == "interaction"
    assert "<html" in (tmp_path / "report.html").read_text()


def test_the_manual_names_every_setting():
    documented = set(re.findall(r"`RAID_(\w+)`", (ROOT / "docs/operations.md").read_text()))
    assert documented - {"PUBLISH"} == {name.upper() for name in Settings.model_fields}
