"""A result as the HTML that a notebook displays."""

from collections.abc import Sequence
from html import escape

from raid_engine.result.columns import format_headline_table
from raid_engine.result.interaction import Interaction
from raid_engine.schema import Note

_MAX_ROWS = 20


def render_notebook_html(
    summary: str, interactions: Sequence[Interaction], notes: Sequence[Note]
) -> str:
    """Return the summary, a table of the leading rows, and the notes."""
    headings, rows = format_headline_table(interactions[:_MAX_ROWS])
    lines = [_render_tags("th", headings), *(_render_tags("td", row) for row in rows)]
    table = "".join(f"<tr>{line}</tr>" for line in lines)
    omitted_count = len(interactions) - len(rows)
    return (
        # These classes keep a notebook from reading a $ in a name as mathematics.
        '<div class="tex2jax_ignore mathjax_ignore">'
        + _render_tags("p", [summary])
        + (f"<table>{table}</table>" if rows else "")
        + _render_tags(
            "p", [f"{omitted_count:,} more rows are in the result."] if omitted_count else []
        )
        + f"<ul>{_render_tags('li', [note.message for note in notes])}</ul></div>"
    )


def _render_tags(tag: str, texts: list[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
