"""Poolers, failovers, encodings and timeouts."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from sqlalchemy.exc import ProgrammingError

from raid_store.database import Database
from raid_store.database_errors import is_outage
from raid_store.errors import NotReady
from raid_store.keys import create_key, list_keys
from raid_store.migration import migrate_schema
from raid_store.settings import Settings
from raid_store.urls import parse_database_url
from tests.support.calls import (
    assert_problem,
    read_json,
    submit_run,
    upload_dataset,
    wait_for_end,
    wait_for_result,
)
from tests.support.stack import (
    Postgres,
    Process,
    Stack,
    create_postgres_directory,
    find_free_port,
    wait_until,
)


class PgBouncer(Process):
    def __init__(self, postgres):
        self.directory, options = create_postgres_directory()
        self.postgres, self.port = postgres, find_free_port()
        (self.directory / "users").write_text(f'"raid" "{postgres.password}"\n')
        (self.directory / "config").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\n"
        )
        super().__init__([find_pgbouncer(), "config"], self.directory / "log", **options)

    def convert_url(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")

    def is_ready(self):
        url = self.convert_url(self.postgres.build_url())
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)


def find_pgbouncer():
    path = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    return path or pytest.skip("needs pgbouncer")


def test_sql_ascii_database_behind_a_transaction_pooler(tmp_path, postgres):
    direct_url = postgres.create_database("ENCODING 'SQL_ASCII' TEMPLATE template0")
    with PgBouncer(postgres) as pooler:
        stack = Stack(tmp_path, database_url=pooler.convert_url(direct_url), concurrency=1)
        stack.run_command("migrate")
        with stack, stack.create_client() as http:
            dataset = upload_dataset(http)

            def submit_and_list(index):
                tag = f"größe {index} 大"
                run = submit_run(http, dataset, tags=[tag])
                wait_for_result(http, run)
                items = read_json(http.get("/v1/runs", params={"tag": tag}))["items"]
                assert [item["tags"] for item in items] == [[tag]]

            with ThreadPoolExecutor(6) as pool:
                list(pool.map(submit_and_list, range(18)))
            assert http.delete(f"/v1/datasets/{dataset}?cascade=true").status_code == 204
            assert [event for event in stack.api.read_events() if "error" in event] == []


@pytest.mark.usefixtures("postgres")
def test_multi_host_url_follows_a_failover():
    with Postgres() as primary:
        url = primary.create_database()
        with Postgres(primary) as standby:
            hosts = f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}"
            database = Database(
                Settings(database_url=url.replace(f"127.0.0.1:{primary.port}", hosts))
            )
            migrate_schema(database)
            create_key(database, "before")
            standby_url = url.replace(f":{primary.port}/", f":{standby.port}/")
            replica = Database(Settings(database_url=standby_url))
            with pytest.raises(NotReady, match="read-only"):
                replica.check_writable()
            wait_until(lambda: count_keys(replica) == 1, "replication")

            # The old primary stays up, so that the pool's connections to it remain open.
            standby.execute("SELECT pg_promote()")
            primary.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            primary.execute("SELECT pg_reload_conf()")
            wait_until(database._is_read_only, "the old primary to become read-only")
            with pytest.raises(Exception, match="read-only") as error_info:
                create_key(database, "during")
            assert is_outage(error_info.value)
            create_key(database, "after")
            assert [key.name for key in list_keys(replica)] == ["before", "after"]
            database.engine.dispose()
            replica.engine.dispose()


def count_keys(database):
    with suppress(ProgrammingError):  # the table has not been replicated yet
        return len(list_keys(database))


def test_multi_host_url_keeps_its_options_and_defaults_its_ports():
    url = parse_database_url("postgres://me:a%2Cb@one,[::1]:6432/raid?target_session_attrs=any")
    assert (url.username, url.password, url.database) == ("me", "a,b", "raid")
    assert url.query == {"host": "one,::1", "port": "5432,6432", "target_session_attrs": "any"}
    assert parse_database_url("postgresql://me:a,b@one/raid").password == "a,b"


def test_statement_timeout_fails_a_run_and_read_only_fails_readiness(tmp_path, postgres):
    with Stack(tmp_path, 0, postgres) as stack, stack.create_client() as http:
        dataset, name = upload_dataset(http), stack.database.engine.url.database
        with stack.database.connect() as connection:
            connection.exec_driver_sql(f"ALTER DATABASE {name} SET statement_timeout = '1s'")
        with stack.database.transaction() as connection:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            connection.exec_driver_sql("LOCK draw_blocks")
            error = wait_for_end(http, submit_run(http, dataset))["error"]
        assert (error["code"], error["fault"]) == ("database_error", "service")
        assert "57014" in {event.get("sqlstate") for event in stack.api.read_events()}

        postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        sessions = f"pg_stat_activity WHERE datname = '{name}'"
        postgres.execute(f"SELECT pg_terminate_backend(pid, 10000) FROM {sessions}")
        assert "read-only" in assert_problem(http.get("/readyz"), 503, "database_unavailable")
        postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        assert read_json(http.get("/readyz"))["status"] == "ok"
        assert upload_dataset(http)
