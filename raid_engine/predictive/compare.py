"""Step three of RAID: the test that a set's cells have equal predictive distributions."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.compute.mixture import Mixture
from raid_engine.compute.runtime import Runtime
from raid_engine.predictive.covariate_grid import build_grid, compute_reference_value, list_levels
from raid_engine.predictive.distributions import Predictor
from raid_engine.predictive.polya import run_polya_test
from raid_engine.result.partition import Predictive, PredictiveCell
from raid_engine.spec import Spec
from raid_engine.study.response_summary import MAX_CELLS
from raid_engine.table import Variable

PosteriorPredictive = Callable[[Floats], Iterable[Mixture]]
"""Maps queries (rows, covariates) to mixtures for successive batches of rows."""

CovariateIndices = tuple[int, ...]


def compare_cells(
    sets: Sequence[CovariateIndices],
    covariates: Sequence[Variable],
    binned: Sequence[Variable],
    posterior_predictive: PosteriorPredictive,
    predictor: Predictor,
    spec: Spec,
    runtime: Runtime,
) -> dict[CovariateIndices, Predictive]:
    """Return the predictive test of each of `sets` that has from 2 to `MAX_CELLS` cells."""
    levels = [list_levels(*pair) for pair in zip(covariates, binned, strict=False)]
    reference_values = np.array([compute_reference_value(variable) for variable in covariates])
    sets = [
        s
        for s in sets
        if 1 < math.prod(len(levels[covariate_index]) for covariate_index in s) <= MAX_CELLS
    ]
    if not sets:
        return {}
    grids = [build_grid(indices, levels, reference_values) for indices in sets]
    starts = np.cumsum([0, *(len(grid.levels) for grid in grids)])
    rng, test = np.random.default_rng([spec.seed, 1]), spec.test
    descriptions, simulated = [], []
    for mixture in posterior_predictive(np.vstack([grid.queries for grid in grids])):
        descriptions += predictor.summarize_with_errors(mixture)
        simulated.append(predictor.simulate_responses(mixture, test.replicates * test.draws, rng))
        runtime.report(len(descriptions) / starts[-1] / 2)
    draws = np.vstack(simulated).reshape(-1, test.replicates, test.draws).swapaxes(0, 1)
    generators = rng.spawn(len(sets))

    def compare_set(index: int) -> Predictive:
        runtime.report((1 + index / len(sets)) / 2)
        cell_range = slice(starts[index], starts[index + 1])
        test_result = run_polya_test(
            draws[:, cell_range],
            predictor.category_count,
            test.permutations,
            generators[index],
            runtime,
        )
        return Predictive(
            **test_result._asdict(),
            **predictor.get_curve_fields(),
            cells=[
                PredictiveCell(
                    levels=[level.name for level in cell],
                    values=[level.display_value for level in cell],
                    **fields,
                )
                for cell, fields in zip(grids[index].levels, descriptions[cell_range], strict=True)
            ],
        )

    return dict(zip(sets, runtime.map(compare_set, range(len(sets))), strict=True))
