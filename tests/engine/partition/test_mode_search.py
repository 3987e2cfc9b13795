import numpy as np
import pytest

from benchmarks.scenarios import simulate_section52, simulate_table4
from raid_engine import Table
from raid_engine.methods.dispatch import prepare_study
from raid_engine.partition.chain import Chain, Moves
from raid_engine.partition.mode_search import ModeSearch
from raid_engine.partition.model_builder import build_model
from raid_engine.partition.perturbation import _merge_by_value, _split_by_value, embed_rows
from raid_engine.partition.templates import pack_templates
from raid_engine.spec import Prior
from tests.support.variables import make_categorical


def test_templates_raise_the_rate_of_passes_between_two_modes():
    """Two clusters of high responses merge only if rows also move to the third cluster."""
    rng = np.random.default_rng(1)
    simulate_table4(rng, "f1")
    frame = simulate_section52(rng, "mean", rows=250)
    study = prepare_study(Table.from_frame(frame), {"method": "raid", "response": "y"})
    model = build_model(study.y, study.covariates, study.spec.prior)
    chain = Chain(model.similarity, model.response, np.zeros(250, int), rng)
    ModeSearch(chain, *embed_rows(model)).run_until(4000, lambda: None)

    def count_passes():
        return np.count_nonzero(np.diff(chain.sample_draws(0, 16_000, 1).cluster_counts > 2))

    assert {2, 3} <= set(chain.templates.regions["cluster_count"].flat)
    with_templates = count_passes()
    chain.templates = pack_templates([], 250)
    assert with_templates > 4 * (count_passes() + 1)


def test_regions_hold_only_the_clusters_in_which_templates_differ():
    first, second = np.repeat([0, 0, 1, 2, 3], 20), np.repeat([0, 1, 2, 3, 3], 20)
    regions = pack_templates([np.eye(4)[first], np.eye(4)[second]], 100).regions
    clusters = [
        [region["clusters"][: region["cluster_count"]].tolist() for region in pair]
        for pair in regions
    ]
    assert sorted(clusters) == [[[0], [0, 1]], [[2, 3], [3]]]
    assert not pack_templates([np.eye(4)[first], np.eye(4)[3 - first]], 100).regions.size


@pytest.mark.parametrize("crossover_rate", [0.0, 1.0])
def test_only_crossovers_pass_between_two_tilings_of_a_factorial(crossover_rate):
    """By symmetry, the cell (0, 0) joins the cells (0, 1) and (1, 0) equally often."""
    cells = np.repeat(np.arange(4), 100)
    covariates = [make_categorical("a", cells // 2), make_categorical("b", cells % 2)]
    response = make_categorical("y", cells // 3, "binary")
    model = build_model(response, covariates, Prior(A=0.5, M=0.01, dirichlet=0.001))
    moves = Moves(True, 0.0, 0.0, crossover_rate)
    chain = Chain(*model[:2], np.maximum(cells - 1, 0), np.random.default_rng(0), moves)
    labels = chain.sample_draws(0, 2000, 5).labels
    along_b, along_a = ((labels[:, 0] == labels[:, row]).mean() for row in (100, 200))
    assert (abs(along_a - along_b) < 0.3) == bool(crossover_rate)


def test_perturbation_can_split_a_cluster_by_all_values_of_a_column():
    rng = np.random.default_rng(0)
    calls = rng.integers(3, size=90)
    points = np.column_stack([np.zeros(90), rng.normal(size=90), calls])
    splits = [_split_by_value(np.zeros(90, int), points, rng) for _ in range(20)]
    # The constant column is never drawn, and the continuous one has too many values.
    assert {None if each is None else tuple(each) for each in splits} == {None, tuple(calls + 1)}


def test_perturbation_merges_only_clusters_that_share_a_value():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(3), 20)
    points = np.column_stack([rng.normal(size=60), labels // 2])
    merges = [_merge_by_value(labels, points, rng) for _ in range(40)]
    outcomes = {None if each is None else tuple(each[::20]) for each in merges}
    assert outcomes == {None, (0, 0, 2), (1, 1, 2)}
