import itertools

import numpy as np
import pytest

from benchmarks.scan_recall import find_missed_pairs, simulate_table
from raid_engine import Table
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.verdict.settings import DEFAULT_SETTINGS
from raid_engine.verdict.wide.cell_scores import compute_cell_statistics
from raid_engine.verdict.wide.columns import build_wide_columns
from raid_engine.verdict.wide.leaders import Leaders, merge_leaders


@pytest.fixture(scope="module")
def columns():
    frame, spec = simulate_table(np.random.default_rng(0), "mean", people=400, snps=12)
    frame["rs3"] = frame.rs3.clip(upper=1)
    frame["rs4"] = 2 - frame.rs4
    study = prepare_study(Table.from_frame(frame), spec)
    return build_wide_columns(study, Runtime(), DEFAULT_SETTINGS)


def test_coded_columns_span_those_of_the_exact_test(columns):
    (coded,) = (part for block in columns.blocks for part in block.iter_dense_blocks())
    expected = columns.build_dense_block(coded.indices.tolist())
    assert np.array_equal(coded.columns.group_index, expected.columns.group_index)
    actual, reference = (block.columns.columns.astype(float) for block in (coded, expected))
    assert np.abs(np.corrcoef(actual, reference).diagonal(len(actual))) == pytest.approx(1)
    observed_fractions = 1 - coded.missing_cells.fractions[coded.columns.group_index]
    assert np.square(actual).mean(axis=1) == pytest.approx(observed_fractions)
    assert coded.missing_cells.fractions == pytest.approx(expected.missing_cells.fractions)


def test_cell_statistics_equal_the_two_way_analysis_of_variance(columns):
    (block,), rng = columns.blocks, np.random.default_rng(1)
    variances, scores = rng.uniform(0.5, 2, 400), rng.normal(size=(2, 400))
    pairs = np.array([(*pair, 0) for pair in itertools.combinations(range(12), 2)], np.int32)
    weights = np.vstack([variances, scores], dtype=np.float32)
    chi_squares, counts = compute_cell_statistics(block, block, pairs, weights, 1e-9)[1]
    for (first, second, _), chi_square, count in zip(pairs, chi_squares, counts, strict=True):
        a, b = (columns.variables[index].values for index in (first, second))
        additive = np.array([x == level for x in (a, b) for level in range(3)])
        saturated = np.array([(a == i) & (b == j) for i in range(3) for j in range(3)])
        fits = []
        for indicators in additive, saturated:
            design = (indicators * ~np.isnan(a + b) * np.sqrt(variances)).T
            solution, _, rank, _ = np.linalg.lstsq(design, (scores / np.sqrt(variances)).T)
            fits.append((np.square(design @ solution).sum(), rank))
        assert (chi_square, count) == pytest.approx(np.subtract(*fits[::-1]), abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "component"),
    [("spread", "spread"), ("shape", "shape"), ("sparse", "mean"), ("mixed", "mean")],
)
def test_leaders_include_every_significant_pair(kind, component):
    tables = (simulate_table(np.random.default_rng(seed), kind, snps=10) for seed in range(3))
    significant, missed = zip(*(find_missed_pairs(*table) for table in tables), strict=True)
    assert component in {each for pairs in significant for each in pairs.values()}
    assert not any(missed)


def test_merging_leaders_is_associative_and_keeps_each_covariates_best_pair():
    rng = np.random.default_rng(0)
    pairs = rng.permutation(list(itertools.combinations(range(30), 2)))
    log_p = rng.normal(size=len(pairs)).round(1)
    whole = merge_leaders([Leaders(pairs, log_p)])
    parts = [merge_leaders([Leaders(pairs[i::4], log_p[i::4])]) for i in range(4)]
    merged = merge_leaders(Leaders.from_bytes(part.to_bytes()) for part in parts)
    assert all(map(np.array_equal, merged, whole, strict=True))
    for index in range(30):
        best = whole.log_p[(whole.pairs == index).any(axis=1)].min()
        assert best == pytest.approx(log_p[(pairs == index).any(axis=1)].min())
    assert len(whole.pairs) <= 30
