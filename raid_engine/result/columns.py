"""The columns in which terminals, notebooks and the report tabulate a result's rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from raid_engine.formatting import (
    DASH,
    format_count,
    format_fixed,
    format_p_value,
    format_percent,
    format_plain_p_value,
    format_set,
)
from raid_engine.result.interaction import Interaction

FLAG_MEANING = (
    "a probable rule whose cells' predictions differ. One strong main effect is enough for that, "
    "so it promises no error rate"
)


class ColumnFormat(NamedTuple):
    heading: str
    format_value: Callable[[Any], str]


class TableColumn(NamedTuple):
    path: str
    """A dotted path into an `Interaction`."""
    compact: ColumnFormat | None
    """In a terminal or a notebook; None if it is omitted there."""
    report: ColumnFormat | None = None
    meaning: str = ""
    """The report's legend."""
    omit_false: bool = False
    """Whether a false value counts as no value, so that the column appears only where needed."""

    @property
    def heading(self) -> str | None:
        return self.report.heading if self.report else None

    def get_value(self, row: Interaction) -> Any:
        value = get_field(row, self.path)
        return (value or None) if self.omit_false else value


_format_flag = {True: "yes", False: "no", None: DASH}.__getitem__
_format_three_decimals = partial(format_fixed, decimal_count=3)

TABLE_COLUMNS = (
    TableColumn("response", ColumnFormat("Response", str)),
    TableColumn("variables", ColumnFormat("Variables", str)),
    TableColumn("verdict", ColumnFormat("Verdict", str)),
    TableColumn("affects", ColumnFormat("Affects", str)),
    TableColumn(
        "p_adjusted",
        ColumnFormat("Adj. p", format_plain_p_value),
        ColumnFormat("Adjusted p", format_p_value),
        "the p-value, allowing for every set searched",
    ),
    TableColumn(
        "effect_size",
        ColumnFormat("Effect", "{:.3f}".format),
        ColumnFormat("Effect", format_percent),
        "the share of the remaining variation it explains",
    ),
    TableColumn(
        "flagged",
        ColumnFormat("Flagged", _format_flag),
        ColumnFormat("RAID flag", _format_flag),
        FLAG_MEANING,
    ),
    TableColumn(
        "borderline",
        ColumnFormat("Borderline", _format_flag),
        ColumnFormat("Borderline", _format_flag),
        "the flag is within Monte Carlo error of its threshold, and may change with the seed",
        omit_false=True,
    ),
    TableColumn(
        "priors_flagged",
        ColumnFormat("Priors", str),
        ColumnFormat("Priors", format_count),
        "how many priors flag it",
    ),
    TableColumn(
        "rule.probability",
        ColumnFormat("Rule", "{:.2f}".format),
        ColumnFormat("Rule", format_percent),
        "the share of posterior draws that nominate it",
    ),
    TableColumn(
        "rule.mcse",
        ColumnFormat("MCSE", "{:.3f}".format),
        ColumnFormat("Rule error", format_percent),
        "the Monte Carlo standard error of that share",
    ),
    TableColumn(
        "predictive.p_value",
        ColumnFormat("Pred. p", format_plain_p_value),
        ColumnFormat("Predictive p", format_p_value),
        "the test that its cells are alike",
    ),
    TableColumn(
        "msu.synergy.bits",
        None,
        ColumnFormat("Synergy", _format_three_decimals),
        "bits beyond its subsets'",
    ),
    TableColumn(
        "msu.value",
        ColumnFormat("MSU", "{:.3f}".format),
        ColumnFormat("MSU", _format_three_decimals),
        "dependence, from 0 (none) to 1 (copies)",
    ),
    TableColumn(
        "msu.gain",
        ColumnFormat("Gain", "{:.3f}".format),
        ColumnFormat("Gain", _format_three_decimals),
        "its MSU less that of its best subset",
    ),
    TableColumn(
        "rows",
        None,
        ColumnFormat("Rows", format_count),
        "rows on which all its variables are observed",
    ),
)
_VERDICT_PATHS = (
    "response",
    "variables",
    "verdict",
    "affects",
    "p_adjusted",
    "effect_size",
    "flagged",
    "borderline",
)


def format_headline_table(rows: Sequence[Interaction]) -> tuple[list[str], list[list[str]]]:
    """Return the headings and the formatted cells of the compact columns that have a value."""
    has_verdicts = any(row.verdict for row in rows)
    columns = {}
    for column in TABLE_COLUMNS:
        if column.compact is None or (has_verdicts and column.path not in _VERDICT_PATHS):
            continue
        heading, format_value = column.compact
        values = [column.get_value(row) for row in rows]
        if any(value is not None for value in values):
            columns[heading] = ["" if value is None else format_value(value) for value in values]
    return list(columns), [list(cells) for cells in zip(*columns.values(), strict=True)]


def get_field(row: Interaction, path: str) -> Any:
    """Return the value at a path such as rule.probability, or None. Lists are joined as text."""
    value: Any = row
    for key in path.split("."):
        if value is not None:
            value = value[int(key)] if key.isdecimal() else getattr(value, key)
    if isinstance(value, list):
        return format_set(value) if path == "variables" else ", ".join(value)
    return value
