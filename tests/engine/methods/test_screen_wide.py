import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks.genotypes import build_frame, simulate_genotypes, standardize_calls
from raid_engine import Table
from raid_engine.compute.runtime import Runtime
from raid_engine.methods import screen
from raid_engine.methods.dispatch import prepare_study
from raid_engine.scan import tiling
from raid_engine.verdict import screen_interactions
from raid_engine.verdict.settings import ScreenSettings, WideSettings
from tests.support.screening import find_row, list_interactions, run_screen

PEOPLE, SNPS = 800, 700


@pytest.fixture(scope="module")
def genotypes():
    return simulate_genotypes(np.random.default_rng(0), PEOPLE, SNPS, min_frequency=0.1)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def multiply_calls(genotypes, *indices):
    return math.prod(standardize_calls(genotypes[index]) for index in indices)


def test_the_verdicts_are_those_of_searching_every_covariate(genotypes, rng, monkeypatch):
    z = partial(multiply_calls, genotypes)
    y = 0.5 * z(10) + 0.4 * z(100, 400) + rng.normal(size=PEOPLE) * np.exp(0.3 * z(200, 600))
    table = Table.from_frame(build_frame(rng, genotypes, 0.02, y=y))
    result = run_screen(table, max_order=2)
    settings = ScreenSettings(wide=WideSettings(min_covariates=SNPS + 1))
    monkeypatch.setattr(
        screen, "screen_interactions", partial(screen_interactions, settings=settings)
    )
    expected = run_screen(table, max_order=2)
    assert sorted(list_interactions(result)) == [["rs100", "rs400"], ["rs200", "rs600"]]
    for names in list_interactions(expected):
        row, expected_row = find_row(result, *names), find_row(expected, *names)
        assert (row.verdict, row.affects) == (expected_row.verdict, expected_row.affects)
        assert math.log(row.p_adjusted) == pytest.approx(math.log(expected_row.p_adjusted), abs=1)
    assert [effect.variable for effect in result.main_effects] == ["rs10"]
    assert result.coverage.pairs == expected.coverage.pairs == math.comb(SNPS, 2)


def test_pieces_threads_and_column_order_leave_the_result_unchanged(genotypes, rng, monkeypatch):
    monkeypatch.setattr(tiling, "_TILE_COST", 2000 * 256**2)
    continuous = {f"x{index}": rng.normal(size=PEOPLE) for index in range(5)}
    y = 0.4 * multiply_calls(genotypes, 650) * continuous["x1"] + rng.normal(size=PEOPLE)
    frame = build_frame(rng, genotypes, y=y, **continuous)
    study = prepare_study(Table.from_frame(frame), {"response": "y", "method": "screen"})
    whole = screen.run_screen(study, Runtime(threads=1)).result
    pieces = tuple(screen.scan_piece(study, Runtime(threads=2), index, 3) for index in range(3))
    assert screen.run_screen(replace(study, pieces=pieces), Runtime()).result == whole
    assert list_interactions(whole) == [["x1", "rs650"]]
    reversed_rows = run_screen(frame[frame.columns[::-1]]).interactions
    assert [(set(row.variables), row.verdict) for row in reversed_rows] == [
        (set(row.variables), row.verdict) for row in whole.interactions
    ]


def test_neighbours_of_a_dominant_pair_neither_fill_the_list_nor_mask_another(genotypes, rng):
    genotypes = genotypes.copy()
    for start in 100, 400:
        is_copied = rng.random((60, PEOPLE)) < 0.9
        block = genotypes[start + 1 : start + 61]
        block[:] = np.where(is_copied, genotypes[start], block)
    z = partial(multiply_calls, genotypes)
    y = 4 * z(100, 400) + 0.35 * z(20, 600) + rng.normal(size=PEOPLE)
    result = run_screen(build_frame(rng, genotypes, y=y))
    assert list_interactions(result) == [["rs100", "rs400"], ["rs20", "rs600"]]
    neighbours = {f"rs{start + offset}" for start in (100, 400) for offset in range(1, 61)}
    assert not any(row.affects and neighbours & {*row.variables} for row in result.interactions)


def test_a_pair_that_is_fitted_before_the_scan_gives_way_to_a_better_neighbour(genotypes, rng):
    genotypes = genotypes.copy()
    genotypes[690] = np.where(rng.random(PEOPLE) < 0.9, genotypes[400], genotypes[690])
    y = 0.35 * multiply_calls(genotypes, 100, 400) + rng.normal(size=PEOPLE)
    result = run_screen(build_frame(rng, genotypes, y=y), sets=[["rs100", "rs690"]])
    assert {"rs100", "rs400"} <= {
        *result.interactions[0].variables,
        *result.interactions[0].proxies,
    }


def test_involving_fits_an_unreported_pair_that_would_make_a_spurious_one(genotypes, rng):
    z = partial(multiply_calls, genotypes)
    exposure, dose = z(50) + rng.normal(size=PEOPLE), rng.normal(size=PEOPLE)
    y = 0.6 * z(50, 300) + 0.3 * dose * z(500) + rng.normal(size=PEOPLE)
    frame = build_frame(rng, genotypes, y=y, exposure=exposure, dose=dose)
    result = run_screen(frame, involving=["exposure", "dose"])
    assert list_interactions(result) == [["dose", "rs500"]]
    assert all({"exposure", "dose"} & {*row.variables} for row in result.interactions)


def test_a_triple_is_found_from_one_of_its_pairs(genotypes, rng):
    z = partial(multiply_calls, genotypes)
    y = 0.4 * z(100, 400) + 0.4 * z(100, 400, 650) + rng.normal(size=PEOPLE)
    assert ["rs100", "rs400", "rs650"] in list_interactions(
        run_screen(build_frame(rng, genotypes, y=y))
    )


def test_continuous_columns_are_scanned_and_disjoint_pairs_are_counted(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 620))).add_prefix("x")
    frame["y"] = frame.x5 + 1.2 * frame.x17 * frame.x600 + rng.normal(size=200)
    frame.loc[:100, ["x1", "x2"]] = frame.loc[98:, ["x301", "x302", "x303"]] = np.nan
    result = run_screen(frame)
    assert list_interactions(result) == [["x17", "x600"]]
    assert result.coverage.pairs_too_sparse == 6
