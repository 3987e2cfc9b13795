import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from raid_cli.main import app
from raid_engine import __version__


@pytest.fixture
def invoke_raid(tmp_path):
    def invoke_raid(*arguments, **env):
        unset = {name: None for name in os.environ if name.startswith("RAID_")}
        return CliRunner().invoke(
            app, arguments, env=unset | {"RAID_DATA_DIR": str(tmp_path)} | env
        )

    return invoke_raid


def test_keys_are_created_listed_and_revoked(invoke_raid):
    key = invoke_raid("keys", "create", "dashboard", "--owner", "lab-a", "--read-only").stdout
    assert key.split() == [key.strip()]
    listing = invoke_raid("keys", "list").stdout
    assert listing.splitlines()[1].split("\t")[1:4] == ["dashboard", "lab-a", "read-only"]
    assert key.strip() not in listing
    assert invoke_raid("keys", "revoke", "dashboard").exit_code == 0
    assert "revoked" in invoke_raid("keys", "list").stdout
    assert (
        invoke_raid("keys", "revoke", "dashboard").stderr == "raid: there is no key 'dashboard'\n"
    )


def test_key_creation_prints_the_data_directory(invoke_raid, tmp_path):
    assert str(tmp_path) in invoke_raid("keys", "create", "first").stderr


def test_version_option_prints_the_version(invoke_raid):
    assert invoke_raid("--version").stdout == f"{__version__}\n"


def test_pruning_needs_an_age(invoke_raid):
    assert invoke_raid("prune").exit_code == 2
    assert invoke_raid("prune", "--older-than", "90", "--dry-run").stdout.startswith("Would prune")


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"RAID_LEASE_SECONDS": "soon"}, "RAID_LEASE_SECONDS"),
        ({"RAID_BROKER_URL": "redis://:hunter2@127.0.0.1/0"}, "needs RAID_DATABASE_URL"),
        ({"RAID_DATABASE_URL": "hunter2"}, "postgresql://"),
        ({"RAID_DATABASE_URL": "mysql://raid:hunter2@127.0.0.1/raid"}, "postgresql://"),
        ({"RAID_DATABASE_URL": "postgresql://raid:hunter2/raid"}, "postgresql://"),
        ({"RAID_BROKER_URL": "hunter2@127.0.0.1:6379"}, "redis://"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(invoke_raid, env, cause):
    rejected = invoke_raid("migrate", **env)
    assert rejected.exit_code == 1
    assert cause in rejected.stderr
    assert "hunter2" not in rejected.output


def test_help_imports_no_heavy_library():
    program = "import sys, raid_cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pandas", "numba", "sqlalchemy", "fastapi", "celery"} & set(loaded)


@pytest.mark.parametrize(
    "arguments", [["keys", "create", "first"], ["keys", "list"], ["prune", "--older-than", "1"]]
)
def test_wrong_directory_creates_no_database(invoke_raid, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rejected = invoke_raid(*arguments, RAID_DATA_DIR=None)
    assert (rejected.exit_code, rejected.stdout) == (1, "") and "--data-dir" in rejected.stderr
    assert not list(tmp_path.iterdir())
    assert invoke_raid(*arguments, "--data-dir", ".raid", RAID_DATA_DIR=None).exit_code == 0
    assert invoke_raid(*arguments, RAID_DATA_DIR=None).exit_code == 0


def test_old_sqlite_is_rejected_before_migrating(invoke_raid, tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    rejected = invoke_raid("migrate")
    assert rejected.exit_code == 1 and "3.35" in rejected.stderr
    assert not list(tmp_path.iterdir())
