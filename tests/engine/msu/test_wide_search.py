"""The tiled scan of pairs retains exactly the pairs that testing each one would."""

import math
from copy import replace

import numpy as np
import pytest

from benchmarks.genotypes import build_frame, simulate_genotypes
from raid_engine import Table
from raid_engine.compute.runtime import Runtime
from raid_engine.methods import registry
from raid_engine.methods.dispatch import prepare_study
from raid_engine.methods.msu import run_msu
from raid_engine.msu import search as search_module
from raid_engine.msu.counting import SetBlock, scan_sets
from raid_engine.msu.pair_filter import build_plane_block, filter_pairs, list_level_rows
from raid_engine.msu.plane_scan import find_plane_columns
from raid_engine.msu.study_search import CategoricalColumns
from tests.engine.msu import reference

ROW_COUNT, SNP_COUNT = 700, 420


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(search_module, "compute_block_size", lambda *_: 256)


def simulate_frame(missing_fraction):
    rng = np.random.default_rng(0)
    genotypes = simulate_genotypes(rng, ROW_COUNT, SNP_COUNT)
    genotypes[[7, 300]] = rng.binomial(2, 0.5, (2, ROW_COUNT))
    signal = 2 * (genotypes[7] - 1) * (genotypes[300] - 1) + genotypes[50] + genotypes[200]
    y = signal + rng.logistic(size=ROW_COUNT)
    site = rng.choice(list("abc"), ROW_COUNT)
    frame = build_frame(rng, genotypes, missing_fraction, y=y, case=y > np.median(y), site=site)
    if missing_fraction:
        # These two are never observed together, and the third is mostly missing.
        is_first_half, calls = np.arange(ROW_COUNT) < ROW_COUNT // 2, genotypes[20]
        frame["rs20"] = np.where(is_first_half, calls, np.nan)
        frame["rs21"] = np.where(is_first_half, np.nan, calls[::-1])
        frame.loc[50:, "rs22"] = np.nan
    frame["rs100"] = rng.choice(list("vwxyz"), ROW_COUNT)
    return frame


def build_wide_study(frame, response, adjust_for=()):
    spec = {"method": "msu", "response": response, "adjust_for": adjust_for, "max_order": 2}
    spec |= {"covariates": list(frame.filter(like="rs")), "cluster": False}
    return prepare_study(Table.from_frame(frame), spec)


DESIGNS = [("case", [], 0), ("case", [], 0.05), ("y", ["site"], 0.05), (None, ["site"], 0.05)]


@pytest.mark.parametrize(("response", "adjust_for", "missing_fraction"), DESIGNS)
def test_the_tiled_scan_finds_the_top_pairs(response, adjust_for, missing_fraction):
    frame = simulate_frame(missing_fraction)
    columns = CategoricalColumns(build_wide_study(frame, response, adjust_for))
    search = columns.build_search(100, Runtime(threads=2))
    assert 400 < find_plane_columns(search.data).sum() < search.column_count
    [(top_pairs, searched)] = search.iter_top_sets(range(2, 3), 0)

    pairs = np.triu_indices(search.column_count, 1)
    deviates = scan_sets(search.data, SetBlock.from_pairs(*pairs), -math.inf)[:, 0]
    expected = np.argsort(-deviates, kind="stable")[:100]
    assert [list(test.members) for test in top_pairs] == np.transpose(pairs)[expected].tolist()
    assert [test.deviate for test in top_pairs] == deviates[expected].tolist()
    assert (searched.searched, searched.too_sparse) == (len(deviates), np.isnan(deviates).sum())
    assert (searched.too_sparse > 0) == (missing_fraction > 0)


@pytest.mark.parametrize(("response", "adjust_for", "missing_fraction"), DESIGNS)
def test_the_filter_passes_every_pair_above_a_threshold(response, adjust_for, missing_fraction):
    study = build_wide_study(simulate_frame(missing_fraction), response, adjust_for)
    data = CategoricalColumns(study).build_search(1, Runtime()).data
    left, right = np.split(np.flatnonzero(find_plane_columns(data)), [-100])
    block = SetBlock.from_mask(left[:, None], right, np.ones((len(left), len(right)), bool))
    deviates = scan_sets(data, block, -math.inf)[:, 0].reshape(len(left), -1)
    planes = list_level_rows(data, left), build_plane_block(data, left)
    for threshold in -1.0, 0.2, 1.5, 3.0:
        passed = filter_pairs(
            data, *planes, range(len(left)), build_plane_block(data, right), threshold
        )
        is_passed = np.zeros(deviates.shape, bool)
        is_passed[*passed.T] = True
        assert is_passed[deviates >= threshold].all()
    assert 0 < is_passed.mean() < 0.2


def test_a_divided_run_equals_the_undivided_one_and_the_reference():
    frame = simulate_frame(0.05)
    study, run_piece = build_wide_study(frame, "case"), registry.get_fan_out("msu").load_runner()
    result = run_msu(study, Runtime(threads=1)).result
    for count in 2, 8:
        pieces = tuple(run_piece(study, Runtime(), index, count) for index in range(count))
        assert run_msu(replace(study, pieces=pieces), Runtime()).result == result
    assert result.interactions[0].variables == ["rs7", "rs300"]
    for row in result.interactions[:5]:
        expected = reference.compute_p_value(frame[[*row.variables, "case"]], row.variables, "case")
        assert math.log(row.p_value) == pytest.approx(math.log(expected), abs=0.01)
