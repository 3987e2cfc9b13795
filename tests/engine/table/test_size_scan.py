import io
import json

import pytest

from raid_engine import InputError
from raid_engine.table import Limits
from raid_engine.table.readers import size_scan

LIMITS = Limits(max_rows=21, max_columns=3, max_cells=44)
TEXT = '{[:,\\"\n;\\' * 5


def format_json(row_count):
    return json.dumps([{"a": TEXT, "b": 1}] * row_count).encode()


def format_csv(row_count):
    return ("a,b\n" + ('"' + TEXT.replace('"', '""') + '",1\n') * row_count).encode()


@pytest.mark.parametrize("chunk_bytes", [2, 7, 4096])
@pytest.mark.parametrize("format_table", [format_json, format_csv])
def test_quoted_text_is_not_counted_wherever_chunks_end(monkeypatch, format_table, chunk_bytes):
    monkeypatch.setattr(size_scan, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(size_scan, "_MARGIN", 1)
    size_scan.scan_size(io.BytesIO(format_table(20)), LIMITS, is_packed=False)
    with pytest.raises(InputError, match="over 21 rows"):
        size_scan.scan_size(io.BytesIO(format_table(23)), LIMITS, is_packed=False)
