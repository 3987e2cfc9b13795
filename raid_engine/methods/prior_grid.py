"""The priors of a sensitivity analysis. Importing this module loads no kernel."""

import itertools

from raid_engine.spec import Spec
from raid_engine.study import Study


def split_prior_grid(spec: Spec) -> list[Spec]:
    """Return a `raid` spec for each prior of a filled spec's grid; without a grid, `spec` alone."""
    if spec.grid is None:
        return [spec]
    axes = {field: values for field, values in spec.grid if values}
    priors = (
        spec.prior.model_copy(update=dict(zip(axes, values, strict=True)))
        for values in itertools.product(*axes.values())
    )
    # The joined result has no subgroups, so no prior spends time on them.
    rules = spec.rules.model_copy(update={"per_subgroup": 0})
    child = spec.model_copy(update={"method": "raid", "grid": None, "rules": rules})
    return [child.model_copy(update={"prior": prior}) for prior in priors]


def count_priors(study: Study) -> int:
    return len(split_prior_grid(study.spec))
