import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from raid_engine import Table, analyze
from raid_engine.compute.runtime import Runtime
from raid_engine.methods import msu as method
from raid_engine.methods.dispatch import prepare_study
from raid_engine.msu.study_search import CategoricalColumns, measure_sets, nominate_sets
from tests.engine.msu import reference
from tests.support.shared_data import get_shared_file


def build_spec(frame, **spec):
    types = {name: "nominal" for name in frame if name != "x"}
    return {"method": "msu", "response": "y", "types": types} | spec


def run_search(frame, threads=1, **spec):
    return analyze(frame, build_spec(frame, **spec), threads=threads)


def build_msu_study(frame, **spec):
    return prepare_study(Table.from_frame(frame), build_spec(frame, **spec))


def simulate_noisy_xor(
    seed=0, row_count=600, noise_column_count=6, members="ab", flip_probability=0.25
):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 3, (row_count, noise_column_count))).add_prefix("n")
    for name in members:
        frame[name] = rng.integers(0, 2, row_count)
    return frame.assign(
        y=(frame[list(members)].sum(axis=1) + (rng.random(row_count) < flip_probability)) % 2
    )


@pytest.mark.parametrize(
    ("row_count", "levels", "missing", "response", "strata"),
    [
        (150, [2, 3, 3], 0, "y", []),
        (150, [3, 2, 4], 0.15, "y", ["site"]),
        (120, [23, 2], 0.1, "y", ["site"]),
        (120, [2, 23], 0, None, []),
        (5000, [3, 2], 0, "y", []),
        (130, [2, 3], 0.1, None, ["site"]),
    ],
)
def test_search_matches_the_reference_implementation(row_count, levels, missing, response, strata):
    rng = np.random.default_rng(row_count)
    frame = pd.DataFrame(rng.integers(0, levels, (row_count, len(levels)))).add_prefix("c")
    y = (frame.sum(axis=1) + (rng.random(row_count) < 0.3)) % 2 + (rng.random(row_count) < 0.2)
    frame = frame.assign(**{name: rng.integers(0, 2, row_count) for name in strata})
    frame = frame.mask(rng.random(frame.shape) < missing).assign(y=y)
    result = run_search(frame, response=response, adjust_for=strata)
    names = [name for name in frame if name not in (response, *strata)]
    all_sets = [list(subset) for order in (2, 3) for subset in combinations(names, order)]
    assert sorted(row.variables for row in result.interactions) == sorted(all_sets)
    for row in result.interactions:
        expected = reference.compute_p_value(frame, row.variables, response, strata)
        assert math.log(row.p_value) == pytest.approx(math.log(expected), abs=0.01)
        complete = frame[[*row.variables, *filter(None, [response])]].dropna()
        assert row.rows == len(complete)
        assert row.msu.value == pytest.approx(reference.compute_msu(complete.to_numpy().tolist()))
        test_count = len(result.msu.orders) * math.comb(len(names), len(row.variables))
        assert row.p_adjusted == pytest.approx(min(1, test_count * row.p_value))


@pytest.mark.parametrize("response", ["y", None])
def test_pruning_preserves_the_top_sets(response):
    frame = simulate_noisy_xor(row_count=90, noise_column_count=20)
    frame["n3"] = frame["n3"].mask(frame["n4"] == 0)
    searcher = CategoricalColumns(build_msu_study(frame, response=response)).build_search(
        7, Runtime(threads=2)
    )
    for top_sets, searched in searcher.iter_top_sets(range(2, 4), method.OPERATION_BUDGET):
        all_sets = list(
            map(searcher.test_set, combinations(range(searcher.column_count), searched.order))
        )
        assert searched.searched == searched.possible == len(all_sets)
        assert top_sets == sorted(all_sets, key=lambda test: -test.deviate)[:7]


def test_strong_first_columns_do_not_hide_later_sets():
    """They make the predicted threshold too high, so that the later sets must be tested again."""
    frame = simulate_noisy_xor(row_count=400, noise_column_count=60)
    frame["n0"] = frame.y ^ frame.a
    for index in range(1, 25):
        frame[f"n{index}"] = frame.a
    searcher = CategoricalColumns(build_msu_study(frame)).build_search(80, Runtime(threads=1))
    [(top_sets, _)] = searcher.iter_top_sets(range(2, 3), 0)
    all_sets = map(searcher.test_set, combinations(range(searcher.column_count), 2))
    assert top_sets == sorted(all_sets, key=lambda test: -test.deviate)[:80]


def test_many_levels_and_copies_do_not_outrank_a_real_effect():
    for seed in range(5):
        frame = simulate_noisy_xor(seed, flip_probability=0.35)
        frame["wide"] = np.random.default_rng(seed + 100).integers(0, 50, len(frame))
        frame["copy"] = frame["n0"]
        result = run_search(frame)
        assert result.interactions[0].variables == ["a", "b"]
        assert result.interactions[0].p_adjusted < 0.05


def test_main_effects_do_not_outrank_a_pair_that_acts_only_together():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (2000, 6)), columns=list("abcdef"))
    logit = frame[["c", "d", "e"]].sum(axis=1) + 0.8 * (frame["a"] ^ frame["b"]) - 1.9
    result = run_search(frame.assign(y=(rng.logistic(size=2000) < logit).astype(int)))
    assert result.interactions[0].variables == ["a", "b"]


@pytest.mark.parametrize(
    ("row_count", "levels", "events"),
    [(60, 3, 0.5), (400, 10, 0.5), (2000, 22, 0.5), (300, 4, 0.04)],
)
def test_type_one_error_is_controlled_in_sparse_tables(row_count, levels, events):
    """Each set has a real main effect and a noise column. G's own p-value fails the middle two."""
    rng = np.random.default_rng(row_count)
    frame = pd.DataFrame(rng.integers(0, levels, (row_count, 301))).add_prefix("c")
    frame["y"] = (rng.random(row_count) < events * (0.8 + 0.4 * (frame["c0"] % 2))).astype(int)
    searcher = CategoricalColumns(build_msu_study(frame, involving=["c0"])).build_search(
        300, Runtime(threads=1)
    )
    top_sets, _ = next(searcher.iter_top_sets(range(2, 3), 0))
    p_values = np.array([stats.chi2.sf(t.statistic, t.degrees_of_freedom) for t in top_sets])
    for alpha in 0.05, 0.01:
        assert (p_values <= alpha).sum() <= stats.binom.ppf(0.99, 300, alpha)


def test_shuffled_responses_are_rarely_significant():
    frame, rng = simulate_noisy_xor(row_count=120), np.random.default_rng(1)
    shuffles = (frame.assign(y=rng.permutation(frame["y"])) for _ in range(100))
    assert (
        sum(run_search(shuffled, max_results=1).msu.significant > 0 for shuffled in shuffles) <= 5
    )


def test_adjusting_conditions_on_the_column():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (1000, 2)), columns=["a", "b"])
    frame["site"] = frame["a"] ^ frame["b"] ^ (rng.random(1000) < 0.1)
    frame["y"] = frame["site"] ^ (rng.random(1000) < 0.2)
    plain, adjusted = run_search(frame, exclude=["site"]), run_search(frame, adjust_for=["site"])
    assert (plain.msu.significant, adjusted.msu.significant) == (1, 0)
    assert plain.interactions[0].msu.value == adjusted.interactions[0].msu.value


def test_involving_sets_and_max_results():
    named = ["n0", "n1", "n2", "a"]
    frame = simulate_noisy_xor()
    result = run_search(frame, involving=["b"], sets=[named], max_results=3, msu={"on_top_of": 2})
    assert [(o.possible, o.searched) for o in result.msu.orders] == [(7, 7), (21, 21)]
    *top_sets, last = result.interactions
    assert len(top_sets) == 3
    assert all("b" in row.variables and row.msu.pattern is None for row in top_sets)
    assert last.variables == named
    assert len(last.msu.subset) == 2
    assert sum(last.msu.pattern.counts) == len(frame)
    assert last.msu.pattern.lower.value <= last.msu.value <= last.msu.pattern.upper.value


def test_bins_are_reported_and_cut_points_kept():
    frame = simulate_noisy_xor().assign(x=np.arange(600.0))
    assert run_search(frame).bins[0].cut_points == pytest.approx(
        np.percentile(frame["x"], [33, 67])
    )
    result = run_search(frame, cut_points={"x": [99.5]}, sets=[["a", "x"]])
    assert result.bins[0].cut_points == [99.5]
    cells = next(row.observed for row in result.interactions if row.variables == ["a", "x"])
    assert sum(cell.count for cell in cells if cell.levels[1] == "low") == 100


def test_a_very_wide_study_lists_only_the_bins_of_its_rows(monkeypatch):
    monkeypatch.setattr(method, "MAX_LISTED_COLUMNS", 4)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 6)), columns=list("abcdey"))
    result = analyze(frame, {"method": "msu", "response": "y", "max_results": 1, "max_order": 2})
    assert [bins.column for bins in result.bins] == [*result.interactions[0].variables, "y"]


def test_higher_orders_are_searched_in_full_within_the_budget():
    result = run_search(
        simulate_noisy_xor(members="abcd", noise_column_count=4, flip_probability=0.1), max_order=5
    )
    assert result.interactions[0].variables == list("abcd")
    assert [order.searched for order in result.msu.orders] == [28, 56, 70, 56]


def test_search_over_budget_extends_top_sets_and_adds_a_note(monkeypatch):
    monkeypatch.setattr(method, "OPERATION_BUDGET", 5000)
    result = run_search(simulate_noisy_xor(), max_results=100)
    triples = [tuple(row.variables) for row in result.interactions if len(row.variables) == 3]
    assert len(set(triples)) == result.msu.orders[1].searched < result.msu.orders[1].possible
    assert ("n0", "a", "b") in triples
    assert "msu_partial_search" in [note.code for note in result.notes]


def test_a_set_with_too_many_cells_keeps_its_msu():
    frame = simulate_noisy_xor(row_count=1000, noise_column_count=0)
    for name in "uv":
        frame[name] = np.random.default_rng(ord(name)).integers(0, 150, 1000)
    result = run_search(frame, sets=[["u", "v"]], max_order=2, msu={"max_ratio": 1})
    last = result.interactions[-1]
    assert (last.variables, last.p_value, result.msu.orders[0].too_sparse) == (["u", "v"], None, 1)
    assert last.msu.value == pytest.approx(
        reference.compute_msu(frame[["u", "v", "y"]].to_numpy().tolist())
    )


def test_summary_states_when_no_set_is_testable():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 150, (1000, 2)), columns=["u", "v"])
    assert run_search(frame.assign(y=frame.u % 2)).summary.startswith("No set could be tested")


def test_columns_that_are_never_observed_together():
    frame = simulate_noisy_xor(noise_column_count=2)
    frame["n0"], frame["n1"] = frame["n0"][:300], frame["n1"][300:]
    result = run_search(frame, sets=[["n0", "n1"]])
    row = next(row for row in result.interactions if row.variables == ["n0", "n1"])
    assert (row.rows, row.p_value, row.msu.value, row.msu.pattern) == (0, None, 0, None)
    assert [order.too_sparse for order in result.msu.orders] == [1, len(frame.columns) - 3]


def test_pair_map_matches_row_p_values():
    result = run_search(simulate_noisy_xor(), max_order=2)
    names = result.pair_map.variables
    assert (names[:2], len(names)) == (["a", "b"], 8)
    for row in result.interactions:
        first, second = map(names.index, row.variables)
        expected = pytest.approx(-math.log10(row.p_value), abs=0.05)
        assert result.pair_map.strength[first][second] == expected
        assert result.pair_map.strength[second][first] == expected


def test_result_is_independent_of_thread_count():
    frame = simulate_noisy_xor(noise_column_count=40)
    assert run_search(frame, threads=1).interactions == run_search(frame, threads=3).interactions


def test_measure_and_nominate():
    frame = simulate_noisy_xor(members="abc")
    study = build_msu_study(frame)
    nominated = nominate_sets(study, Runtime(), 3, 4)
    assert (len(nominated), nominated[0]) == (4, ("a", "b", "c"))
    (measures,), _ = measure_sets(study, [["b", "a"]])
    value, *singles = (
        reference.compute_msu(frame[[*s, "y"]].to_numpy().tolist()) for s in ("ab", "a", "b")
    )
    assert (measures.value, measures.gain) == pytest.approx((value, value - max(singles)))


@pytest.mark.parametrize(
    ("name", "response", "first"),
    [
        ("gametes_2way", "Class", ["M0P0", "M0P1"]),
        ("gametes_3way", "Class", ["M0P0", "M0P1", "M0P2"]),
        ("monk1", "y", ["a", "b"]),
        ("bikeshare", "bikers", ["hr", "workingday"]),
    ],
)
def test_public_data(name, response, first):
    frame = pd.read_csv(get_shared_file(f"real/{name}.csv"))
    result = analyze(frame, {"method": "msu", "response": response})
    top_set = result.interactions[0]
    assert top_set.variables == first
    if name == "bikeshare":  # the hours of a day are a cluster
        assert result.design.cluster and top_set.p_adjusted is None
    else:
        assert top_set.p_adjusted < 1e-6
