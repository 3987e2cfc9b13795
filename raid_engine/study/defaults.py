"""The defaults of a spec that depend on the table."""

from raid_engine.spec import Grid, Kind, Sampler, Spec

PAPER_GRID = Grid(cohesion=["dirichlet", "uniform"], A=[0.1, 1, 10], k0=[0.1, 1, 10])

DEFAULT_BINS, DEFAULT_MSU_BINS = 2, 3
"""The bins of a continuous column when `spec.bins` is unset: for rules and cells, and for MSU."""
DISCOVER_ROWS, DISCOVER_COVARIATES = 5000, 12
"""The maximum numbers of rows and covariates that `discover` passes to the sampler."""

# A chain's budget, in rows x (covariates + overhead) x sweeps. It is counted in operations, not
# seconds, so that the machine's speed does not change the result.
_OPERATION_BUDGETS = {"raid": 2.7e9, "sensitivity": 2.2e8}
_ROW_OVERHEAD = 12
_DISCOVER_BUDGET = 9e8
"""In rows x covariates^2 x sweeps. `discover` spends more time on narrow tables, where a longer run
is likelier to reach the target Monte Carlo error; its verdicts do not use the sampler."""
_MAX_SWEEPS = 200_000
_MAX_STORED_LABELS = 20_000_000


def fill_defaults(spec: Spec, response: Kind | None, row_count: int, covariate_count: int) -> Spec:
    """Return `spec` with every default resolved. The function is idempotent."""
    max_sd = spec.prior.A or (0.1 if response == "ordinal" else 0.5)
    # `discover` bins twice, for rules and for MSU, each with its own default.
    bins = {"msu": DEFAULT_MSU_BINS, "raid": DEFAULT_BINS, "sensitivity": DEFAULT_BINS}.get(
        spec.method
    )
    return spec.model_copy(
        update={
            "prior": spec.prior.model_copy(update={"A": max_sd}),
            "grid": spec.grid or (PAPER_GRID if spec.method == "sensitivity" else None),
            "bins": spec.bins or bins,
            "sampler": _fill_chain_length(spec, row_count, covariate_count),
        }
    )


def compute_min_sweeps(spec: Spec) -> int:
    """Return the sweeps before which a run does not stop, however small its Monte Carlo errors.

    Short chains can agree only because none has yet left the mode that all of them found.
    """
    divisor = 30 if spec.method == "discover" else 20
    return min((spec.sampler.max_sweeps or 0) // divisor, 8000)


def _fill_chain_length(spec: Spec, row_count: int, covariate_count: int) -> Sampler:
    sampler, burn_in = spec.sampler, 500 if spec.sampler.burn_in is None else spec.sampler.burn_in
    if spec.method == "discover":
        row_count, covariate_count = (
            min(row_count, DISCOVER_ROWS),
            min(covariate_count, DISCOVER_COVARIATES),
        )
    draws = sampler.draws or min(max(_MAX_STORED_LABELS // row_count, 50), 250)
    if (sampler.burn_in, sampler.draws, sampler.thin) == (None, None, None):
        thin = 500 // draws
        budget = min(_compute_sweep_budget(spec, row_count, covariate_count), _MAX_SWEEPS)
    else:
        thin, budget = sampler.thin or 1, 0
    budget = max(sampler.max_sweeps or budget, burn_in + draws * thin)
    return Sampler(
        chains=sampler.chains, burn_in=burn_in, draws=draws, thin=thin, max_sweeps=budget
    )


def _compute_sweep_budget(spec: Spec, row_count: int, covariate_count: int) -> int:
    if spec.method == "discover":
        sweep_count = int(_DISCOVER_BUDGET / (row_count * max(covariate_count, 3) ** 2))
        return min(max(sweep_count, 4500), 50_000)
    operation_count = _OPERATION_BUDGETS.get(spec.method, _OPERATION_BUDGETS["raid"])
    return max(int(operation_count / (row_count * (covariate_count + _ROW_OVERHEAD))), 1500)
