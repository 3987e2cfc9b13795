import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.scenarios import simulate_table4
from raid_engine import InputError, analyze, execute
from tests.support.shared_data import get_shared_file

EXAMPLES = Path(__file__).parents[3] / "examples"
SHORT_SAMPLER = {"chains": 2, "burn_in": 400, "draws": 100, "thin": 2}


def run_raid(frame, response="y", **spec):
    return analyze(
        frame, {"method": "raid", "response": response, "sampler": SHORT_SAMPLER, **spec}
    )


def find_row(result, *variables):
    return next(row for row in result.interactions if set(row.variables) == set(variables))


def get_note_codes(result):
    return {note.code for note in result.notes}


@pytest.fixture(scope="module")
def mean_effect_frame():
    return simulate_table4(np.random.default_rng(0), "f1")


@pytest.mark.parametrize("column", ["f1", "f2", "f3"])
def test_table_4s_pair_is_flagged_first_by_default(column):
    result = run_raid(simulate_table4(np.random.default_rng(1), column), sampler={})
    assert (result.interactions[0].variables, result.interactions[0].flagged) == (
        ["X1", "X2"],
        True,
    )
    assert (result.diagnostics.converged, result.diagnostics.stopped) == (True, "converged")
    assert result.diagnostics.max_mcse <= 0.03 and "not_converged" not in get_note_codes(result)
    assert result.diagnostics.sweeps >= 8000


def test_no_set_is_flagged_under_the_null():
    result = run_raid(simulate_table4(np.random.default_rng(1), "f0"))
    assert not any(row.flagged for row in result.interactions)
    assert "flags no set" in result.summary


def test_cells_and_subgroups_are_in_the_users_units(mean_effect_frame):
    result = run_raid(mean_effect_frame.assign(y=1000 + 50 * mean_effect_frame["y"]))
    row = find_row(result, "X1", "X2")
    assert [cell.levels for cell in row.predictive.cells] == [cell.levels for cell in row.observed]
    for cell, mean in zip(row.predictive.cells, [1200, 1000, 1100, 1000], strict=True):
        assert (cell.mean, cell.sd) == pytest.approx((mean, 50), abs=20)
        assert np.trapezoid(cell.density, row.predictive.grid) == pytest.approx(1, abs=0.01)
    assert sum(group.size for group in result.subgroups) == 500
    highest = max(result.subgroups[:4], key=lambda group: group.response.mean)
    assert {"X1 = 0", "X2 = 0"} <= set(highest.traits)


@pytest.mark.parametrize("kind", ["ordinal", "nominal", "binary"])
def test_categorical_responses_give_each_cells_probabilities(mean_effect_frame, kind):
    cuts = [1] if kind == "binary" else [-1, 1, 3]
    row = find_row(
        run_raid(
            mean_effect_frame.assign(y=np.digitize(mean_effect_frame["y"], cuts)), types={"y": kind}
        ),
        "X1",
        "X2",
    )
    assert row.flagged
    for predicted, observed in zip(row.predictive.cells, row.observed, strict=True):
        assert predicted.probabilities == pytest.approx(observed.probabilities, abs=0.12)
        assert (predicted.density is not None) == (kind == "ordinal")


def test_a_count_gives_each_cells_mean(mean_effect_frame):
    rates = np.where(mean_effect_frame["X1"] & mean_effect_frame["X2"], 12, 2)
    frame = mean_effect_frame.assign(y=np.random.default_rng(0).poisson(rates))
    row = find_row(run_raid(frame, types={"y": "count"}), "X1", "X2")
    assert row.flagged
    assert [cell.mean for cell in row.predictive.cells] == pytest.approx([2, 2, 2, 12], abs=0.8)


def test_the_anova_ddp_finds_a_difference_in_means(mean_effect_frame):
    row = find_row(run_raid(mean_effect_frame, prior={"model": "anova_ddp"}), "X1", "X2")
    assert row.predictive.p_value < 0.01
    assert row.predictive.cells[0].mean - row.predictive.cells[3].mean > 3


def test_anova_ddp_rejects_non_continuous_responses(mean_effect_frame):
    with pytest.raises(InputError, match="needs a continuous response"):
        run_raid(mean_effect_frame, "X1", prior={"model": "anova_ddp"})


def test_result_is_independent_of_thread_count(mean_effect_frame):
    def dump_result(spec, threads):
        return analyze(mean_effect_frame, spec, threads=threads).model_dump(exclude={"timings"})

    first = dump_result(
        {"method": "raid", "response": "y", "seed": 5, "sampler": {"max_sweeps": 15_000}}, 1
    )
    assert first == dump_result(first["spec"], 3)
    assert first["diagnostics"] != dump_result(first["spec"] | {"seed": 6}, 1)["diagnostics"]


def test_the_papers_options_on_the_cohort():
    cohort = pd.read_csv(EXAMPLES / "cohort.csv")
    cohort.loc[:4, "Grade"] = np.nan
    named = ["DexClWk07", "AlbuminWk07", "HDLWk08"]
    result = run_raid(
        cohort,
        "Grade",
        types={"Grade": "ordinal"},
        involving=["LowRisk"],
        sets=[named],
        max_order=2,
        bins=3,
        adjust_for=["Race"],
        prior={"blocks": [["HDLBaseline", "HDLWk07", "HDLWk08"]]},
    )
    assert result.rows_used == 395 and "missing_response" in get_note_codes(result)
    triple = find_row(result, *named)
    assert len(triple.predictive.cells) == 27 and triple.rule is None
    others = [row.variables for row in result.interactions if row is not triple]
    assert others and all(len(v) == 2 and "LowRisk" in v and "Race" not in v for v in others)
    assert "Race" in result.diagnostics.covariates


def test_exhausted_budget_is_reported():
    # Narrow clusters can tile a cube in many ways, between which chains hardly move.
    cube = pd.DataFrame(np.random.default_rng(0).uniform(size=(3000, 6))).add_prefix("x")
    result = run_raid(cube, "x0", prior={"k0": 0.01, "kappa0": 0.01}, sampler={"max_sweeps": 3000})
    assert result.diagnostics.stopped == "budget" and 1500 < result.diagnostics.sweeps <= 3000
    assert "not_converged" in get_note_codes(result) and "did not converge" in result.summary


def test_a_collapse_to_one_cluster_is_reported():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 31))).add_prefix("x")
    assert "single_cluster" in get_note_codes(run_raid(noise, "x0", prior={"A": 2}))


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.assign(y=f["y"].round()),
        lambda f: f.assign(y=f["y"].clip(lower=2)),
        lambda f: f.assign(y=f["X1"] * 3 + f["X2"]),
        lambda f: f.assign(y=f["y"] * 1e-12, X3=np.where(f.index == 0, 1e12, f["y"])),
        lambda f: f.head(10),
    ],
    ids=["rounded", "mostly tied", "no noise", "extreme", "ten rows"],
)
@pytest.mark.parametrize(
    "prior",
    [{}, {"A": 1e-4, "kappa0": 1e-4, "k0": 1e-4}, {"A": 1e4, "M": 1e4, "nu0": 1e4, "m0": 100}],
)
def test_degenerate_data_and_extreme_priors_give_finite_results(mean_effect_frame, change, prior):
    result = run_raid(change(mean_effect_frame.head(120)), prior=prior, sets=[["X1", "X2"]])
    assert 0 < find_row(result, "X1", "X2").predictive.p_value <= 1


def test_exception_in_progress_callback_stops_the_run(mean_effect_frame):
    def progress(stage, fraction):
        if stage == "sampler" and fraction > 0:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        execute(
            mean_effect_frame,
            {"method": "raid", "response": "y", "sampler": {"thin": 10**6}},
            progress=progress,
        )


@pytest.mark.parametrize(
    ("name", "response", "kind", "rows"),
    [
        ("advertising", "Sales", None, 200),
        ("insurance", "charges", None, 1338),
        ("pbc", "stage", "ordinal", 412),
        ("wine", "rating", "ordinal", 72),
        ("titanic", "survived", None, 1309),
    ],
)
def test_real_tables_run_on_every_row_with_a_response(name, response, kind, rows):
    frame = pd.read_csv(get_shared_file(f"real/{name}.csv"))
    result = run_raid(frame, response, types={response: kind} if kind else {})
    assert result.diagnostics.rows == rows
    assert result.interactions[0].flagged


def test_importing_the_engine_does_not_load_numba():
    code = "import sys, raid_engine; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_insufficient_permutation_count_is_reported(mean_effect_frame):
    assert "too_few_permutations" in get_note_codes(
        run_raid(mean_effect_frame, test={"permutations": 50})
    )
