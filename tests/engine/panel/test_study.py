"""Which columns are responses, and the design that they share."""

import numpy as np
import pytest

from benchmarks.panel_scenarios import COVARIATES, simulate_panel
from raid_engine import InputError, Table, analyze
from raid_engine.methods.cost import estimate_cost
from raid_engine.methods.dispatch import prepare_study

NAMES = [f"y{index:04}" for index in range(6)]


@pytest.fixture(scope="module")
def frame():
    frame = simulate_panel(np.random.default_rng(0), response_count=6, row_count=80).frame
    return frame.assign(
        y_constant=1.5,
        y_empty=np.nan,
        y_rare=np.where(np.arange(80) < 4, frame["age"], np.nan),
        sample_id=[f"S{index}" for index in range(80)],
    )


def prepare_panel(frame, **spec):
    return prepare_study(Table.from_frame(frame), {"method": "screen", "responses": ["y*"], **spec})


def list_names(variables):
    return [variable.name for variable in variables]


def test_unusable_matches_are_set_aside_and_no_match_is_a_covariate(frame):
    study = prepare_panel(frame)
    assert list_names(study.responses) == NAMES
    assert list_names(study.covariates) == COVARIATES
    reasons = {use.name: use.reason for use in study.columns if use.name.startswith("y_")}
    assert reasons == {"y_constant": "constant", "y_empty": "empty", "y_rare": "too_few_rows"}
    assert [n.columns[0] for n in study.notes if n.code == "response_set_aside"] == list(reasons)
    assert study.build_response_study("y0001").spec.alpha == 0.05 / 6


def test_a_pattern_skips_columns_with_another_role(frame):
    study = prepare_panel(
        frame, responses=["*"], covariates=COVARIATES[:3], adjust_for=["site"], exclude=["sex"]
    )
    assert list_names(study.responses) == NAMES


def test_a_column_name_is_not_a_pattern(frame):
    study = prepare_panel(frame.rename(columns={"y0000": "y000[12]"}), responses=["y000[12]"])
    assert list_names(study.responses) == ["y000[12]"]


def test_a_pattern_types_its_responses(frame):
    counts = frame.assign(**{name: (frame[name] * 9).abs().round() for name in NAMES})
    study = prepare_panel(counts, responses=["y0*"], types={"y0*": "count", "y0005": "continuous"})
    assert [response.kind for response in study.responses] == ["count"] * 5 + ["continuous"]
    assert study.build_response_study("y0000").y.kind == "count"


@pytest.mark.parametrize(
    ("spec", "code", "detail"),
    [
        ({"responses": []}, "invalid_spec", "responses"),
        ({"response": "y0000"}, "invalid_spec", "not both"),
        ({"method": "raid"}, "invalid_spec", "'raid'"),
        ({"method": "msu"}, "invalid_spec", "'msu'"),
        ({"event": "sex"}, "invalid_spec", "`event`"),
        ({"responses": ["gene*"]}, "unknown_column", "gene*"),
        ({"responses": ["y000"]}, "unknown_column", "did you mean"),
        ({"types": {"absent": "nominal"}}, "unknown_column", "absent"),
        ({"responses": ["y_constant", "y0*"]}, "constant_response", "y_constant"),
        ({"responses": ["y_rare"]}, "too_few_rows", "y_rare"),
        ({"responses": ["y_*"]}, "unusable_response", "y_empty"),
        ({"responses": ["y0000"], "covariates": ["y0000", "age"]}, "contradictory_spec", "y0000"),
        ({"responses": ["*"]}, "too_few_covariates", "covariates"),
        ({"scale": "log"}, "unsuitable_scale", "y0000"),
        ({"exposure": "age"}, "not_a_count", "y0000"),
    ],
)
def test_invalid_specs_are_refused_at_submission(frame, spec, code, detail):
    with pytest.raises(InputError) as error:
        prepare_panel(frame, **spec)
    assert (error.value.code, detail in error.value.detail) == (code, True), error.value.detail


def test_a_censored_time_among_the_responses_is_refused(frame):
    frame = frame.assign(futime=np.exp(frame["y0000"]), status=1 * (frame["y0001"] > 0))
    with pytest.raises(InputError, match="'futime' appears to be a censored time"):
        prepare_panel(frame, responses=["y0*", "futime"])
    assert len(prepare_panel(frame, responses=["y0*", "futime"], event=False).responses) == 7


def test_clusters_are_inferred_even_where_a_pattern_matches_their_column():
    frame = simulate_panel(np.random.default_rng(0), "clustered", 8, 120).frame
    study = prepare_panel(frame, responses=["*"], covariates=COVARIATES)
    assert (study.design.cluster, study.design.clusters) == ("subject", 30)
    assert len(study.responses) == 8
    again = prepare_study(Table.from_frame(frame), study.spec)
    assert (again.spec, again.notes, again.columns) == (study.spec, study.notes, study.columns)


def test_responses_that_tie_or_nest_are_not_taken_for_clusters(frame):
    """Two copies of a coarse response would be replicates, were they covariates."""
    coarse = {f"y_copy{index}": np.repeat(frame[NAMES[index]][:20], 4).values for index in range(4)}
    frame = frame.assign(**coarse)
    assert prepare_study(Table.from_frame(frame), {"response": "y0005"}).spec.cluster
    assert prepare_panel(frame).spec.cluster is False


def test_trials_are_inferred_only_if_every_response_counts_them(frame):
    rng = np.random.default_rng(0)
    trials = rng.integers(30, 90, 80)
    frame = frame[COVARIATES].assign(n=trials, **{n: rng.binomial(trials, 0.3) for n in NAMES})
    result = analyze(frame, {"method": "screen", "responses": ["y000[01]"], "exclude": NAMES[2:]})
    assert result.design.trials == "n"
    assert "each response counts successes out of 'n'" in result.summary
    assert {response.type for response in result.panel.responses} == {"binary"}
    assert prepare_panel(frame.assign(y0003=trials + 1)).spec.trials is False


def test_counts_with_the_same_total_in_every_row_are_accepted(frame):
    counts = np.random.default_rng(0).multinomial(60, [1 / 6] * 6, 80)
    frame = frame[COVARIATES].assign(depth=1000, **dict(zip(NAMES, counts.T, strict=True)))
    assert list_names(prepare_panel(frame, exposure="depth").responses) == NAMES


def test_the_cost_grows_with_the_responses():
    frame = simulate_panel(np.random.default_rng(0), response_count=100, row_count=50).frame
    small, large = (
        estimate_cost(prepare_panel(frame, responses=[pattern], covariates=COVARIATES), 1)
        for pattern in ("y000*", "y*")
    )
    assert large.hours == pytest.approx(10 * small.hours)
    assert large.memory > small.memory
