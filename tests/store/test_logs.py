import json
import subprocess
import sys

PROGRAM = """
import logging, structlog, warnings
from raid_store.logs import configure_logs
configure_logs()
try:
    float("a patient's cell")
except ValueError:
    structlog.get_logger().exception("ours")
    logging.getLogger("library").exception("theirs")
warnings.warn("a patient's cell is not a date")
"""


def test_exceptions_and_warnings_are_logged_without_the_cells_that_they_quote():
    logged = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr
    *lines, warning = [json.loads(line) for line in logged.splitlines()]
    assert warning["event"].startswith("UserWarning at ")
    assert [(line["event"], line["error"]) for line in lines] == [
        ("ours", "builtins.ValueError"),
        ("theirs", "builtins.ValueError"),
    ]
    assert "patient" not in logged
