"""How large an effect a search could have found."""

import math

from scipy.special import stdtrit

from raid_engine.verdict.search.state import SearchState

_POWER = 0.8


def compute_detectable_effect_size(state: SearchState) -> float | None:
    """Return the partial R^2 at which a t test of one product has 80% power, at a pair's level.

    That level is the mean over reportable pairs. Clusters count as the sample size, as they do for
    covariates that are constant within them, and a censored response counts its events.
    """
    model, policy = state.null_models[0], state.settings.error_rate
    df = min(model.data.unit_count, model.data.event_count) - model.column_count - 2
    if df < 1:
        return None
    weight = math.exp(model.alpha_weights.compute_log_weights("mean", 2)[0])
    weight *= policy.compute_alpha_fraction(model.data.unit_count)
    level = (
        state.study.spec.alpha
        * weight
        * policy.order_weights[2]
        / state.multiplicity.count_reportable(2)
    )
    noncentrality = (stdtrit(df, _POWER) - stdtrit(df, level / 2)) ** 2
    return float(noncentrality / (noncentrality + df))
