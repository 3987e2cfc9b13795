"""SVG elements with presentation attributes only, so that any editor or publisher can read them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from markupsafe import Markup

from raid_engine.report.figures.typography import FONT_FAMILY, FONT_SIZE, truncate_text

WIDTH = 800
INK, MUTED, GRID = "#1b2430", "#56616f", "#e4e8ed"

type Point = tuple[float, float]
type Anchor = Literal["start", "middle", "end"]

_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class SeriesStyle(NamedTuple):
    """Series differ in colour, dash and marker, so that none of those is needed alone."""

    color: str
    dash: str | None
    marker_path: str


# Okabe and Ito's colours.
STYLES = (
    SeriesStyle("#0072b2", None, "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"),
    SeriesStyle("#d55e00", "7 3", "M-4-4h8v8h-8z"),
    SeriesStyle("#009e73", "2 2", "M0-5.5 5 4h-10z"),
    SeriesStyle("#cc79a7", "10 3 2 3", "M0-5.5 5.5 0 0 5.5-5.5 0z"),
    SeriesStyle("#222222", "4 4", "M0 5.5 5-4h-10z"),
    SeriesStyle("#e69f00", "14 4", "M-2-5h4v3h3v4h-3v3h-4v-3h-3v-4h3z"),
)


def get_style(index: int) -> SeriesStyle:
    return STYLES[index % len(STYLES)]


@dataclass(frozen=True)
class Canvas:
    """Keyword arguments are SVG attributes, with _ for the hyphen; None omits one."""

    group: Element = field(default_factory=lambda: Element("g"))

    def add_element(self, tag: str, tooltip: str = "", **attributes: str | float | None) -> Element:
        formatted = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 2):g}"
            for name, value in attributes.items()
            if value is not None
        }
        element = SubElement(self.group, tag, formatted)
        if tooltip:
            SubElement(element, "title").text = tooltip
        return element

    def add_line(self, start: Point, end: Point, stroke: str, **style: str | float | None) -> None:
        (x1, y1), (x2, y2) = start, end
        self.add_element("line", "", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **style)

    def add_curve(self, points: Iterable[Point], style: SeriesStyle, width: float = 2) -> None:
        self.add_element(
            "polyline",
            points=_format_points(points),
            fill="none",
            stroke=style.color,
            stroke_width=width,
            stroke_dasharray=style.dash,
            stroke_linejoin="round",
        )

    def add_polygon(self, points: Iterable[Point], fill: str, opacity: float | None = None) -> None:
        self.add_element("polygon", points=_format_points(points), fill=fill, fill_opacity=opacity)

    def add_rectangle(
        self, corner: Point, size: Point, fill: str, tooltip: str = "", **style: str | float | None
    ) -> None:
        (x, y), (width, height) = corner, size
        self.add_element("rect", tooltip, x=x, y=y, width=width, height=height, fill=fill, **style)

    def add_marker(self, point: Point, style: SeriesStyle, is_faint: bool = False) -> None:
        self.add_element(
            "path",
            d=style.marker_path,
            transform=f"translate({point[0]:.1f} {point[1]:.1f})" + " scale(.62)" * is_faint,
            fill=style.color,
            fill_opacity=0.6 if is_faint else None,
            stroke=None if is_faint else "#fff",
        )

    def add_text(
        self,
        point: Point,
        text: str,
        anchor: Anchor = "start",
        *,
        max_width: float = WIDTH,
        size: float = FONT_SIZE,
        fill: str | None = None,
        is_bold: bool = False,
        rotation: float = 0,
    ) -> None:
        """Centre one line vertically on `point`. Truncated text keeps its whole as a tooltip."""
        if not text:
            return
        (x, y), shown = point, truncate_text(text, max_width / (1.12 if is_bold else 1), size)
        self.add_element(
            "text",
            "" if shown == text else text,
            x=x,
            y=y + 0.35 * size,
            text_anchor=None if anchor == "start" else anchor,
            font_size=None if size == FONT_SIZE else size,
            font_weight="bold" if is_bold else None,
            fill=fill,
            transform=f"rotate({rotation:g} {x:.1f} {y:.1f})" if rotation else None,
        ).text = shown


class Drawing(NamedTuple):
    canvas: Canvas
    height: float
    width: float = WIDTH


class Figure(NamedTuple):
    name: str
    """Unique within a result. It never has a user's text, so it is safe as a file name."""
    title: str
    caption: str
    drawing: Drawing

    def render_inline(self) -> Markup:
        root = self._build_root({"role": "img", "aria-label": self.title})
        root.append(self.drawing.canvas.group)
        return Markup(_serialize_element(root))

    def render_document(self) -> str:
        """Return a standalone SVG document, with the title and the caption as its metadata."""
        root = self._build_root({"xmlns": "http://www.w3.org/2000/svg"})
        SubElement(root, "title").text = self.title
        SubElement(root, "desc").text = self.caption
        SubElement(root, "rect", width="100%", height="100%", fill="#fff")
        root.append(self.drawing.canvas.group)
        return _serialize_element(root) + "\n"

    def _build_root(self, attributes: dict[str, str]) -> Element:
        width, height = str(round(self.drawing.width)), str(round(self.drawing.height))
        size = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
        font = {"font-family": FONT_FAMILY, "font-size": str(FONT_SIZE), "fill": INK}
        return Element("svg", attributes | size | font)


def _format_points(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _serialize_element(root: Element) -> str:
    return _INVALID_XML_PATTERN.sub("\ufffd", tostring(root, encoding="unicode"))
