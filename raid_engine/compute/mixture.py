"""The posterior predictive, as the partition stage passes it to the predictive stage."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.monte_carlo import compute_batch_bounds


class Mixture(NamedTuple):
    weights: Floats
    """(queries, components); each row sums to 1."""
    parameters: Floats
    """(components, any), in the user's units: mean and sd, a rate, or category probabilities."""
    draw_starts: Ints | None = None
    """(draws,): the first component of each posterior draw. The draws have equal total weight."""
    chain_count: int = 1
    """The draws are those of this many chains, concatenated."""

    def compute_batch_means(self, values: Floats) -> Floats:
        """Return the means of `values` (components, k) by batch of draws: (batches, queries, k)."""
        assert self.draw_starts is not None
        draw_count = len(self.draw_starts)
        bounds = compute_batch_bounds(draw_count, self.chain_count)
        component_bounds = np.append(self.draw_starts, len(values))[bounds]
        sums = [self.weights[:, a:b] @ values[a:b] for a, b in pairwise(component_bounds)]
        return np.array(sums) * (draw_count / np.diff(bounds))[:, None, None]
