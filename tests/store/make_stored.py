"""Writes the database that later versions must open: `python -m tests.store.make_stored`.

Once a format is released, its files are never written again.
"""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from raid_api.examples import RECORDS
from raid_store.schema import STORAGE_FORMAT
from tests.support.calls import (
    LONG_RUNNING_SPEC,
    QUICK_SPEC,
    read_json,
    submit_run,
    wait_for_end,
    wait_for_result,
    wait_for_sampling,
)
from tests.support.stack import Stack

STORED_DIRECTORY = Path(__file__).with_name("stored")
SPECS = [
    QUICK_SPEC | {"method": "discover"},
    QUICK_SPEC | {"method": "screen"},
    QUICK_SPEC | {"method": "msu"},
    QUICK_SPEC | {"method": "sensitivity", "grid": {"M": [1, 2]}},
    QUICK_SPEC | {"response": "grade", "exclude": ["response"]},
]


def simulate_table():
    frame = pd.DataFrame(RECORDS)
    frame["grade"] = pd.qcut(frame.response, 3, ["low", "medium", "high"])
    frame["age"] = frame.age.mask(frame.index % 9 == 0)
    return frame.to_csv(index=False)


def populate_service(http):
    """Create a run of each method and in each status. Return the parsed table as CSV."""
    dataset = read_json(http.post("/v1/datasets", content=simulate_table()), 201)["id"]
    fitted = submit_run(http, dataset, tags=["fitted"])
    wait_for_result(http, fitted)
    rows = [{"sex": "female", "dose": "high"}]
    for spec in *SPECS, {"method": "predict", "from_run": fitted.rpartition("/")[2], "rows": rows}:
        wait_for_result(http, submit_run(http, dataset, spec))
    wait_for_end(http, submit_run(http, dataset, LONG_RUNNING_SPEC, deadline_seconds=0.1))
    wait_for_sampling(http, submit_run(http, dataset, LONG_RUNNING_SPEC))
    http.post(f"{submit_run(http, dataset)}/cancel")
    submit_run(http, dataset, tags=["queued"])
    return http.get(f"/v1/datasets/{dataset}/data").content


def main():
    STORED_DIRECTORY.mkdir(exist_ok=True)
    with TemporaryDirectory() as directory, Stack(Path(directory), concurrency=1) as stack:
        with stack.create_client() as http:
            (STORED_DIRECTORY / f"format-{STORAGE_FORMAT}.csv").write_bytes(populate_service(http))
        copy = Path(directory) / "copy.db"
        with closing(sqlite3.connect(Path(directory) / "data" / "raid.db")) as source:
            source.execute("VACUUM INTO ?", [str(copy)])
        (STORED_DIRECTORY / f"format-{STORAGE_FORMAT}.db.gz").write_bytes(
            gzip.compress(copy.read_bytes(), mtime=0)
        )


if __name__ == "__main__":
    main()
