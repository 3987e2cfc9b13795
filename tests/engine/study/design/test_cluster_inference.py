"""The inference of `cluster`, on tables with dependent rows and on tables that resemble them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import f_oneway

from benchmarks import design_scenarios
from benchmarks.design_scenarios import DEPENDENT
from raid_engine import read_table
from raid_engine.methods.dispatch import prepare_study
from raid_engine.study.design.residuals import analyze_group_variance, compute_residuals
from tests.engine.study.design.studies import get_error, get_note, is_same_partition, prepare_frame
from tests.support.shared_data import get_shared_file

ID_COLUMNS = ["subject_id", "q", "litter", "plate", "s"]
REPEATED = design_scenarios.simulate_repeated_measures(np.random.default_rng(0), id_column="q")


def build_noise_frame(rng, row_count, **columns):
    noise = dict(zip("uvy", rng.normal(size=(3, row_count)), strict=True))
    return pd.DataFrame(noise | columns)


@pytest.mark.parametrize("name", [name for name in DEPENDENT if not name.startswith("daily")])
def test_the_simulated_clusters_are_recovered(name):
    frame = DEPENDENT[name].draw(np.random.default_rng(0))
    study = prepare_frame(frame, **DEPENDENT[name].spec)
    # Without an id, each unit has its own value of X2.
    id_column = next((column for column in ID_COLUMNS if column in frame), "X2")
    assert is_same_partition(study.observations.cluster, frame[id_column][study.rows])
    assert {column for column in frame if column.startswith("X")} <= set(study.spec.covariates)


def test_a_given_cluster_equals_the_inferred_one():
    inferred, given = prepare_frame(REPEATED), prepare_frame(REPEATED, cluster="q")
    assert (inferred.spec, inferred.notes) == (given.spec, given.notes)
    assert "q" not in given.spec.covariates
    assert get_note(given, "design") == "Design: 400 rows form 40 clusters by 'q'."


def test_an_excluded_or_adjusted_column_can_be_the_cluster():
    for field in "exclude", "adjust_for":
        assert prepare_frame(REPEATED, **{field: ["q"]}).design.cluster == "q"


@pytest.mark.parametrize(
    "spec",
    [
        {"cluster": False},
        {"involving": ["q"]},
        {"sets": [["q", "time"]]},
        {"types": {"q": "nominal"}},
        {"covariates": ["q", "time"]},
    ],
)
def test_a_searched_column_is_not_the_cluster(spec):
    study = prepare_frame(REPEATED, **spec)
    assert study.observations.cluster is None and "q" in study.spec.covariates


def test_a_typing_error_and_missing_values_do_not_hide_the_cluster():
    frame = design_scenarios.simulate_group_factorial(np.random.default_rng(0), id_column="q")
    frame.loc[0, ["X1", "X2", "X3"]] = 1 - frame.loc[0, ["X1", "X2", "X3"]]
    frame.loc[1:20, ["X1", "X2", "X3"]] = np.nan
    assert prepare_frame(frame.assign(y=frame.X5**3)).design.cluster == "q"


def test_an_integer_covariate_of_the_subjects_is_not_a_coarser_cluster():
    rng = np.random.default_rng(0)
    frame = design_scenarios.simulate_repeated_measures(rng, 100, 10, icc=0.8)
    values = rng.integers(1, 50, 100)[pd.factorize(frame.subject_id)[0]]
    assert prepare_frame(frame.assign(w=values)).design.cluster == "subject_id"


def test_an_identifier_with_few_levels_is_a_block_unless_a_covariate_is_nested():
    frame = build_noise_frame(np.random.default_rng(0), 60, subject_id=np.arange(60) % 6)
    study = prepare_frame(frame)
    assert study.observations.cluster is None
    assert [(v.name, v.kind) for v in study.adjust_for] == [("subject_id", "nominal")]
    assert "main effect" in get_note(study, "repeated_identifier")
    assert prepare_frame(frame.assign(arm=frame.subject_id % 2)).design.clusters == 6


def test_crossed_identifiers_are_ambiguous():
    rows = np.arange(600)
    frame = build_noise_frame(
        np.random.default_rng(0), 600, subject_id=rows % 24, item_id=rows // 24
    )
    error = get_error(frame)
    assert error.code == "ambiguous_design" and "`cluster`" in error.detail
    assert prepare_frame(frame.assign(arm=rows % 2)).design.cluster == "subject_id"


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y%m%d"])
def test_autocorrelated_dates_form_consecutive_blocks(date_format):
    frame = design_scenarios.simulate_daily_series(np.random.default_rng(0), 0.5)
    study = prepare_frame(frame.assign(date=pd.to_datetime(frame.date).dt.strftime(date_format)))
    blocks = study.observations.cluster[np.argsort(frame.date)]
    assert set(np.diff(blocks)) == {0, 1}
    # 3 (1 + r) / (1 - r) is 7 at r = 0.4 and 12 at r = 0.6.
    assert 7 <= 365 / study.design.clusters <= 12


@pytest.mark.parametrize("name", ["40 x 10, no id", "pupils in 30 schools", "daily series, AR 0.8"])
def test_row_order_does_not_change_the_clusters(name):
    frame = DEPENDENT[name].draw(np.random.default_rng(1))
    ordered = frame.sort_values("y")
    clusters = prepare_frame(frame).observations.cluster
    assert is_same_partition(prepare_frame(ordered).observations.cluster, clusters[ordered.index])


def draw_dose_and_logarithm(rng):
    dose = np.tile(2.0 ** np.arange(10), 60)
    return {"a": dose, "b": np.log(dose)}, 3 * dose / (dose + 20)


def draw_age_and_group(rng):
    age = rng.integers(1, 80, 600)
    group = np.array(["young", "middle", "old"])[np.digitize(age, [40, 60])]
    return {"a": age, "b": group, "c": age // 10}, np.sin(age / 12) + (age >= 65)


def draw_drug_and_class(rng):
    drugs = np.arange(600) % 12
    columns = {"a": np.array(list("abcdefghijkl"))[drugs], "b": np.array(list("pqr"))[drugs % 3]}
    return columns, rng.normal(size=12)[drugs]


def draw_factorial_with_cell_label(rng):
    a, b, c = np.tile(np.transpose(list(itertools.product(range(2), range(3), range(4)))), 25)
    return {"a": a, "b": b, "c": c, "d": [f"T{cell}" for cell in 100 * a + 10 * b + c]}, a * b


def draw_derived_measurements(rng):
    height, weight = rng.normal([[170], [75]], 5, (2, 600)).round()
    return {"a": height, "b": weight, "c": weight / height**2, "d": weight * 2.2}, weight / 10


def draw_joint_zeros(rng):
    a, b = rng.integers(1, 200, (2, 600)) * (rng.random(600) < 0.9)
    return {"a": a, "b": b}, a > 0


def draw_unrelated_dates(rng):
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, 600), "D")
    return {"date": dates.strftime("%Y-%m-%d")}, 0


@pytest.mark.parametrize(
    "draw",
    [
        draw_dose_and_logarithm,
        draw_age_and_group,
        draw_drug_and_class,
        draw_factorial_with_cell_label,
        draw_derived_measurements,
        draw_joint_zeros,
        draw_unrelated_dates,
    ],
)
def test_independent_rows_keep_every_covariate(draw):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        columns, mean = draw(rng)
        frame = build_noise_frame(rng, 600, **columns)
        study = prepare_frame(frame.assign(y=frame.y + mean))
        assert study.observations.cluster is None
        assert set(study.spec.covariates) == set(frame) - {"y", "date"}


def test_group_variance_without_predictors_is_the_one_way_anova():
    rng = np.random.default_rng(0)
    groups = np.arange(90) % 20
    scores = rng.normal(size=90) + rng.normal(size=20)[groups]
    expected = f_oneway(*(scores[groups == group] for group in range(20))).pvalue
    variance = analyze_group_variance(compute_residuals(scores, []), groups)
    assert variance.p_value == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("file", "response", "expected"),
    [
        ("real/chickweight", "weight", {"cluster": "Chick", "clusters": 50}),
        ("real/orthodont", "distance", {"cluster": "Subject", "clusters": 27}),
        ("real/titanic_counts", "Survived", {"frequency": "Freq", "observations": 2201}),
        ("real/gbsg", "rfstime", {"event": "status", "events": 299, "cluster": None}),
        ("real/pbc", "bili", {"event": None, "cluster": None}),
        ("exports/repeated_unseen_id", "y", {"cluster": "studyid", "clusters": 40}),
    ],
)
def test_the_design_of_a_shared_table(file, response, expected):
    table = read_table(get_shared_file(f"{file}.csv").read_bytes())
    design = prepare_study(table, {"response": response}).design
    assert design.model_dump(include=set(expected)) == expected
