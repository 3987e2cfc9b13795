"""Media types and headers of file downloads."""

from typing import Any

CSV_MEDIA_TYPE = "text/csv"
SVG_MEDIA_TYPE = "image/svg+xml"
PARQUET_MEDIA_TYPE = "application/vnd.apache.parquet"


def describe_file_response(media_type: str) -> dict[int | str, dict[str, Any]]:
    """Return the `responses` entry of a route that returns a file."""
    return {200: {"content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}}


def build_attachment_header(name: str) -> dict[str, str]:
    """Return the Content-Disposition header. `name` must not contain user-supplied text."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}
