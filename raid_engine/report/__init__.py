"""One self-contained HTML page, and its figures as SVG documents, drawn from a result alone."""

from raid_engine.report.content import list_figures, render_figures
from raid_engine.report.page import render_report

__all__ = ["list_figures", "render_figures", "render_report"]
