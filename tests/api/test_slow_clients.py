"""Clients that stall while sending or receiving."""

import socket
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.calls import (
    LONG_RUNNING_SPEC,
    read_json,
    simulate_parquet,
    submit_run,
    upload_dataset,
)
from tests.support.stack import (
    Stack,
    wait_until,
)

UPLOAD_HEADERS = b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n"
HEALTH_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("timeouts"), client_timeout_seconds=1) as stack:
        yield stack


def open_connection(stack, data):
    connection = socket.create_connection(("127.0.0.1", stack.settings["port"]), timeout=30)
    connection.sendall(data)
    return connection


def read_until_closed(connection):
    chunks = []
    with suppress(ConnectionResetError):
        chunks.extend(iter(lambda: connection.recv(2**20), b""))
    return b"".join(chunks)


@pytest.mark.parametrize("data", [b"", b"GET /healthz HTTP/1.1\r\nHo"])
def test_incomplete_headers_time_out(stack, data):
    with open_connection(stack, data) as connection:
        assert read_until_closed(connection) == b""


def test_incomplete_headers_of_a_later_request_time_out(stack):
    with open_connection(stack, HEALTH_REQUEST) as connection:
        response = b""
        while not response.endswith(b"}"):
            response += connection.recv(4096)
        connection.sendall(HEALTH_REQUEST[:-2])
        assert read_until_closed(connection) == b""


@pytest.mark.parametrize(
    "content_type", [b"text/csv", b"multipart/form-data; boundary=x"], ids=["raw", "multipart"]
)
def test_stalled_upload_times_out(stack, content_type):
    data = UPLOAD_HEADERS + b"Content-Type: " + content_type + b"\r\n\r\n--x\r\n"
    with open_connection(stack, data) as connection:
        response = read_until_closed(connection)
    assert response.startswith(b"HTTP/1.1 408") and b"request_timeout" in response


def test_trickled_upload_times_out(stack):
    with open_connection(stack, UPLOAD_HEADERS + b"\r\n") as connection, pytest.raises(OSError):
        for _ in range(300):
            connection.sendall(b"1")
            time.sleep(0.1)


def test_steady_upload_and_long_poll_may_outlast_the_timeout(stack):
    def iter_chunks():
        yield b"x,response\n"
        for index in range(10):
            time.sleep(0.2)
            yield f"{index},{index % 3}.5\n".encode() * 200

    with stack.create_client() as http:
        assert read_json(http.post("/v1/datasets", content=iter_chunks()), 201)["rows"] == 2000
        run = submit_run(http, upload_dataset(http), LONG_RUNNING_SPEC)
        assert read_json(http.get(run, params={"wait": 2}))["finished_at"] is None
        http.delete(run)


def test_stalled_downloads_hold_no_table_and_time_out(stack):
    api = psutil.Process(stack.api.popen.pid)
    with stack.create_client() as http, ExitStack() as cleanup:
        id = read_json(http.post("/v1/datasets", content=simulate_parquet(100_000, 10)), 201)["id"]
        size = len(http.get(f"/v1/datasets/{id}/data").content)
        initial_rss = stack.api.measure_peak_rss()
        request = f"GET /v1/datasets/{id}/data HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        connections = [cleanup.enter_context(open_connection(stack, request)) for _ in range(20)]
        for connection in connections:
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert stack.api.measure_peak_rss() - initial_rss < 5 * size
        wait_until(lambda: len(api.net_connections()) <= 2, "the connections to be closed")
        assert len(read_until_closed(connections[0])) < size
