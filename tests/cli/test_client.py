"""The Python client against a real service."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import pandas as pd
import pytest

from raid_cli.client import Client, InputError, ReadOptions, RunError, ServiceError
from raid_engine import analyze
from tests.support.calls import LONG_RUNNING_SPEC, QUICK_SPEC, RECORDS, drop_timings
from tests.support.stack import TIMEOUT_SECONDS, Stack, find_free_port, wait_until

FRAME = pd.DataFrame(RECORDS)


def test_dataframe_result_equals_local_result(client):
    frame = FRAME.assign(mixed=["<1", 2.5, 3, None] * (len(FRAME) // 4)).rename(columns={"age": 7})
    spec = {"response": "response", "method": "msu"}
    remote, local = client.analyze(frame, spec), analyze(frame, spec, threads=1)
    assert drop_timings(remote.model_dump(mode="json")) == drop_timings(
        local.model_dump(mode="json")
    )


def test_client_supports_each_step_of_a_run(client, tmp_path):
    path = tmp_path / "größe 1.csv"
    FRAME.to_csv(path, index=False, sep=";")
    dataset = client.upload(path, options=ReadOptions(types=["age=identifier"], missing=["x", "y"]))
    assert (dataset.name, dataset.rows) == (path.name, len(FRAME))
    assert [column.name for column in dataset.columns if column.set_aside] == ["age"]
    spec = QUICK_SPEC | {"cluster": False}  # the repeated identifier would define clusters
    run = client.wait(client.submit(dataset, spec, tags=["one"]))
    assert len(client.interactions(run)) == len(client.result(run.id).interactions) > 0
    assert client.draws(run)["draw"].nunique() == QUICK_SPEC["sampler"]["draws"]
    assert client.report(run).lower().startswith("<!doctype html")
    assert client.figures(run)["trace-clusters"].startswith("<svg xmlns=")
    assert [listed_run.id for listed_run in client.runs(tag="one", status="succeeded")] == [run.id]
    tagged_run = client.submit(dataset, spec, tags={"plate": "7"})
    assert tagged_run.tags == {"plate": "7"}
    client.delete_run(tagged_run)
    client.delete_run(run)
    client.delete_dataset(dataset)
    assert not list(client.datasets())


def test_listing_follows_pagination(client):
    uploaded = {client.upload(b"a,b\n1,2\n3,4\n").id for _ in range(52)}
    assert {dataset.id for dataset in client.datasets()} == uploaded


def test_invalid_input_raises_input_error_and_stores_nothing(client):
    with pytest.raises(InputError, match="did you mean 'response'"):
        client.analyze(FRAME, {"response": "respons"})
    with pytest.raises(InputError, match="empty"):
        client.upload(b"")
    assert not list(client.datasets())


def test_service_errors_have_their_http_status(client, service):
    for id in "nothing", "..", "../datasets":
        with pytest.raises(ServiceError) as error_info:
            client.run(id)
        assert error_info.value.status == 404
    with Client(service.url, "wrong") as unauthenticated, pytest.raises(ServiceError) as error_info:
        unauthenticated.upload(FRAME)
    assert (error_info.value.status, error_info.value.code) == (401, "invalid_key")
    with (
        Client(f"http://127.0.0.1:{find_free_port()}") as unreachable,
        pytest.raises(ServiceError) as error_info,
    ):
        unreachable.upload(FRAME)
    assert (error_info.value.status, error_info.value.code) == (None, "unreachable")


def test_wait_timeout_does_not_cancel_and_cancelled_run_raises(client):
    run = client.submit(client.upload(FRAME), LONG_RUNNING_SPEC)
    with pytest.raises(TimeoutError):
        client.wait(run, timeout=0.2)
    assert client.run(run).finished_at is None
    client.cancel(run)
    with pytest.raises(RunError) as error_info:
        client.wait(run)
    assert (error_info.value.code, error_info.value.users_fault) == ("cancelled", False)


def test_a_failed_run_raises_with_its_cause(client):
    with pytest.raises(RunError, match="deadline") as error_info:
        client.wait(client.submit(client.upload(FRAME), LONG_RUNNING_SPEC, deadline_seconds=0.01))
    assert error_info.value.users_fault


def test_wait_retries_across_a_service_crash(tmp_path):
    with Stack(tmp_path, lease_seconds=2) as stack, Client(stack.url) as client:
        run = client.submit(client.upload(FRAME), LONG_RUNNING_SPEC)
        wait_until(lambda: client.run(run).status == "running")
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(client.wait, run)
            with stack.api.stop_temporarily():
                assert not wait([future], timeout=0.5).done
            client.cancel(run)
            assert future.exception(TIMEOUT_SECONDS).code == "cancelled"


@contextmanager
def drop_first_response(port):
    """Run a loopback proxy that forwards its first request but drops the response."""
    accepted = []

    def forward_bytes(source, sink, is_dropped):
        with suppress(OSError):
            while (data := source.recv(65536)) and not is_dropped:
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def accept_connections():
        with suppress(OSError):
            while True:
                downstream, upstream = (
                    listener.accept()[0],
                    socket.create_connection(("127.0.0.1", port)),
                )
                for flow in (downstream, upstream, False), (upstream, downstream, not accepted):
                    threading.Thread(target=forward_bytes, args=flow, daemon=True).start()
                accepted.extend([downstream, upstream])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", accepted
        listener.shutdown(socket.SHUT_RDWR)
    for connection in accepted:
        connection.close()


def test_lost_response_duplicates_neither_run_nor_upload(client, service, key):
    port = service.settings["port"]
    with drop_first_response(port) as (url, sockets), Client(url, key) as flaky:
        dataset = flaky.upload(FRAME)
        assert len(sockets) == 4
    assert list(client.datasets()) == [dataset]
    with drop_first_response(port) as (url, sockets), Client(url, key) as flaky:
        run = flaky.submit(dataset, QUICK_SPEC)
        assert len(sockets) == 4
    assert [listed_run.id for listed_run in client.runs()] == [run.id]
