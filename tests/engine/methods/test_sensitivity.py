import numpy as np

from benchmarks.scenarios import simulate_table4
from raid_engine import analyze
from tests.engine.methods.test_raid import SHORT_SAMPLER, find_row

FRAME = simulate_table4(np.random.default_rng(0), "f3", rows=200)
SPEC = {"method": "sensitivity", "response": "y", "sampler": SHORT_SAMPLER}


def test_the_default_grid_is_the_papers():
    result = analyze(FRAME, SPEC | {"sampler": {"chains": 1, "burn_in": 0, "draws": 10}})
    assert {(p.prior.cohesion, p.prior.A, p.prior.k0) for p in result.priors} == {
        (cohesion, a, k0)
        for cohesion in ("dirichlet", "uniform")
        for a in (0.1, 1, 10)
        for k0 in (0.1, 1, 10)
    }
    assert [note.code for note in result.notes].count("not_converged") == 1


def test_each_row_counts_the_separate_runs_that_flag_it():
    result = analyze(FRAME, SPEC | {"grid": {"A": [0.4, 5], "dirichlet": [0.1, 1000]}})
    runs = [
        analyze(FRAME, SPEC | {"method": "raid", "prior": dict(p.prior)}) for p in result.priors
    ]
    flagged = [[row.variables for row in run.interactions if row.flagged] for run in runs]
    assert [entry.flagged for entry in result.priors] == flagged
    for row in result.interactions:
        assert row.priors_flagged == sum(row.variables in flagged_sets for flagged_sets in flagged)
    pair = find_row(result, "X1", "X2")
    assert 0 < pair.priors_flagged < 4
    assert pair.predictive == find_row(runs[0], "X1", "X2").predictive  # the nearest to the default
