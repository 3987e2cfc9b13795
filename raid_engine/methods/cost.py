"""A spec's time and memory, by which a service rejects specs beyond its limits."""

from typing import NamedTuple

from raid_engine.compute.resources import count_usable_cores
from raid_engine.errors import InputError
from raid_engine.methods.memory import estimate_memory, estimate_table_memory, is_tiled
from raid_engine.methods.prior_grid import count_priors
from raid_engine.panel.cost import MAX_RAID_RESPONSES, estimate_panel_cost
from raid_engine.panel.study import PanelStudy
from raid_engine.scan.tiling import compute_scan_cost
from raid_engine.spec import Spec
from raid_engine.study import Study
from raid_engine.study.defaults import DISCOVER_COVARIATES, DISCOVER_ROWS
from raid_engine.study.subsampling import count_expanded_rows
from raid_engine.table import Table

# Seconds on one core.
_PER_ROW_AND_SWEEP, _PER_CELL_AND_SWEEP = 6e-8, 5e-9
_PER_PREDICTION = 1e-3
_PER_ROW_AND_PAIR = 1e-9
_PER_SCAN_COST = 2e-11
_PER_PERMUTED_DRAW = 1e-8


class Cost(NamedTuple):
    hours: float
    """Of one core, to an order of magnitude."""
    memory: float
    """An upper bound on the peak, in bytes."""


def estimate_cost(study: Study, threads: int | None = None, table: Table | None = None) -> Cost:
    """`table` adds the memory of loading it from the store, with the columns that are not used."""
    spec, row_count, covariate_count = study.spec, len(study.rows), len(study.covariates)
    seconds = 0.0
    if is_tiled(study):
        seconds += _PER_SCAN_COST * compute_scan_cost(study)
    elif spec.method in ("screen", "discover", "msu"):
        seconds += _PER_ROW_AND_PAIR * row_count * covariate_count**2 / 2
    threads, run_count = threads or count_usable_cores(), count_priors(study)
    memory = estimate_memory(study, threads)
    if isinstance(study, PanelStudy):
        seconds, panel_memory = estimate_panel_cost(study, seconds, threads)
        memory, run_count = memory + panel_memory, MAX_RAID_RESPONSES
    row_count = count_expanded_rows(study)
    if spec.method == "discover":
        row_count, covariate_count = (
            min(row_count, DISCOVER_ROWS),
            min(covariate_count, DISCOVER_COVARIATES),
        )
    if spec.method in ("raid", "sensitivity", "discover"):
        sampling = _estimate_sampling_seconds(
            spec, row_count, covariate_count + len(study.adjust_for)
        )
        seconds += sampling * run_count
    seconds += _PER_PREDICTION * len(spec.rows or ())
    return Cost(seconds / 3600, memory + (estimate_table_memory(table) if table else 0))


def _estimate_sampling_seconds(spec: Spec, row_count: int, covariate_count: int) -> float:
    sampler, test = spec.sampler, spec.test
    sweeps = sampler.chains * (sampler.max_sweeps or 0)  # as if the chains never agree
    per_row = _PER_ROW_AND_SWEEP + _PER_CELL_AND_SWEEP * covariate_count
    permuted = 8 * (10 + len(spec.sets)) * test.draws * test.permutations * test.replicates
    return per_row * row_count * sweeps + _PER_PERMUTED_DRAW * permuted


def check_cost(cost: Cost, max_hours: float, max_memory: int) -> None:
    hours, memory = cost
    if hours > max_hours:
        raise InputError(
            "too_much_work",
            f"this spec may need {hours:,.3g} hours of one core and the limit is {max_hours:g}; "
            "ask for fewer sweeps (`sampler.max_sweeps` too), chains, permutations, covariates or "
            "responses",
        )
    if memory > max_memory:
        raise InputError(
            "too_much_memory",
            f"this spec may need {memory / 2**30:,.3g} GiB of memory and the limit is "
            f"{max_memory / 2**30:.3g}; use fewer `sampler.draws`, covariates or levels",
        )
