"""A result's interactions, responses and treatment effects: as DataFrames and as CSV."""

from csv import QUOTE_NONNUMERIC

import pandas as pd
import pyarrow as pa

from raid_engine.formatting import format_set
from raid_engine.result import Result
from raid_engine.result.columns import get_field
from raid_engine.result.effects import TreatmentEffect
from raid_engine.table.text import escape_formulas

# Paths into an Interaction. A column is named by its path, with _ for the dot.
_FIELDS = {
    "variables": "str",
    "verdict": "str",
    "affects": "str",
    "scale": "str",
    "p_value": "float64",
    "p_adjusted": "float64",
    "effect_size": "float64",
    "contrast.measure": "str",
    "contrast.estimate": "float64",
    "contrast.interval.0": "float64",
    "contrast.interval.1": "float64",
    "rows": "Int64",
    "rows_tested": "Int64",
    "too_sparse": "boolean",
    "proxies": "str",
    "flagged": "boolean",
    "priors_flagged": "Int64",
    "rule.probability": "float64",
    "rule.support": "float64",
    "rule.confidence": "float64",
    "rule.cluster_size": "float64",
    "predictive.p_value": "float64",
    "msu.value": "float64",
    "msu.gain": "float64",
    "summary": "str",
    "borderline": "boolean",
    "rule.mcse": "float64",
    "predictive.p_value_mcse": "float64",
}
_RESPONSE_COLUMNS = {
    "response": "str",
    "type": "str",
    "rows": "Int64",
    "searched": "boolean",
    "leading_set": "str",
    "verdict": "str",
    "p_value": "float64",
    "p_adjusted": "float64",
}
_RENAMED = {"contrast.interval.0": "contrast_low", "contrast.interval.1": "contrast_high"}


def interactions_frame(result: Result) -> pd.DataFrame:
    """Return a row per set, strongest first. Every method has the same columns, some empty.

    A run over `responses` also has `response`.
    """
    fields = {"response": "str"} | _FIELDS if result.panel else _FIELDS
    columns = {
        _RENAMED.get(path, path.replace(".", "_")): pd.Series(
            [get_field(row, path) for row in result.interactions], dtype=dtype
        )
        for path, dtype in fields.items()
    }
    return pd.DataFrame({"rank": range(1, len(result.interactions) + 1), **columns})


def responses_frame(result: Result) -> pd.DataFrame:
    """Return a row per response of a panel, with the unadjusted p-value of each leading set."""
    responses, sets = (result.panel.responses, result.panel.sets) if result.panel else ([], [])
    records = [
        [
            each.name,
            each.type,
            each.rows,
            each.searched,
            each.leading_set and format_set(each.leading_set),
            each.verdict,
            each.p_value,
            each.p_adjusted,
            *(each.set_p_values or [None] * len(sets)),
        ]
        for each in responses
    ]
    labels = list(map(format_set, sets))
    frame = pd.DataFrame(records, columns=[*_RESPONSE_COLUMNS, *labels])
    return frame.astype(_RESPONSE_COLUMNS | dict.fromkeys(labels, "float64"))


def treatment_effects_frame(result: Result) -> pd.DataFrame:
    """Return a row per arm and subgroup, with its `interval` as `low` and `high`.

    A run over `responses` has those of each response with details, and a column `response`.
    """
    if result.panel:
        names = [each.name for each in result.panel.responses if each.details]
        frames = {name: treatment_effects_frame(result.select_response(name)) for name in names}
        return pd.concat(frames, names=["response"]).reset_index(0).reset_index(drop=True)
    records = [effect.model_dump() for effect in result.treatment_effects or []]
    frame = pd.DataFrame(records, columns=list(TreatmentEffect.model_fields))
    position = list(frame.columns).index("interval")
    limits = [interval or [None, None] for interval in frame.pop("interval")]
    for index, name in enumerate(["low", "high"]):
        frame.insert(position + index, name, pd.Series([x[index] for x in limits], dtype="float64"))
    return frame


def format_interactions_csv(result: Result) -> str:
    return _format_csv(interactions_frame(result))


def format_responses_csv(result: Result) -> str:
    return _format_csv(responses_frame(result))


def _format_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV, with an apostrophe before text that would run as a formula."""
    for name in frame.columns[frame.dtypes == "str"]:
        frame[name] = escape_formulas(
            pa.array(frame[name].fillna("").tolist(), pa.string())
        ).to_pylist()
    frame.columns = escape_formulas(pa.array(list(frame.columns), pa.string())).to_pylist()
    # Quoted, so that a spreadsheet which splits at semicolons finds no formula inside a cell.
    return frame.to_csv(index=False, lineterminator="\n", quoting=QUOTE_NONNUMERIC)
