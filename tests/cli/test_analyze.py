"""`raid analyze` as a process, by itself and against a real service."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks.panel_scenarios import simulate_panel
from raid_cli.commands.analyze_options import AnalyzeRequest
from raid_cli.main import app
from raid_engine import analyze
from tests.support.calls import LONG_RUNNING_SPEC, RECORDS, drop_timings
from tests.support.stack import RAID_EXECUTABLE, TIMEOUT_SECONDS, find_free_port, wait_until

FRAME = pd.DataFrame(RECORDS)
MSU_ARGUMENTS = ["--response", "response", "--method", "msu"]


@pytest.fixture
def file(tmp_path):
    FRAME.to_csv(tmp_path / "trial.csv", index=False)
    return str(tmp_path / "trial.csv")


@pytest.fixture
def remote_options(service, key, http):
    return ["--url", service.url, "--key", key]


@pytest.fixture
def invoke_analyze():
    """Invoke `raid analyze` in this process, which avoids the start-up cost."""
    handlers = {
        signal_number: signal.getsignal(signal_number)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    yield lambda *arguments, **options: CliRunner().invoke(
        app, ["analyze", *map(str, arguments)], **options
    )
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)


def test_a_panel_gives_the_same_result_and_overview_locally_and_remotely(
    invoke_analyze, tmp_path, remote_options, http
):
    panel = simulate_panel(np.random.default_rng(0), "missing", 24, 120, 1, (1.5, 1.5))
    panel.frame.to_csv(path := tmp_path / "panel.csv", index=False)
    options = ["--responses", "y*", "--method", "screen", "--type", "y*=continuous", "--json"]
    results, overview = [], tmp_path / "responses.csv"
    for target_options in [], remote_options:
        completed = invoke_analyze(path, *options, "--responses-csv", overview, *target_options)
        assert completed.exit_code == 0, completed.stderr
        results.append(drop_timings(json.loads(completed.stdout)))
    assert results[0] == results[1]
    leader = results[0]["interactions"][0]
    assert {leader["response"]: leader["variables"]} == panel.planted
    run = f"/v1/runs/{http.get('/v1/runs').json()['items'][0]['id']}"
    assert http.get(f"{run}/responses.csv").text == overview.read_text()
    assert len(pd.read_csv(overview)) == 24
    assert "Responses by sets" in http.get(f"{run}/report").text


def test_local_and_remote_json_are_identical(invoke_analyze, file, remote_options):
    options = [*MSU_ARGUMENTS, "--json", "--exclude", "age", "--set", "sex,dose", "--seed", "3"]
    options += ["--levels", "sex=male,female", "--spec", '{"seed": 1, "max_order": 2}']
    spec = {"response": "response", "method": "msu", "exclude": ["age"], "seed": 3, "max_order": 2}
    spec |= {"sets": [["sex", "dose"]], "levels": {"sex": ["male", "female"]}}
    expected = drop_timings(analyze(pd.read_csv(file), spec, threads=1).model_dump(mode="json"))
    for target_options in [], remote_options:
        completed = invoke_analyze(file, *options, *target_options)
        assert completed.exit_code == 0, completed.stderr
        assert drop_timings(json.loads(completed.stdout)) == expected


def test_trial_prints_its_effects_and_writes_its_figures(invoke_analyze, file, tmp_path):
    arguments = "-r", "response", "--method", "screen", "--treatment", "dose", "--control", "low"
    completed = invoke_analyze(file, *arguments, "--figures", tmp_path / "figures")
    assert completed.exit_code == 0, completed.stderr
    assert "high against low" in completed.stdout and "age: above" in completed.stdout
    assert (tmp_path / "figures" / "forest-1.svg").read_text("utf-8").startswith("<svg xmlns=")


def test_transpose_flag_reaches_the_local_and_the_remote_reader(
    invoke_analyze, tmp_path, remote_options
):
    path = tmp_path / "transposed.csv"
    FRAME.T.to_csv(path)
    completed = invoke_analyze(path, *MSU_ARGUMENTS)
    assert completed.exit_code == 2 and "set --transpose" in completed.stderr
    for target_options in [], remote_options:
        # The hint shows that a row's name became a column's, without the cost of a run.
        completed = invoke_analyze(path, "-r", "respons", "--transpose", *target_options)
        assert "did you mean 'response'" in completed.stderr


def test_table_report_and_csv_escape_user_text(invoke_analyze, tmp_path):
    name = "[bold]a, b[/] :smile: \u202e"
    text = FRAME.rename(columns={"sex": name}).to_csv(index=False)
    report, csv_path = tmp_path / "report.html", tmp_path / "flat.csv"
    completed = invoke_analyze(
        "-", *MSU_ARGUMENTS, "--involving", name, "--report", report, "--csv", csv_path, input=text
    )
    assert completed.exit_code == 0, completed.stderr
    assert "[bold]a, b[/] :smile: \\u202e" in completed.stdout and "\u202e" not in completed.output
    assert (
        "Variables" in completed.stdout
        and "stage:" in completed.stderr
        and "stage:" not in completed.stdout
    )
    assert report.read_text("utf-8").lower().startswith("<!doctype html")
    assert all(name in variables for variables in pd.read_csv(csv_path).variables)


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ([], "--response"),
        (["-r", "respons"], "did you mean 'response'"),
        ([*MSU_ARGUMENTS, "--alpha", "2"], "alpha"),
        ([*MSU_ARGUMENTS, "--spec", '{"prior": {"M": -1}}'], "prior.M"),
        ([*MSU_ARGUMENTS, "--spec", "{oops"], "not JSON"),
        ([*MSU_ARGUMENTS, "--spec", "absent.json"], "cannot read absent.json"),
        ([*MSU_ARGUMENTS, "--type", "age"], "COLUMN=VALUE"),
        ([*MSU_ARGUMENTS, "--decimal", "dot"], "--decimal"),
        ([*MSU_ARGUMENTS, "--first-row", "1"], "set --header-row"),
        ([*MSU_ARGUMENTS, "--report", "no/such/directory.html"], "cannot write"),
        ([*MSU_ARGUMENTS, "--figures", "{file}"], "--figures: cannot write"),
        ([*MSU_ARGUMENTS, "--control", "a"], "needs `treatment`"),
        ([*MSU_ARGUMENTS, "--csv", "{file}"], "overwrite"),
        ([*MSU_ARGUMENTS, "--url", "localhost"], "URL"),
    ],
)
def test_bad_input_exits_with_2(invoke_analyze, file, options, expected_text):
    completed = invoke_analyze(
        file, "--json", *(argument.replace("{file}", file) for argument in options)
    )
    assert (completed.exit_code, completed.stdout) == (2, "") and expected_text in completed.stderr


def test_service_errors_map_to_exit_codes(invoke_analyze, file, remote_options, client):
    assert invoke_analyze(file, "-r", "respons", *remote_options).exit_code == 2
    assert not list(client.datasets())
    assert (
        invoke_analyze(file, *MSU_ARGUMENTS, *remote_options[:2], "--key", "wrong").exit_code == 3
    )
    assert (
        invoke_analyze(
            file, *MSU_ARGUMENTS, "--url", f"http://127.0.0.1:{find_free_port()}"
        ).exit_code
        == 3
    )


def start_long_analysis(file, *arguments, stderr=subprocess.PIPE):
    command = [
        RAID_EXECUTABLE,
        "analyze",
        file,
        "--spec",
        json.dumps(LONG_RUNNING_SPEC),
        *arguments,
    ]
    environment = os.environ | {"TERM": "xterm"}
    # A shell's background job ignores SIGINT, and a child would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, env=environment)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.parametrize(("trigger", "exit_code"), [("SIGINT", 130), ("SIGTERM", 130), ("api", 1)])
def test_a_run_on_the_service_is_cancelled(file, remote_options, client, trigger, exit_code):
    with start_long_analysis(file, *remote_options) as process:
        try:
            [run] = wait_until(lambda: list(client.runs()), "the run")
            client.cancel(run) if trigger == "api" else process.send_signal(
                getattr(signal, trigger)
            )
            assert process.wait(TIMEOUT_SECONDS) == exit_code
        finally:
            process.kill()
    assert client.run(run).status == "cancelled"


def test_terminal_shows_progress_and_sigint_restores_the_cursor(file):
    terminal, child_terminal = pty.openpty()
    with start_long_analysis(file, "--threads", "2", stderr=child_terminal) as process:
        os.close(child_terminal)
        try:
            output = b""
            while b"sampler" not in output:
                output += os.read(terminal, 4096)
            process.send_signal(signal.SIGINT)
            with suppress(OSError):  # Linux raises EIO once the child's side is closed
                while chunk := os.read(terminal, 4096):
                    output += chunk
            assert (process.wait(TIMEOUT_SECONDS), process.stdout.read()) == (130, b"")
        finally:
            process.kill()
            os.close(terminal)
    assert b"%" in output and output.rindex(b"\x1b[?25h") > output.rindex(b"\x1b[?25l")


def test_help_does_not_load_the_engine():
    check = "import sys, raid_cli.commands.analyze; sys.exit('raid_engine' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_design_options_become_spec_fields():
    options = {"response": "y", "cluster": "site, subject", "event": "status", "trials": "false"}
    spec = AnalyzeRequest(options | {"event_value": ["1", "2"], "entry": "start"}).build_spec()
    assert (spec.cluster, spec.trials, spec.frequency) == (["site", "subject"], False, None)
    assert (spec.event, spec.event_value, spec.entry) == ("status", ["1", "2"], "start")
