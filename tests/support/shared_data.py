"""Tables kept beside the checkout, in ../shared/data. Tests that read them skip without it."""

from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"


def get_shared_file(name):
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("../shared/data is not here")
    return DATA_DIRECTORY / name
