"""Filling the page's template, whose autoescaping keeps a user's text as text."""

import json
import re
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from raid_engine import formatting
from raid_engine.report.content import MAX_FOREST_PLOTS, MAX_PREDICTIONS, build_content, get_row_key
from raid_engine.report.facts import list_columns, list_design_facts, list_effect_facts
from raid_engine.report.figures.forest_plot import INTERVAL_WARNING
from raid_engine.report.status import classify_finding, select_columns
from raid_engine.result import Result
from raid_engine.result.partition import PriorRun
from raid_engine.spec import Prior

_MAX_TABLE_ROWS = 100
_RUNNERS_UP = 12

TEMPLATES = Environment(
    loader=PackageLoader("raid_engine.report"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
)
TEMPLATES.globals |= {
    "INTERVAL_WARNING": INTERVAL_WARNING,
    "MAX_FOREST_PLOTS": MAX_FOREST_PLOTS,
    "MAX_PREDICTIONS": MAX_PREDICTIONS,
}
TEMPLATES.filters |= {
    "number": formatting.format_number,
    "pluralize": formatting.pluralize_noun,
    "fixed": formatting.format_fixed,
    "set_name": formatting.format_set,
    "integer": formatting.format_count,
    "p": formatting.format_p_value,
    "percent": formatting.format_percent,
    "effect_facts": list_effect_facts,
}


def render_report(result: Result) -> str:
    """Return one HTML page, which needs no script or network and depends only on `result`."""
    rows = [(row, classify_finding(row, result)) for row in result.interactions]
    content = build_content(result)
    finding_rows = [row for row, status in rows if status.strength != "absent"]
    leading = {get_row_key(finding.row) for finding in content.findings}
    table = [
        (row, status)
        for rank, (row, status) in enumerate(rows)
        if rank < min(_MAX_TABLE_ROWS, len(finding_rows) + _RUNNERS_UP)
        or get_row_key(row) in leading
        or (row.flagged and rank < _MAX_TABLE_ROWS)
    ]
    page = TEMPLATES.get_template("page.html").render(
        **content._asdict(),
        result=result,
        response=result.response,
        design_facts=list_design_facts(result),
        column_uses=list_columns(result),
        more_findings=sum(get_row_key(row) not in leading for row in finding_rows),
        table=table,
        columns=select_columns(result.interactions),
        varied_fields=_list_varied_fields(result.priors or []),
        spec=_format_spec(result),
    )
    return re.sub(r"\n\s*\n", "\n", page).lstrip()


def _list_varied_fields(runs: Sequence[PriorRun]) -> list[str]:
    """Return the fields in which the priors differ."""
    return [f for f in Prior.model_fields if len({str(getattr(r.prior, f)) for r in runs}) > 1]


def _format_spec(result: Result) -> str:
    """Return the spec as JSON, with one field per line."""
    fields = result.spec.model_dump(mode="json").items()
    lines = (f'  "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in fields)
    return "{\n" + ",\n".join(lines) + "\n}"
