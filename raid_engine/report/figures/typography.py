"""Text layout from estimated glyph widths, since SVG neither wraps nor truncates text."""

import textwrap
import unicodedata

FONT_FAMILY = "Helvetica, Arial, 'Liberation Sans', sans-serif"
FONT_SIZE = 12


def estimate_width(text: str, size: float = FONT_SIZE) -> float:
    """Return a width in pixels that also suffices for a wide fallback font."""
    return size * sum(map(_estimate_glyph_width, text))


def truncate_text(text: str, max_width: float, size: float = FONT_SIZE) -> str:
    """Replace the middle with an ellipsis, since similar names often differ at their end."""
    if (width := estimate_width(text, size)) <= max_width:
        return text
    count = max(2, int(len(text) * (max_width - size) / width))
    return f"{text[: count - count // 3]}…{text[len(text) - count // 3 :]}"


def wrap_text(
    text: str, max_width: float, max_line_count: int, size: float = FONT_SIZE
) -> list[str]:
    if (width := estimate_width(text, size)) <= max_width:
        return [text] if text else []
    length = max(4, int(len(text) * max_width / width))
    return textwrap.wrap(text, length, max_lines=max_line_count, placeholder="…")


def _estimate_glyph_width(character: str) -> float:
    """In units of the font size."""
    if character in " .,:;'|!ijlftrI()[]/-":
        return 0.35
    if character in "mwMW%@…" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return 0.72 if character.isupper() or character in "=<>≤×−+" else 0.62
