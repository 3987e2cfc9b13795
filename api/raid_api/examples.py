"""The examples of /docs: a simulated table, and specs that run on it."""

import json
import random
from typing import Any

from raid_engine import read_table
from raid_store.database import Database
from raid_store.datasets import get_or_add_dataset

EXAMPLE_DATASET_ID = "example"
"""The `dataset_id` that denotes the simulated table, so that the examples run unedited."""


def _simulate_records() -> list[dict[str, Any]]:
    """Simulate a trial in which the dose has an effect only in women."""
    rng = random.Random(0)
    return [
        {
            "sex": sex,
            "dose": dose,
            "age": rng.randint(20, 80),
            "response": round(rng.gauss(10 + 4 * (sex == "female" and dose == "high"), 1), 2),
        }
        for _ in range(20)
        for sex in ("female", "male")
        for dose in ("low", "high")
    ]


def _build_run_example(summary: str, **spec: Any) -> dict[str, Any]:
    value = {"dataset_id": EXAMPLE_DATASET_ID, "spec": {"response": "response", **spec}}
    return {"summary": summary, "value": value}


RECORDS = _simulate_records()

RUN_EXAMPLES: dict[str, Any] = {
    "discover": _build_run_example("Find the interactions"),
    "screen": _build_run_example("Verdicts alone, with no sampling", method="screen"),
    "raid": _build_run_example(
        "The published procedure, with a chosen length",
        method="raid",
        sampler={"chains": 2, "burn_in": 500, "draws": 500},
    ),
    "sensitivity": _build_run_example(
        "RAID under four priors", method="sensitivity", grid={"A": [0.5, 1], "k0": [0.1, 1]}
    ),
    "msu": _build_run_example("Multivariate symmetrical uncertainty", method="msu"),
}


def get_or_add_example_dataset(database: Database, owner: str, quota: int) -> str:
    """Return the id of the owner's copy of the simulated table, storing it on first use."""
    return get_or_add_dataset(
        database, owner, EXAMPLE_DATASET_ID, read_table(json.dumps(RECORDS).encode()), quota
    )
