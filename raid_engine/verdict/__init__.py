"""Verdicts with a family-wise error rate. `docs/verdicts.md` gives the method.

The pipeline, and the module of each step:

1. Select the response's families (`families.registry`) and the estimator of the scores'
   covariance (`inference.registry`). Both read `study.observations.Observations`.
2. Expand each covariate in a nested orthonormal basis (`design.basis`).
3. Fit an additive null model by forward selection (`search.forward_selection`).
4. Scan all sets with approximate score tests (`search.scan`).
5. Test the top candidates exactly (`search.term_test`, `inference.score_test`).
6. Adjust by weighted Bonferroni (`inference.multiplicity`).
7. Add significant sets to the null model, and repeat from 4 (`search.stepwise`).
8. Classify each set, and estimate its contrast (`summary`).

For a table of many hundreds of covariates, `wide` first nominates those that steps 2 to 8 use.

The tuning constants are in `settings`; those that define a statistic are beside its formula.
"""

from raid_engine.verdict.result_fields import summarize_screen
from raid_engine.verdict.screen import (
    ScreenResult,
    add_requested_terms,
    scan_piece,
    screen_interactions,
)

__all__ = [
    "ScreenResult",
    "add_requested_terms",
    "scan_piece",
    "screen_interactions",
    "summarize_screen",
]
