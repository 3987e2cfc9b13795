"""`raid serve` on a small tmpfs, mounted in a private namespace."""

import subprocess

import pytest

from tests.support.calls import (
    assert_problem,
    read_json,
    simulate_parquet,
    submit_run,
    upload_dataset,
    wait_for_result,
)
from tests.support.stack import (
    RAID_EXECUTABLE,
    Stack,
)


@pytest.fixture
def stack(tmp_path):
    """An unstarted stack whose data directory is a disk of 48 MiB."""
    stack = Stack(tmp_path)
    (tmp_path / "data").mkdir()
    script = "mount -t tmpfs -o size=48m tmpfs data && echo mounted && exec cat"
    command = ["unshare", "--mount", "sh", "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user cannot create a mount namespace")
        stack.prefix = ["nsenter", "--mount", "--target", str(holder.pid)]
        stack.api.command = [*stack.prefix, *stack.api.command]
        yield stack


def test_full_disk_rejects_writes_but_allows_deletion_pruning_and_restart(stack):
    large, small = simulate_parquet(100_000, 10), simulate_parquet(10_000, 10)
    with stack.api, stack.create_client() as http:
        run = submit_run(http, upload_dataset(http))
        wait_for_result(http, run)
        ids = []
        for content in large, small:
            while (response := http.post("/v1/datasets", content=content)).is_success:
                ids.append(response.json()["id"])
            assert "delete" in assert_problem(response, 507, "storage_full")
            readiness = read_json(http.get("/readyz"))
            assert (readiness["status"], readiness["storage"]) == ("degraded", "full")

        with stack.api.stop_temporarily():
            prune = [*stack.prefix, RAID_EXECUTABLE, "prune", "--older-than", "0"]
            assert b"1 run(s)" in subprocess.check_output(prune, env=stack.env)
        assert_problem(http.post("/v1/datasets", content=large), 507, "storage_full")
        assert read_json(http.get(f"{run}/result"))
        for id in ids[:2]:
            assert http.delete(f"/v1/datasets/{id}").status_code == 204
        assert read_json(http.get("/readyz"))["status"] == "ok"
        assert read_json(http.post("/v1/datasets", content=large), 201)
