"""The status of each row as a finding, and the columns that the report tabulates."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from raid_engine.formatting import format_percent
from raid_engine.result import Interaction, Result
from raid_engine.result.columns import FLAG_MEANING, TABLE_COLUMNS, TableColumn


class FindingStatus(NamedTuple):
    label: str
    strength: Literal["firm", "tentative", "absent"]
    meaning: str


def classify_finding(row: Interaction, result: Result) -> FindingStatus:
    level = format_percent(result.spec.alpha).replace(".0%", "%")
    if result.msu and result.msu.significance_withheld and not row.too_sparse:
        return FindingStatus("Ranked only", "tentative", "the design allows no p-value")
    if row.too_sparse or (result.method == "msu" and row.p_adjusted is None):
        return FindingStatus("Not tested", "absent", "too few rows for its combinations of levels")
    if row.verdict == "interaction":
        meaning = f"at most about a {level} chance that any verdict of this kind is false"
        return FindingStatus("Interaction", "firm", meaning)
    if row.verdict:
        return _VERDICTS[row.verdict]
    if result.method == "msu":
        if (row.p_adjusted or 0) > result.spec.alpha:
            return FindingStatus("Not significant", "absent", "chance could explain it")
        meaning = f"every member adds information, at a level of {level} over the whole search"
        return FindingStatus("Significant", "firm", meaning)
    if result.priors and 0 < (row.priors_flagged or 0) <= len(result.priors) / 2:
        return FindingStatus("Depends on prior", "tentative", "at most half of the priors flag it")
    if row.borderline and not result.priors:
        return FindingStatus("Borderline", "tentative", "another seed may change its flag")
    if row.flagged:
        return FindingStatus("Flagged", "firm", FLAG_MEANING)
    return FindingStatus("Not flagged", "absent", "its rule is improbable, or its cells look alike")


_VERDICTS = {
    "scale_dependent": FindingStatus(
        "Scale-dependent", "tentative", "it shows on one scale of the response, not on another"
    ),
    "suggestive": FindingStatus(
        "Suggestive", "tentative", "a lead to confirm, as about one in five may be false"
    ),
    "main_effects": FindingStatus(
        "Main effects", "absent", "its variables matter, with no evidence that they interact"
    ),
    "none": FindingStatus("No evidence", "absent", "nothing beyond chance"),
}


def select_columns(rows: Sequence[Interaction]) -> list[TableColumn]:
    """Return the columns that have a value. Without verdicts, a row's status is its flag."""
    has_verdicts = any(row.verdict for row in rows)
    return [
        column
        for column in TABLE_COLUMNS
        if column.report and (has_verdicts or column.path != "flagged")
        if any(column.get_value(row) is not None for row in rows)
    ]
