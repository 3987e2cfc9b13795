"""A simulated table for which the tests record the output of R packages."""

import numpy as np
import pandas as pd


def simulate_fixed_table():
    """Unbalanced clusters; `a` and `b` are constant within them. Times have ties and late entry."""
    rng = np.random.RandomState(0)  # its stream is frozen across numpy's releases
    cluster = np.repeat(np.arange(18), rng.randint(1, 14, 18))
    a, b, intercepts = rng.normal(size=(3, 18))[:, cluster]
    x, noise = rng.normal(size=(2, len(cluster)))
    time = np.ceil(8 * rng.exponential(size=len(x)) * np.exp(-0.5 * x - 0.3 * a * x))
    return pd.DataFrame(
        {
            "cluster": cluster,
            "a": a,
            "b": b,
            "x": x,
            "y": a + 0.5 * a * x + 0.7 * a * b + intercepts + noise,
            "time": time,
            "entry": np.floor(time * rng.uniform(0, 0.6, len(x))),
            "event": rng.rand(len(x)) < 0.7,
            "weight": rng.randint(1, 4, len(x)) * 1.0,
        }
    )
