"""A run over `responses`, against a loop of single runs."""

import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

from benchmarks.panel_scenarios import build_single_spec, select_single_frame, simulate_panel
from raid_engine import InputError, Result, analyze, execute
from raid_engine.flat import (
    format_interactions_csv,
    format_responses_csv,
    interactions_frame,
    responses_frame,
    treatment_effects_frame,
)
from raid_engine.report import render_figures, render_report

RESPONSE_COUNT = 30
SIGNIFICANT = ("interaction", "scale_dependent")


def simulate_small_panel(kind="normal", response_count=3, planted_count=1):
    return simulate_panel(
        np.random.default_rng(0), kind, response_count, 160, planted_count, (1, 1)
    )


def list_findings(rows, verdicts):
    return {(r.response, *r.variables, r.verdict) for r in rows if r.verdict in verdicts}


def dump_without_timings(result):
    return result.model_dump(exclude={"timings"})


@pytest.fixture(scope="module")
def panel():
    """More responses interact than the 10 that are always searched."""
    return simulate_panel(np.random.default_rng(0), "missing", RESPONSE_COUNT, 240, 20, (0.3, 0.9))


@pytest.fixture(scope="module")
def result(panel):
    return analyze(panel.frame, panel.spec | {"alpha": 0.001})


@pytest.fixture(scope="module")
def loop_rows(panel):
    return [
        row.model_copy(update={"response": name})
        for name in panel.frame.filter(regex="^y")
        for row in analyze(
            select_single_frame(panel, name), build_single_spec(panel, name, 0.001 / RESPONSE_COUNT)
        ).interactions
    ]


def test_significant_rows_are_those_of_the_loop_at_the_divided_level(result, loop_rows):
    expected = {
        (row.response, *row.variables): row for row in loop_rows if row.verdict in SIGNIFICANT
    }
    assert len(expected) > 10
    assert list_findings(result.interactions, SIGNIFICANT) == list_findings(loop_rows, SIGNIFICANT)
    for row in result.interactions[: len(expected)]:
        single = expected[row.response, *row.variables]
        assert row == single.model_copy(update={"p_adjusted": single.p_adjusted * RESPONSE_COUNT})


def test_suggestive_rows_are_benjamini_and_hochbergs_over_the_panel(result, loop_rows):
    """A weighted p-value is `p_adjusted` times the responses over the hypotheses."""
    weighted = np.array([row.p_adjusted for row in loop_rows]) * RESPONSE_COUNT / len(loop_rows)
    weighted[[row.p_adjusted == 1 for row in loop_rows]] = 1
    is_rejected = false_discovery_control(weighted) <= 0.2
    expected = {
        (r.response, *r.variables) for r, x in zip(loop_rows, is_rejected, strict=True) if x
    }
    findings = list_findings(result.interactions, (*SIGNIFICANT, "suggestive"))
    assert {finding[:-1] for finding in findings} == expected
    assert list_findings(result.interactions, ["suggestive"])


def test_findings_survive_a_small_max_results_and_an_empty_cache(panel, result, monkeypatch):
    monkeypatch.setattr("raid_engine.panel.search.MAX_CACHED_BYTES", 0)
    spec = result.spec.model_copy(update={"max_results": 20})
    rows = analyze(panel.frame, spec).interactions
    finding_count = len(list_findings(result.interactions, (*SIGNIFICANT, "suggestive")))
    assert len(rows) == max(20, finding_count)
    assert rows[:finding_count] == result.interactions[:finding_count]


def test_the_overview_has_every_response_and_agrees_with_the_rows(panel, result):
    overview = pd.read_csv(io.StringIO(format_responses_csv(result)), index_col="response")
    assert overview["rows"].to_dict() == panel.frame.filter(regex="^y").count().to_dict()
    rows = interactions_frame(result)
    for row in rows.itertuples():
        assert overview.loc[row.response, row.variables] == pytest.approx(row.p_value)
    leaders = rows.drop_duplicates("response").set_index("response")
    assert list(leaders.index[:10]) == list(overview.index[:10])
    assert leaders["verdict"].tolist() == overview.loc[leaders.index, "verdict"].tolist()
    assert overview.loc[leaders.index, "p_adjusted"].tolist() == pytest.approx(
        leaders["p_adjusted"].tolist()
    )
    assert Result.model_validate_json(result.model_dump_json()) == result


def test_a_null_panel_searches_few_responses_and_its_filled_spec_reproduces_it():
    panel = simulate_small_panel("clustered", 100, 0)
    result = analyze(panel.frame, panel.spec | {"alpha": 0.01})
    assert result.summary.startswith("No interaction was found for any of 100 responses.")
    assert "form 40 clusters by 'subject'" in result.summary
    assert 10 <= responses_frame(result)["searched"].sum() <= 25
    again = analyze(panel.frame, result.spec.model_dump(mode="json"), threads=3)
    assert dump_without_timings(again) == dump_without_timings(result)


def test_named_sets_and_treatment_effects_are_reported_for_each_response():
    panel = simulate_small_panel()
    fields = {"treatment": "sex", "sets": [["age", "dose"]], "adjust_for": ["site"]}
    result = analyze(panel.frame, panel.spec | fields | {"max_results": 1})
    named = [row.response for row in result.interactions if row.variables == ["age", "dose"]]
    assert sorted(named) == ["y0000", "y0001", "y0002"]
    spec = build_single_spec(panel, "y0001", 0.05 / 3) | fields
    single = analyze(select_single_frame(panel, "y0001"), spec)
    effects = treatment_effects_frame(result).set_index("response").loc["y0001"]
    pd.testing.assert_frame_equal(effects.reset_index(drop=True), treatment_effects_frame(single))
    assert "response-3-forest-1" in render_figures(result)


def test_a_response_measured_in_one_arm_is_noted_and_the_others_are_analysed():
    panel = simulate_small_panel()
    frame = panel.frame.assign(y0002=panel.frame["y0002"].where(panel.frame["sex"] == "F"))
    result = analyze(frame, panel.spec | {"treatment": "sex"})
    assert [n.columns for n in result.notes if n.code == "response_not_analyzed"] == [["y0002"]]
    assert [each.searched for each in result.panel.responses] == [True, True, False]


def test_discover_samples_only_responses_with_a_significant_set():
    panel = simulate_small_panel()
    spec = {"responses": ["y*"], "sampler": {"chains": 2, "burn_in": 30, "draws": 30}}
    outcome = execute(panel.frame, spec)
    responses = outcome.result.panel.responses
    assert [each.name for each in responses if each.details.diagnostics] == ["y0000"]
    assert outcome.result.interactions[0].predictive is not None
    assert "Convergence for y0000" in render_report(outcome.result)
    with pytest.raises(InputError, match="keeps no draws"):
        analyze(panel.frame, {"method": "predict", "rows": [{"age": 50}]}, source=outcome)


def test_names_stay_text_in_the_report_and_the_csv():
    panel = simulate_small_panel()
    frame = panel.frame.rename(columns={"y0000": "=y<script>", "age": "=age<b>"})
    result = analyze(frame, panel.spec | {"responses": ["*y*"]})
    page = render_report(result)
    assert "=y&lt;script&gt;" in page
    assert "<script>" not in page
    assert "=y<script>" in ElementTree.fromstring(render_figures(result)["responses"]).itertext()
    for text in format_interactions_csv(result), format_responses_csv(result):
        assert '"\'=y<script>"' in text
        assert '"=' not in text


def test_a_run_can_be_stopped_during_an_exact_search():
    panel, calls = simulate_small_panel(), []

    def stop_run(stage, _fraction):
        calls.append(stage)
        if calls.count("verdict") > 5:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        analyze(panel.frame, panel.spec, progress=stop_run)
    assert "summary" not in calls
