"""The range of MSU over a pattern's frequencies, and its intrinsic interaction (Definition 5).

With free frequencies the infimum is usually 0, so log frequencies are kept within a box of side
log `max_ratio`. MSU is not convex in them: L-BFGS-B runs from several fixed starts.
"""

from collections.abc import Callable, Sequence

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.msu.records import Records, Subset, compute_msu_from_entropies, index_cells
from raid_engine.result.msu import Extreme, Pattern

MAX_RECORDS = 5000
_MAX_RANDOM_STARTS = 24
_RANDOM_START_BUDGET = 10_000
"""The budget in records x random starts, as a descent's time is superlinear in records."""
_TOLERANCE = 1e-6

Objective = Callable[[Floats], tuple[float, Floats]]
"""Maps log frequencies, shape (records,), to a value and its gradient."""


def describe_pattern(
    records: Records,
    names: Sequence[str],
    labels: Sequence[Sequence[str]],
    subsets: Sequence[Subset],
    max_ratio: float,
    report: Callable[[], None] = lambda: None,
) -> Pattern:
    """Minimise and maximise MSU over the frequencies. The gain is taken over `subsets`."""
    from scipy.optimize import Bounds, minimize

    log_ratio = np.log(max_ratio)
    starts = _build_initial_points(records, log_ratio)

    def minimize_from(
        objective: Objective, initial_points: Sequence[Floats]
    ) -> tuple[float, Floats]:
        solutions = [(objective(initial_points[0])[0], initial_points[0])]
        for initial_point in initial_points if log_ratio > 0 else ():
            report()
            options = {"ftol": 1e-12, "gtol": 1e-9, "maxiter": 500}
            solution = minimize(
                objective, initial_point, jac=True, bounds=Bounds(0, log_ratio), options=options
            )
            solutions.append((solution.fun, solution.x))
        return min(solutions, key=lambda solution: round(solution[0], 10))

    full_msu = _build_msu_objective(records, tuple(range(len(names))))
    at_lower = minimize_from(full_msu, starts)[1]
    lower = _describe_extreme(records, at_lower, subsets)
    upper = _describe_extreme(
        records,
        minimize_from(_subtract_objectives(lambda x: (0.0, 0 * x), full_msu), starts)[1],
        subsets,
    )
    # The gain is a minimum over subsets, so its least value is the least of theirs.
    gains = (
        _subtract_objectives(full_msu, _build_msu_objective(records, subset)) for subset in subsets
    )
    is_intrinsic = lower.gain is not None and all(
        minimize_from(gain, [initial_point])[0] > lower.gain - _TOLERANCE
        for gain in gains
        for initial_point in (at_lower, *starts)
    )
    return Pattern(
        columns=list(names),
        records=[
            [levels[code] for levels, code in zip(labels, record, strict=True)]
            for record in records.codes.T
        ],
        counts=records.weights.tolist(),
        max_ratio=max_ratio,
        lower=lower,
        upper=upper,
        intrinsic=lower.value if is_intrinsic else None,
    )


def _build_initial_points(records: Records, log_ratio: float) -> list[Floats]:
    """Return initial log frequencies: equal, observed, random, and random vertices of the box."""
    record_count = len(records.weights)
    start_count = min(_MAX_RANDOM_STARTS, _RANDOM_START_BUDGET // record_count)
    uniform = np.random.default_rng(0).random((start_count, record_count))
    ranks = uniform.argsort(axis=1)
    common = 1 + np.arange(start_count)[:, None] % 4
    observed = np.minimum(np.log(records.weights) - np.log(records.weights.min()), log_ratio)
    return [
        np.full(record_count, log_ratio / 2),
        observed,
        *(log_ratio * uniform),
        *(log_ratio * (ranks < common)),
    ]


def _build_msu_objective(records: Records, subset: Subset) -> Objective:
    groups = [list(subset), *([column] for column in subset)]
    cells = [index_cells(records.codes[group]) for group in groups]

    def evaluate_msu(log_frequencies: Floats) -> tuple[float, Floats]:
        probabilities = _compute_softmax(log_frequencies)
        surprisals = [-np.log(np.bincount(cell, probabilities))[cell] for cell in cells]
        joint_surprisal, marginal_surprisal = surprisals[0], np.sum(surprisals[1:], axis=0)
        joint, marginal_sum = (
            float(probabilities @ joint_surprisal),
            float(probabilities @ marginal_surprisal),
        )
        if marginal_sum < 1e-14:
            return 0.0, np.zeros_like(log_frequencies)
        # An entropy's derivative in a record's log frequency is p * (-log p - entropy).
        gradient = (
            probabilities
            * (joint * marginal_surprisal - marginal_sum * joint_surprisal)
            / marginal_sum**2
        )
        size = len(subset)
        return compute_msu_from_entropies(size, joint, marginal_sum), size / (size - 1) * gradient

    return evaluate_msu


def _subtract_objectives(first: Objective, second: Objective) -> Objective:
    def evaluate_difference(log_frequencies: Floats) -> tuple[float, Floats]:
        (value, gradient), (other, other_gradient) = first(log_frequencies), second(log_frequencies)
        return value - other, gradient - other_gradient

    return evaluate_difference


def _compute_softmax(log_frequencies: Floats) -> Floats:
    weights = np.exp(log_frequencies)
    return weights / weights.sum()


def _describe_extreme(
    records: Records, log_frequencies: Floats, subsets: Sequence[Subset]
) -> Extreme:
    reweighted = Records(records.codes, _compute_softmax(log_frequencies))
    value = reweighted.compute_msu()
    gain = value - reweighted.find_best_subset(subsets)[1] if subsets else None
    return Extreme(value=value, gain=gain, frequencies=reweighted.weights.tolist())
