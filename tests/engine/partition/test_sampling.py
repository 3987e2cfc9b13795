import itertools

import numpy as np
import pytest

from benchmarks.scenarios import simulate_section52
from raid_engine.compute.runtime import Runtime
from raid_engine.partition import chain, sampling
from raid_engine.partition.diagnostics import compute_size_r_hat
from raid_engine.partition.model_builder import build_model
from raid_engine.partition.perturbation import embed_rows, sample_initial_partition
from raid_engine.partition.sampling import run_rounds
from raid_engine.result.partition import Mixing
from raid_engine.spec import Prior, Sampler
from tests.support.variables import make_categorical, make_numeric


def build_simulated_model(row_count, covariate_count):
    frame = simulate_section52(np.random.default_rng(0), "mean", rows=row_count)
    columns = [make_numeric(name, frame[name]) for name in frame.columns[:covariate_count]]
    return build_model(make_numeric("y", frame["y"]), columns, Prior(A=0.5))


def test_chunks_do_not_change_the_draws(monkeypatch):
    def sample_draws():
        sampler = Sampler(chains=1, burn_in=200, draws=30, thin=3, max_sweeps=1)
        return next(run_rounds(build_simulated_model(80, 3), sampler, 0, Runtime())).chains[0]

    expected = sample_draws()
    monkeypatch.setattr(chain, "CHUNK_SECONDS", 0)
    for one, other in zip(expected, sample_draws(), strict=True):
        np.testing.assert_array_equal(one, other)


def patch_r_hats(monkeypatch, *r_hats):
    """Make the rounds' size R-hats `r_hats`, the last repeated, and every other R-hat 1."""
    values = itertools.chain(r_hats, itertools.repeat(r_hats[-1]))
    monkeypatch.setattr(sampling, "compute_size_r_hat", lambda _: next(values))
    monkeypatch.setattr(
        sampling, "compute_convergence_statistics", lambda _: Mixing(r_hat=1, ess=1, trace=[])
    )


@pytest.mark.parametrize(
    ("r_hats", "restart_sweeps", "provisional_count"),
    [
        # If the first R-hat is low, the second is that of the same round with its pilot chains.
        ([1.0], [], 0),
        ([1.5, 1.0], [], 1),
        ([1.0, 2, 1.0], [20, 60], 2),
        ([2, 1.0], [20, 60], 2),
        ([9], [20, 60, 140, 300], 2),
        # This R-hat causes restarts only once `thin` is 5.
        ([1.3], [59, 129, 219, 379], 5),
    ],
)
def test_chains_restart_while_r_hat_is_high(r_hats, restart_sweeps, provisional_count, monkeypatch):
    patch_r_hats(monkeypatch, *r_hats)
    sampler = Sampler(chains=2, burn_in=10, draws=10, thin=1, max_sweeps=1500)
    fits = list(run_rounds(build_simulated_model(40, 2), sampler, 0, Runtime()))
    restarts = []
    for before, after in itertools.pairwise(fits):
        reused = np.isin(after.chains[0].log_posterior, before.chains[0].log_posterior)
        if after.length.burn_in > before.length.sweeps:
            restarts.append(before.length.sweeps)
            assert after.length.burn_in == before.length.sweeps + 10 * 2 ** len(restarts)
            assert not reused.any()
        else:
            assert reused[:5].all() and not reused[-1]
    assert restarts == restart_sweeps
    assert sum(fit.is_provisional for fit in fits) == provisional_count
    assert [fit.is_last for fit in fits[-2:]] == [False, True]


def test_size_r_hat_detects_modes_with_equal_cluster_counts_and_ignores_label_order():
    rng = np.random.default_rng(0)

    def sample_labels(boundary):
        labels = np.arange(200) > rng.normal(boundary, 3, (80, 1))
        return (labels ^ rng.integers(2, size=(80, 1))).astype(int)

    assert compute_size_r_hat([sample_labels(b) for b in (60, 60, 60, 60)]) < 1.1
    assert compute_size_r_hat([sample_labels(b) for b in (60, 60, 60, 140)]) > 3


@pytest.mark.parametrize("draws", [10, 37])
def test_most_of_any_budget_is_used_and_no_more(draws, monkeypatch):
    patch_r_hats(monkeypatch, 1.0)
    for budget in np.random.default_rng(0).integers(500, 3000, 20).tolist():
        sampler = Sampler(chains=1, burn_in=10, draws=draws, thin=1, max_sweeps=budget)
        fractions = []
        runtime = Runtime(lambda _, fraction, fractions=fractions: fractions.append(fraction))
        *_, last = run_rounds(build_simulated_model(10, 2), sampler, 0, runtime)
        assert round(max(fractions) * budget) == last.length.sweeps
        assert 0.8 * budget < last.length.sweeps <= budget
        assert len(last.chains[0].labels) == draws


def test_restart_clears_the_slots_of_a_larger_partition():
    similarity, response, _ = build_simulated_model(60, 2)
    # Under this prior the number of clusters soon passes the first block of slots again.
    similarity.log_weight_tables[0, 1:] += 12
    used = chain.Chain(similarity, response, np.arange(60) // 2, np.random.default_rng(0))
    used.sample_draws(0, 1, 1)
    used.restart_from(np.arange(60) // 9)
    for labels, clusters in zip(*used.sample_draws(0, 20, 1)[:2], strict=True):
        assert set(labels) == set(range(clusters)) and clusters > 8


def test_starts_are_dispersed():
    (points, _), rng = embed_rows(build_simulated_model(900, 3)), np.random.default_rng(0)
    assert [len(set(sample_initial_partition(points, i, rng))) for i in range(4)] == [11, 1, 30, 4]


def test_starts_are_dispersed_on_categories_alone():
    rng = np.random.default_rng(0)
    y, *columns = (make_categorical(f"x{i}", rng.integers(2, size=900)) for i in range(7))
    points, _ = embed_rows(build_model(y, columns, Prior(A=0.5)))
    assert len(set(sample_initial_partition(points, 2, rng))) > 20
