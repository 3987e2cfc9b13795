"""Private Postgres, Redis, API and worker processes on loopback, for tests and benchmarks.

with Stack(directory) as stack, stack.create_client() as http: ...   # `raid serve` on SQLite
with run_production_stack(directory, workers=2) as stack: ...        # Postgres and Redis
"""

import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import psycopg
import redis

from raid_cli.transport import POOL_LIMITS
from raid_store.broker import QUEUE_NAME
from raid_store.database import Database
from raid_store.migration import migrate_schema
from raid_store.settings import Settings

RAID_EXECUTABLE = str(Path(sys.executable).with_name("raid"))
TIMEOUT_SECONDS = 180
"""Long enough for kernels to compile on a loaded machine."""


_WORKER_INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WORKER_COUNT = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_PORT_BLOCK = range(15_000 + _WORKER_INDEX, 30_000, _WORKER_COUNT)
_CANDIDATE_PORTS = iter(secrets.SystemRandom().sample(_PORT_BLOCK, len(_PORT_BLOCK)))


def wait_until(condition, description="the condition", timeout=TIMEOUT_SECONDS):
    """Poll `condition()` and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting for {description}")
        time.sleep(0.02)
    return value


def read_peak_rss(pid):
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def find_free_port():
    """Return a port below the ephemeral range, so that it is still free after a restart.

    Each pytest-xdist worker draws from its own block, and never returns one port twice.
    """
    for port in _CANDIDATE_PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no free port remains in this process's block")


def find_postgres_program(name):
    debian_paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(debian_paths[-1]) if debian_paths else shutil.which(name)


def list_missing_programs():
    paths = {
        "postgres": find_postgres_program("initdb"),
        "redis-server": shutil.which("redis-server"),
    }
    return [name for name, path in paths.items() if not path]


class Process:
    """A program in its own process group, which can be killed, suspended and restarted."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [str(part) for part in command], log, options
        self.popen = None

    def start(self):
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.options,
            )
        return self

    def wait_until_ready(self):
        def check_ready():
            if self.popen.poll() is not None:
                raise RuntimeError(f"{self.command} ended:\n{self.log.read_text()[-3000:]}")
            return self.is_ready()

        wait_until(check_ready, f"{self.command} to start")
        return self

    def is_ready(self):
        ready_event = "serving" if "serve" in self.command else "worker ready"
        return any(line["event"] == ready_event for line in self.read_events())

    def read_events(self, include_previous=False):
        """Return the JSON log lines since the last start, or with `include_previous` all."""
        offset = 0 if include_previous else self._log_start
        lines = self.log.read_bytes()[offset:].split(b"\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith(b"{")]

    def measure_peak_rss(self):
        return read_peak_rss(self.popen.pid)

    def signal_children(self, signal_number):
        pgrep_result = subprocess.run(["pgrep", "-P", str(self.popen.pid)], capture_output=True)
        for pid in pgrep_result.stdout.split():
            os.kill(int(pid), signal_number)

    def signal_group(self, signal_number):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal_number)

    def terminate(self):
        self.popen.terminate()
        return self.popen.wait(TIMEOUT_SECONDS)

    def kill(self):
        if self.popen and self.popen.returncode is None:
            self.signal_group(signal.SIGKILL)
            self.popen.wait()

    @contextmanager
    def suspend(self):
        self.signal_group(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal_group(signal.SIGCONT)

    @contextmanager
    def stop_temporarily(self):
        self.kill()
        try:
            yield
        finally:
            self.start().wait_until_ready()

    def __enter__(self):
        try:
            return self.start().wait_until_ready()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()


def create_postgres_directory():
    """Return a directory and the Popen options for a program that refuses to run as root."""
    directory = Path(tempfile.mkdtemp(prefix="raid-postgres-"))  # pytest's own are private to root
    if os.geteuid() != 0:
        return directory, {"cwd": directory}
    shutil.chown(directory, "postgres")
    return directory, {"cwd": directory, "user": "postgres"}


class Postgres(Process):
    """A new cluster, or with `primary` a streaming standby of that server."""

    def __init__(self, primary=None):
        self.directory, options = create_postgres_directory()
        self.port = find_free_port()
        self.password = primary.password if primary else secrets.token_hex(8)
        if primary:
            setup = [find_postgres_program("pg_basebackup"), "-d", primary.build_url()]
            setup += ["--write-recovery-conf", "--checkpoint", "fast"]
        else:
            (self.directory / "password").write_text(self.password)
            setup = [find_postgres_program("initdb"), "-U", "raid", "-E", "UTF8", "--no-locale"]
            setup += ["--auth", "scram-sha-256", "--pwfile", "password"]
        setup += ["-D", "data", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, **options)
        command = [find_postgres_program("postgres"), "-D", "data", "-k", ""]
        command += ["-h", "127.0.0.1", "-p", self.port]
        super().__init__(command, self.directory / "log", **options)

    def build_url(self, name="postgres"):
        return f"postgresql://raid:{self.password}@127.0.0.1:{self.port}/{name}"

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.build_url()):
            return True

    def execute(self, statement):
        with psycopg.connect(self.build_url(), autocommit=True) as connection:
            connection.execute(statement)

    def create_database(self, options=""):
        name = f"raid_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.build_url(name)

    def kill(self):
        """Shut down without a checkpoint, so that the next start performs crash recovery."""
        if self.popen and self.popen.returncode is None:
            self.popen.send_signal(signal.SIGQUIT)
            self.popen.wait()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)


class Redis(Process):
    """A Redis server without persistence, so a restart empties it."""

    def __init__(self, directory, *options):
        port = find_free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
        super().__init__([*command, *options], directory / "redis.log", cwd=directory)

    def is_ready(self):
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return client.ping()

    def count_messages(self):
        with redis.Redis.from_url(self.url) as client:
            return client.llen(QUEUE_NAME)

    def flush_all(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()


class Stack:
    """`raid serve` and its workers. Keyword arguments are settings: `lease_seconds=2`."""

    def __init__(self, directory, worker_count=0, postgres=None, redis=None, **settings):
        self.directory, self.postgres, self.redis = directory, postgres, redis
        self.settings = {"data_dir": directory / "data", "port": find_free_port(), **settings}
        if postgres:
            self.settings = {"database_url": postgres.create_database(), **self.settings}
        if redis:
            self.settings["broker_url"] = redis.url
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        self.env = {name: value for name, value in os.environ.items() if name[:5] != "RAID_"}
        self.env |= {f"RAID_{name.upper()}": str(value) for name, value in self.settings.items()}
        self._cleanup = ExitStack()
        self.api = self.create_process("api", "serve")
        self.workers = [
            self.create_process(f"worker{index}", "worker") for index in range(worker_count)
        ]

    def create_process(self, name, *arguments):
        """Return an unstarted `raid` process that is killed when the stack exits."""
        process = Process(
            [RAID_EXECUTABLE, *arguments], self.directory / f"{name}.log", env=self.env
        )
        self._cleanup.callback(process.kill)
        return process

    def run_command(self, *arguments, check=True):
        options = {
            "env": self.env,
            "capture_output": True,
            "text": True,
            "timeout": TIMEOUT_SECONDS,
        }
        return subprocess.run([RAID_EXECUTABLE, *arguments], check=check, **options)

    @cached_property
    def database(self):
        database = Database(Settings(**self.settings))
        self._cleanup.callback(database.engine.dispose)
        return database

    def create_client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(
            base_url=self.url,
            headers=headers,
            timeout=TIMEOUT_SECONDS,
            limits=POOL_LIMITS,
            trust_env=False,
        )

    def __enter__(self):
        with self._cleanup:
            if self.postgres:
                migrate_schema(self.database)
            for process in [process.start() for process in [self.api, *self.workers]]:
                process.wait_until_ready()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()


@contextmanager
def run_production_stack(directory, workers=1, **settings):
    with (
        Postgres() as postgres,
        Redis(directory) as broker,
        Stack(directory, workers, postgres, broker, **settings) as stack,
    ):
        yield stack
