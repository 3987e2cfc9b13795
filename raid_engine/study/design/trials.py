"""A count of successes among trials, as a binary response with frequencies."""

from dataclasses import replace

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.study.observations import Observations

TRIAL_LEVELS = ("failure", "success")


def expand_trials(observations: Observations) -> tuple[Ints, Observations]:
    """Split each row into its successes and its failures, and drop those of frequency 0.

    `observations.y` is the proportion of successes. The indices map new rows to the given ones.
    """
    totals = observations.frequency_weight
    assert totals is not None
    successes = np.round(observations.y * totals)
    frequencies = np.column_stack([successes, totals - successes])
    indices, is_failure = np.nonzero(frequencies)
    return indices, replace(
        observations.select_rows(indices),
        y=1.0 - is_failure,
        frequency_weight=frequencies[indices, is_failure],
    )
