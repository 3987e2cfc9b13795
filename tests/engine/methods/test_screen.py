from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, stdtrit

from benchmarks.scenarios import (
    simulate_additive,
    simulate_dispersed_counts,
    simulate_section52,
    simulate_table4,
)
from raid_engine.methods import screen
from raid_engine.verdict import screen_interactions
from raid_engine.verdict.settings import MemoryLimits, ScreenSettings, SearchLimits
from tests.support.screening import get_verdicts, list_interactions, run_screen


def override_settings(monkeypatch, **groups):
    overridden = partial(screen_interactions, settings=ScreenSettings(**groups))
    monkeypatch.setattr(screen, "screen_interactions", overridden)


def list_note_codes(result):
    return [note.code for note in result.notes]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def mixed_frame(rng):
    """dose x strain acts on y; weight has missing cells and a main effect."""
    rows = 400
    frame = pd.DataFrame(
        {
            "dose": rng.uniform(1, 9, rows),
            "strain": rng.choice(["wt", "ko", "het"], rows),
            "weight": rng.lognormal(3, 0.3, rows),
            "sex": rng.choice(["f", "m"], rows),
            "litter": rng.integers(1, 5, rows),
        }
    )
    slope = frame.strain.map({"wt": 0.6, "ko": -0.6, "het": 0.0})
    frame["y"] = 20 + slope * (frame.dose - 5) + 0.1 * frame.weight + rng.normal(size=rows)
    frame.loc[::9, "weight"] = np.nan
    return frame


def convert_response(frame, kind):
    """The same signal as another type of response."""
    z = (frame.y - frame.y.mean()) / frame.y.std()
    y = {
        "continuous": frame.y,
        "binary": np.where(z > 0, "ill", "well"),
        "ordinal": np.digitize(z, [-1, 0, 0.7]),
        "nominal": np.array(["red", "green", "blue"])[np.digitize(z, [-0.4, 0.6])],
        "count": np.floor(np.exp(1 + 0.7 * z)),
    }[kind]
    return frame.assign(y=y)


KINDS = ["continuous", "binary", "ordinal", "nominal", "count"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_response_type_gives_a_full_row(mixed_frame, kind):
    result = run_screen(convert_response(mixed_frame, kind), types={"y": kind})
    row = result.interactions[0]
    assert list_interactions(result) == [["dose", "strain"]]
    assert (row.affects, row.rows, row.proxies) == (["mean"], 400, [])
    assert row.p_value < row.p_adjusted < 1e-6
    assert 0.1 < row.effect_size < 0.9
    assert sum(cell.count for cell in row.observed) == 400
    strains = row.contrast.comparisons[1]
    assert {strains.baseline, strains.other} == {"ko", "wt"}
    assert row.summary.startswith("dose and strain act together on")
    assert "weight" in [main.variable for main in result.main_effects]


@pytest.mark.parametrize("kind", KINDS)
def test_order_names_and_units_change_nothing(mixed_frame, rng, kind):
    frame = convert_response(mixed_frame, kind)
    changed = frame.iloc[rng.permutation(len(frame)), ::-1].assign(
        weight=frame.weight / 1000,
        dose=frame.dose * 1e6 + 32,
        strain=frame.strain.map({"wt": "a", "ko": "c", "het": "b"}),
        sex=frame.sex.map({"f": "woman", "m": "man"}),
    )
    if kind in ("binary", "nominal"):
        changed["y"] = changed.y.map(
            {"ill": "z", "well": "a", "red": "a", "green": "z", "blue": "k"}
        )
    elif kind == "continuous":
        changed["y"] /= 1000
    first, second = (run_screen(data, types={"y": kind}) for data in (frame, changed))
    assert get_verdicts(first) == get_verdicts(second)
    p_values = [[np.log(row.p_value) for row in r.interactions[:5]] for r in (first, second)]
    assert p_values[0] == pytest.approx(p_values[1], rel=0.02, abs=0.02)


def test_an_untyped_count_keeps_its_verdicts_in_other_units(rng):
    frame = simulate_additive(rng, "linear", "overdispersed", covariates=10, pair=0.8)
    frame["y"] += 1
    first, second = (run_screen(data) for data in (frame, frame.assign(y=frame.y / 1000)))
    assert list_interactions(first) == [["X3", "X8"]]
    assert get_verdicts(first) == get_verdicts(second)


@pytest.mark.parametrize(("column", "facet"), [("f1", "mean"), ("f2", "spread"), ("f3", "shape")])
def test_the_facet_is_named(rng, column, facet):
    result = run_screen(simulate_table4(rng, column, rows=1000))
    assert list_interactions(result) == [["X1", "X2"]]
    assert result.interactions[0].affects == [facet]
    assert f"the {facet} of y" in result.interactions[0].summary


def test_a_shape_is_described_by_the_moment_that_differs(rng):
    a, b = rng.integers(0, 2, (2, 2000))
    y = np.where(a * b, rng.uniform(-(3**0.5), 3**0.5, 2000), rng.normal(size=2000))
    summary = run_screen(pd.DataFrame({"a": a, "b": b, "y": y})).interactions[0].summary
    assert "where a is 1 and b is 1, its distribution is flatter" in summary
    assert "(excess kurtosis -1.2 against" in summary


def test_a_count_is_tested_for_its_spread(rng):
    result = run_screen(simulate_dispersed_counts(rng), types={"y": "count"})
    row = result.interactions[0]
    assert (list_interactions(result), row.affects) == ([["X1", "X2"]], ["spread"])
    assert "the coefficient of variation is multiplied" in row.summary


def test_a_contrast_of_small_cells_is_adjusted_for_the_other_covariates(rng):
    a, b, site = rng.integers(0, [[10], [10], [25]], (3, 1500))
    y = 20 * rng.normal(size=25)[site] + 2 * (a < 5) * (b < 5) + rng.normal(size=1500)
    frame = pd.DataFrame({"a": a, "b": b, "site": site, "y": y})
    result = run_screen(frame, types=dict.fromkeys(["a", "b", "site"], "nominal"), max_order=2)
    assert list_interactions(result) == [["a", "b"]]
    # Four cells of about 15 rows give 2 * 1.96 * sqrt(4 / 15) = 2; unadjusted, 20 times that.
    assert np.ptp(result.interactions[0].contrast.interval) < 4


def test_contrasts_are_the_classical_ones(rng):
    def compute_double_difference(cells):
        return cells[1, 1] - cells[1, 0] - cells[0, 1] + cells[0, 0]

    frame = simulate_table4(rng, "f1").drop(columns="X3")
    cells = frame.groupby(["X1", "X2"]).y
    contrast = run_screen(frame).interactions[0].contrast
    assert contrast.estimate == pytest.approx(compute_double_difference(cells.mean()))
    error = np.sqrt((cells.var() / cells.size()).sum())
    assert np.ptp(contrast.interval) == pytest.approx(2 * stdtrit(496, 0.975) * error, rel=1e-3)

    frame = simulate_table4(rng, "f2", rows=2000).drop(columns="X3")
    ratio = np.exp(compute_double_difference(np.log(frame.groupby(["X1", "X2"]).y.std())))
    assert run_screen(frame).interactions[0].contrast.estimate == pytest.approx(ratio, rel=0.01)

    frame["y"] = 1 * (rng.random(2000) < expit(1.5 * frame.X1 * frame.X2 - 1))
    risks = frame.groupby(["X1", "X2"]).y.mean()
    odds_ratio = np.exp(compute_double_difference(np.log(risks / (1 - risks))))
    assert run_screen(frame).interactions[0].contrast.estimate == pytest.approx(
        odds_ratio, rel=0.01
    )


@pytest.mark.parametrize("scale", ["raw", "log"])
def test_an_interaction_on_one_scale_says_which(rng, scale):
    a, b, noise = *rng.uniform(0, 2, (2, 600)), rng.normal(0, 0.1, 600)
    y = np.exp(a + b + noise) if scale == "raw" else 1 + a + b + noise
    (row,) = run_screen(pd.DataFrame({"a": a, "b": b, "y": y})).interactions
    assert (row.verdict, row.scale) == ("scale_dependent", scale)


def test_finding_nothing_is_said_plainly(rng):
    result = run_screen(simulate_additive(rng, "linear"), max_results=7)
    assert result.summary.startswith(
        "No interaction was found for y in 210 pairs and 1,330 triples"
    )
    assert len(result.interactions) == 7
    assert {"X1", "X2"} <= {main.variable for main in result.main_effects}
    strength = np.array(result.pair_map.strength)
    assert strength.shape == (21, 21)
    assert (strength == strength.T).all()


def test_adjusting_for_a_batch_removes_what_it_caused(rng):
    a, b = rng.normal(size=(2, 500))
    batch = np.where(rng.random(500) < expit(4 * a * b), "late", "early")
    y = 2 * (batch == "late") + rng.normal(size=500)
    frame = pd.DataFrame({"a": a, "b": b, "batch": batch, "y": y})
    assert list_interactions(run_screen(frame, exclude=["batch"])) == [["a", "b"]]
    assert get_verdicts(run_screen(frame, adjust_for=["batch"])) == {frozenset("ab"): "none"}


def test_involving_reports_no_spurious_correlate_of_a_pair_outside_it(rng):
    result = run_screen(
        simulate_additive(rng, pair=1.0), involving=["X4"], sets=[["X1", "X2", "X5", "X6"]]
    )
    assert list_interactions(result) == []
    outside = [row for row in result.interactions if "X4" not in row.variables]
    assert [row.variables for row in outside] == [["X1", "X2", "X5", "X6"]]
    assert outside[0].p_value is not None


def test_two_pairs_and_a_triple_are_all_found(rng):
    frame = simulate_additive(rng, rows=1500, pair=0.6, triple=0.6)
    frame["y"] += 0.6 * frame.X16 * frame.X20
    assert sorted(list_interactions(run_screen(frame))) == [
        ["X16", "X20"],
        ["X3", "X8"],
        ["X3", "X8", "X13"],
    ]


def test_beyond_the_budget_msu_nominates_triples(rng, monkeypatch):
    override_settings(monkeypatch, search=SearchLimits(max_triples=0))
    frame = pd.DataFrame(rng.integers(0, 2, (400, 30))).add_prefix("g")
    frame["y"] = (frame.g7 + frame.g11 + frame.g23 + (rng.random(400) < 0.1)) % 2
    result = run_screen(frame)
    assert list_interactions(result) == [["g7", "g11", "g23"]]
    assert result.coverage.triples_searched < 400
    assert "triples_partly_searched" in list_note_codes(result)


@pytest.mark.parametrize("noise", [0, 1e-9, 1e-3])
def test_a_duplicate_column_is_a_proxy(rng, noise):
    frame = simulate_section52(rng, "mean").iloc[:, [0, 1, 2, -1]]
    frame["copy"] = frame.X1 + noise * rng.normal(size=500)
    result = run_screen(frame.assign(constant=1), sets=[["X1", "copy"]])
    row, (pair,) = result.interactions[0], list_interactions(result)
    assert {*pair, *row.proxies} == {"X1", "X2", "copy"}
    (sparse,) = (row for row in result.interactions if row.variables == ["X1", "copy"])
    assert sparse.too_sparse
    assert sparse.p_value is None


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_of_the_response_is_pointed_out(mixed_frame, kind):
    frame = convert_response(mixed_frame, kind)
    result = run_screen(frame.assign(leak=frame.y), types={"y": kind})
    assert list_interactions(result) == []
    assert [note.columns for note in result.notes if note.code == "response_copied"] == [["leak"]]


def test_a_pair_that_a_correlated_proxy_explains_as_well_is_only_suggestive(rng):
    a, b, noise, error = rng.normal(size=(4, 1000))
    proxy = 0.8 * b + 0.6 * noise
    # Errors that favour neither, so that each leaves the other just what was planted.
    products = np.column_stack([a * b, a * proxy, a * b**3, a * proxy**3])
    error -= products @ np.linalg.lstsq(products, error)[0]
    y = 0.07 * a * (b + proxy) + error
    row = run_screen(
        pd.DataFrame({"a": a, "b": b, "proxy": proxy, "y": y}), max_order=2
    ).interactions[0]
    assert (row.verdict, row.p_adjusted < 0.05) == ("suggestive", True)
    assert {*row.variables, *row.proxies} == {"a", "b", "proxy"}


def test_covariates_never_seen_together_are_too_sparse(mixed_frame):
    mixed_frame.loc[:199, "dose"] = mixed_frame.loc[200:, "litter"] = np.nan
    result = run_screen(mixed_frame, sets=[["dose", "litter"]])
    (row,) = (row for row in result.interactions if row.variables == ["dose", "litter"])
    assert (row.too_sparse, row.rows) == (True, 0)
    assert "to be tested" in row.summary


def test_pairs_that_could_not_be_tested_do_not_count_as_clear(rng):
    frame = pd.DataFrame(rng.normal(size=(400, 21))).add_prefix("x").rename(columns={"x0": "y"})
    frame.iloc[:200, 1:11] = frame.iloc[200:, 11:] = np.nan
    result = run_screen(frame, max_results=5)
    assert result.coverage.pairs_too_sparse == 10 * 10
    assert "in 90 pairs of covariates. 100 pairs had too few rows" in result.summary


@pytest.mark.parametrize(
    ("rows", "expected_phrase"),
    [(10, "Nothing can be said"), (40, "With only 40 rows, even a strong one")],
)
def test_a_small_table_does_not_pass_for_a_clear_one(rng, rows, expected_phrase):
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcy"))
    assert expected_phrase in run_screen(frame).summary


def test_a_noise_free_response(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
    assert list_interactions(run_screen(frame.assign(y=frame.a - 2 * frame.b))) == []
    assert list_interactions(run_screen(frame.assign(y=frame.c + frame.a * frame.b))) == [
        ["a", "b"]
    ]


def draw_degenerate_column(rng, rows):
    values = [
        rng.normal(size=rows),
        rng.integers(0, 3, rows),
        rng.choice(list("abcdefghijkl"), rows),
        rng.standard_cauchy(rows) ** 3,
        np.exp(8 * rng.normal(size=rows)),
        1e9 + rng.integers(0, 9, rows) / 8,
        np.where(np.arange(rows) < 3, rng.normal(size=rows), 0),
        np.arange(rows) % 2,
    ][rng.integers(8)]
    return pd.Series(values).mask(
        (rng.random(rows) < rng.choice([0, 0, 0.6])) & (np.arange(rows) > 11)
    )


@pytest.mark.parametrize("seed", range(40))
def test_degenerate_tables_give_a_result(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([12, 40, 150])
    frame = pd.DataFrame({name: draw_degenerate_column(rng, rows) for name in "abcy"})
    result = run_screen(frame.assign(d=rng.normal(size=rows), e=rng.random(rows), f=frame.a))
    assert result.interactions
    assert all(row.summary.endswith(".") for row in result.interactions)


def test_a_long_table_is_searched_whole_if_its_model_is_small(rng):
    frame = pd.DataFrame({"a": rng.normal(size=60_000), "b": rng.lognormal(size=60_000)})
    frame["c"] = rng.random(60_000)
    assert list_interactions(run_screen(frame.assign(y=frame.a - frame.b))) == []
    result = run_screen(frame.assign(y=frame.a * (1 + 0.1 * frame.c) + rng.normal(size=60_000)))
    assert list_interactions(result) == [["a", "c"]]
    assert result.interactions[0].rows_tested == 60_000


def test_the_sample_of_a_long_table_does_not_depend_on_the_order_of_rows(mixed_frame, monkeypatch):
    limits = SearchLimits(min_subsample_rows=200, pilot_rows=100)
    override_settings(monkeypatch, search=limits, memory=MemoryLimits(subsample_cells=1))
    mixed_frame["rare"] = np.arange(400) == 7
    first, second = (
        run_screen(frame)
        for frame in (mixed_frame, mixed_frame[::-1].assign(y=mixed_frame.y / 1000))
    )
    row = first.interactions[0]
    assert "verdicts_subsampled" in list_note_codes(first)
    assert (row.variables, row.rows) == (["dose", "strain"], 400)
    assert 200 <= row.rows_tested <= 202
    assert np.log(second.interactions[0].p_value) == pytest.approx(np.log(row.p_value), rel=1e-3)


def test_threads_change_nothing(rng):
    frame = simulate_additive(rng, "linear", "log", rows=3000, covariates=10, pair=0.4)
    one, two = (run_screen(frame, threads).model_dump(exclude={"timings"}) for threads in (1, 2))
    assert one == two
