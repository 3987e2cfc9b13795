"""The flat forms of a result."""

import io

import pandas as pd

from raid_engine import Result, Spec
from raid_engine.flat import format_interactions_csv, interactions_frame
from raid_engine.result import Interaction
from raid_engine.result.columns import format_headline_table
from raid_engine.result.partition import Rule
from raid_engine.result.verdict import Contrast
from raid_engine.schema import Note

FORMULA_NAME = '=HYPERLINK("x");=1,<script>'
CONTRAST = Contrast(
    measure="mean_difference", comparisons=[], effects=[0, -2], estimate=-2, interval=[-3, -1]
)
ROWS = [
    Interaction(
        variables=[FORMULA_NAME, "b"],
        verdict="interaction",
        affects=["mean", "spread"],
        p_adjusted=1.2345678912345e-30,
        contrast=CONTRAST,
        rows=40,
        proxies=["@c"],
        flagged=True,
        rule=Rule(probability=0.75),
        summary=f"{FORMULA_NAME} acts with b.",
    ),
    Interaction(variables=["b", "c", "d"], verdict="none"),
]


def build_result(rows=ROWS):
    return Result(
        method="screen",
        version="0",
        spec=Spec(response="y"),
        data_hash="",
        rows_used=40,
        response=None,
        summary=FORMULA_NAME,
        notes=[Note(code="note", message=FORMULA_NAME)],
        interactions=rows,
    )


def test_the_frame_has_a_row_for_each_set_and_always_the_same_columns():
    frame, empty = interactions_frame(build_result()), interactions_frame(build_result([]))
    assert frame.variables.tolist() == [f"{FORMULA_NAME} × b", "b × c × d"]
    first = frame.loc[0, ["rank", "affects", "contrast_low", "rule_probability", "flagged"]]
    assert first.tolist() == [1, "mean, spread", -3, 0.75, True]
    assert frame.loc[1, ["p_adjusted", "rows", "flagged", "rule_probability"]].isna().all()
    assert len(empty) == 0 and empty.dtypes.equals(frame.dtypes)


def test_csv_keeps_numbers_exact_and_formulas_as_text():
    frame = pd.read_csv(io.StringIO(format_interactions_csv(build_result())))
    assert (frame.p_adjusted[0], frame.contrast_estimate[0]) == (ROWS[0].p_adjusted, -2)
    texts = frame.loc[0, ["variables", "proxies", "summary"]].tolist()
    assert texts == [f"'{FORMULA_NAME} × b", "'@c", f"'{FORMULA_NAME} acts with b."]
    assert format_interactions_csv(build_result([])).count("\n") == 1


def test_headline_table_omits_empty_columns():
    plain = Interaction(variables=["a", "b"], flagged=False, rule=Rule(probability=0.126))
    expected = ["Variables", "Flagged", "Rule"], [["a × b", "no", "0.13"]]
    assert format_headline_table([plain]) == expected


def test_notebook_html_escapes_user_text():
    page = build_result()._repr_html_()
    assert "<script>" not in page and page.count("&lt;script&gt;") == 3
    assert "<td>1.2e-30</td>" in page and "<table>" not in build_result([])._repr_html_()
