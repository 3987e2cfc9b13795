"""`raid analyze`: local or remote execution, output and exit codes."""

import io
import json
import os
import re
import signal
import sys
from contextlib import suppress
from enum import IntEnum

from rich.console import Console

from raid_cli.commands.analyze_options import AnalyzeRequest, format_flag
from raid_cli.errors import RunError, ServiceError
from raid_cli.terminal import print_message, show_progress, show_result
from raid_engine import InputError, Result, analyze, read_table
from raid_engine.compute.runtime import Progress
from raid_engine.flat import format_interactions_csv, format_responses_csv
from raid_engine.table import ReadOptions

_READ_OPTION_PATTERN = re.compile(rf"\b([Ss]et|in) ({'|'.join(ReadOptions.model_fields)})\b")


class ExitCode(IntEnum):
    SUCCESS = 0
    FAILED = 1
    BAD_INPUT = 2
    UNAVAILABLE = 3
    INTERRUPTED = 130


def run_request(request: AnalyzeRequest) -> ExitCode:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    quiet = request.options["quiet"]
    try:
        request.check_options()
        with show_progress(quiet) as progress:
            run_analysis = _analyze_remotely if "url" in request.options else _analyze_locally
            result = run_analysis(request, progress)
        if not quiet:
            for note in result.notes:
                print_message(f"note: {_substitute_flags(note.message)}")
        _write_outputs(result, request)
    except InputError as error:
        return _report_failure(ExitCode.BAD_INPUT, _substitute_flags(error.detail))
    except RunError as error:
        return _report_failure(
            ExitCode.BAD_INPUT if error.users_fault else ExitCode.FAILED, error.detail
        )
    except ServiceError as error:
        return _report_failure(
            ExitCode.FAILED if error.status == 500 else ExitCode.UNAVAILABLE, error.detail
        )
    except BrokenPipeError:
        raise  # typer ends quietly when the reader of standard output has gone.
    except OSError as error:
        return _report_failure(ExitCode.FAILED, str(error))
    except KeyboardInterrupt:
        return _report_failure(ExitCode.INTERRUPTED, "cancelled")
    return ExitCode.SUCCESS


def _analyze_locally(request: AnalyzeRequest, progress: Progress) -> Result:
    signal.signal(signal.SIGINT, _exit_on_interrupt)
    table = read_table(*request.read_file(), request.build_read_options())
    spec, threads = request.build_spec(table.stored), request.options.get("threads")
    return analyze(table, spec, progress=progress, threads=threads)


def _exit_on_interrupt(*_: object) -> None:
    """Exit immediately: a normal exit would join threads that are compiling kernels."""
    Console(stderr=True).show_cursor()
    os.write(2, b"\nraid: cancelled\n")
    os._exit(ExitCode.INTERRUPTED)


def _analyze_remotely(request: AnalyzeRequest, progress: Progress) -> Result:
    from raid_cli.client import Client

    # A scheduler's SIGTERM cancels the run as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Client(request.options["url"], request.options.get("key")) as client:
        progress("upload", 0)
        dataset = client.upload(*request.read_file(), request.build_read_options())
        try:
            spec = request.build_spec([column.name for column in dataset.columns])
            return client.analyze(dataset, spec, progress=progress)
        except InputError:
            with suppress(ServiceError):
                client.delete_dataset(dataset)
            raise


def _write_outputs(result: Result, request: AnalyzeRequest) -> None:
    """Write the files, then print the result, so that a failure of one does not lose the other."""
    options = request.options
    try:
        if "csv" in options:
            options["csv"].write_text(format_interactions_csv(result), encoding="utf-8")
        if "responses_csv" in options:
            options["responses_csv"].write_text(format_responses_csv(result), encoding="utf-8")
        if "report" in options:
            from raid_engine.report import render_report

            options["report"].write_text(render_report(result), encoding="utf-8")
        if "figures" in options:
            from raid_engine.report import render_figures

            options["figures"].mkdir(exist_ok=True)
            for name, document in render_figures(result).items():
                (options["figures"] / f"{name}.svg").write_text(document, encoding="utf-8")
    finally:
        if options["as_json"]:
            print(json.dumps(result.model_dump(mode="json"), allow_nan=False), flush=True)
        else:
            show_result(result, options["top"])


def _substitute_flags(message: str) -> str:
    """Replace the names of reader options in `message` with their command-line flags."""
    return _READ_OPTION_PATTERN.sub(lambda match: f"{match[1]} {format_flag(match[2])}", message)


def _report_failure(code: ExitCode, message: str) -> ExitCode:
    print_message(f"raid: {message}")
    return code
