"""Labels, lookup by id and cursor pagination of an owner's rows."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, Select

from raid_store.errors import NotFound
from raid_store.schema import ID_PATTERN, is_id

MAX_PAGE_BYTES = 2 * 2**20

_MAX_LABEL_LENGTH = 255
Label = Annotated[
    str, Field(min_length=1, max_length=_MAX_LABEL_LENGTH, pattern=r"^[^\x00-\x1f\x7f]+$")
]
"""One line of user-supplied text."""


def sanitize_label(name: str | None) -> str:
    """Return the printable suffix of `name` that fits in a `Label`; it may be empty."""
    return "".join(filter(str.isprintable, name or ""))[-_MAX_LABEL_LENGTH:]


class Pagination(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    limit: int = Field(50, ge=1, le=500)
    cursor: str | None = Field(None, pattern=ID_PATTERN)
    """The `next` of the page before."""


class Page[Item: BaseModel](BaseModel):
    """Newest first. `next` is the cursor of the following page, or null on the last."""

    items: list[Item]
    next: str | None


def get_row(connection: Connection, kind: str, query: Select[*tuple[Any, ...]], id: str) -> Any:
    """Return the row of `query` with this id. Raises NotFound, naming `kind`."""
    query = query.where(query.selected_columns.id == id)
    row = connection.execute(query).first() if is_id(id) else None
    if row is None:
        raise NotFound(kind, id)
    return row


def read_page[Item: BaseModel](
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    pagination: Pagination,
    model: type[Item],
) -> Page[Item]:
    """Return up to `limit` rows, ending at the row that reaches `MAX_PAGE_BYTES` of JSON."""
    id = query.selected_columns.id
    query = query.order_by(id.desc())
    sizes_query = query.with_only_columns(id, query.selected_columns.json_size)
    if pagination.cursor:
        sizes_query = sizes_query.where(id < pagination.cursor)
    candidates = connection.execute(sizes_query.limit(pagination.limit + 1)).all()
    ids, page_size = list[str](), 0
    for candidate in candidates[: pagination.limit]:
        if page_size < MAX_PAGE_BYTES:
            ids.append(candidate.id)
            page_size += candidate.json_size
    rows = connection.execute(query.where(id.in_(ids)))
    return Page(
        items=[model.model_validate(row._asdict()) for row in rows],
        next=ids[-1] if len(candidates) > len(ids) else None,
    )
