"""Parallel chains from dispersed initial partitions, run in rounds of increasing length."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.partition.chain import MULTIMODAL_MOVES, Chain
from raid_engine.partition.diagnostics import (
    compute_convergence_statistics,
    compute_size_r_hat,
    has_converged,
)
from raid_engine.partition.draws import Draws, concatenate_draws
from raid_engine.partition.mode_search import ModeSearch
from raid_engine.partition.model_builder import PartitionModel
from raid_engine.partition.perturbation import embed_rows, sample_initial_partition
from raid_engine.result.partition import Mixing
from raid_engine.spec import Sampler

_REQUIRED_BURN_INS, _MAX_BURN_INS = 3, 5
"""Once chains were in different modes, they can agree by chance after a second, short search."""
_MIN_GROWTH_FACTOR, _GROWTH_FACTOR = 1.15, 1.5
_RESTART_R_HAT_EXCESS = 0.57
"""Slow mixing alone seldom raises R-hat this much in the first round. It scales as thin^-1/2."""
_PROVISIONAL_R_HAT = 1.25
_MAX_PILOT_BUDGET_FRACTION = 1 / 15


class ChainLength(NamedTuple):
    """The burn-in, draw count and thinning interval of each chain at the end of a round."""

    burn_in: int
    draws: int
    thin: int

    @property
    def sweeps(self) -> int:
        return self.burn_in + self.draws * self.thin

    def plan_restart(self, initial: ChainLength, factor: int) -> ChainLength:
        """Start again with `factor` times the `initial` lengths; `thin` does not decrease."""
        thin = max(self.thin, factor * initial.thin)
        return ChainLength(self.sweeps + factor * initial.burn_in, self.draws, thin)

    def plan_extension(self, thin: int) -> ChainLength:
        return ChainLength(
            self.sweeps - len(self.get_reused_indices(thin)) * thin, self.draws, thin
        )

    def get_reused_indices(self, thin: int) -> Ints:
        """Return the indices of the draws nearest to a spacing of `thin`, aligned at the last."""
        lags = np.arange(0, (self.draws - 1) * self.thin + 1, thin)
        return self.draws - 1 - np.rint(lags[::-1] / self.thin).astype(int)


class Round(NamedTuple):
    chains: list[Draws]
    length: ChainLength
    log_posterior: Mixing
    clusters: Mixing
    is_provisional: bool
    """The chains may be in different modes, and have searched too little to exclude better ones."""
    is_last: bool

    @property
    def has_converged(self) -> bool:
        return has_converged(self.log_posterior) and has_converged(self.clusters)


def run_rounds(
    model: PartitionModel, sampler: Sampler, seed: int, runtime: Runtime
) -> Iterator[Round]:
    """Yield rounds with equal draw counts and a growing `thin`, within `sampler.max_sweeps`.

    Chains with a high R-hat discard their draws and run a burn-in twice as long as the last.
    Otherwise they are extended, and keep most draws. The last round uses the remaining budget.

    Four chains agree on one of two equal modes one time in eight. So if they agree in the first
    round, as many pilot chains repeat it; their draws enter only that round's R-hat.
    """
    assert sampler.burn_in is not None and sampler.draws and sampler.thin and sampler.max_sweeps
    length, budget = ChainLength(sampler.burn_in, sampler.draws, sampler.thin), sampler.max_sweeps
    (points, categories), rng = embed_rows(model), np.random.default_rng(seed)

    def start_chains() -> list[Chain]:
        return [
            Chain(model.similarity, model.response, sample_initial_partition(points, i, each), each)
            for i, each in enumerate(rng.spawn(sampler.chains))
        ]

    chains = start_chains()
    searches = [ModeSearch(chain, points, categories) for chain in chains]
    retained: list[Draws] = []
    initial = previous = length

    def report_progress() -> None:
        runtime.report(sum(chain.sweeps for chain in chains) / (len(chains) * budget))

    def search_and_sample(chain: Chain, search: ModeSearch) -> Draws:
        burn_in, draws, thin = length
        search.run_until(burn_in, report_progress)
        return chain.sample_draws(burn_in - chain.sweeps, draws, thin, report_progress)

    def advance_chain(index: int) -> Draws:
        chain, (burn_in, draws, thin) = chains[index], length
        if burn_in < chain.sweeps:
            earlier = retained[index].select_draws(previous.get_reused_indices(thin))
            return concatenate_draws(
                [earlier, chain.sample_draws(0, draws - len(earlier.labels), thin, report_progress)]
            )
        return search_and_sample(chain, searches[index])

    def run_pilot(chain: Chain) -> Draws:
        return search_and_sample(chain, ModeSearch(chain, points, categories))

    burn_in_count = 1
    while True:
        max_r_hat = 1 + _RESTART_R_HAT_EXCESS * math.sqrt(initial.thin / length.thin)
        with runtime.stage("sampler"):
            retained = runtime.map(advance_chain, range(len(chains)))
            log_posterior, clusters, r_hat = _compare_chains(retained)
            can_run_pilots = length.sweeps <= _MAX_PILOT_BUDGET_FRACTION * budget
            if length == initial and can_run_pilots and r_hat < max_r_hat:
                pilots = runtime.map(run_pilot, start_chains())
                r_hat = max(r_hat, _compare_chains([*retained, *pilots])[-1])
        next_length = length.plan_restart(initial, 2**burn_in_count)
        can_restart = burn_in_count < _MAX_BURN_INS and next_length.sweeps <= budget
        will_restart = can_restart and (
            r_hat >= max_r_hat or 1 < burn_in_count < _REQUIRED_BURN_INS
        )
        is_provisional = (
            can_restart
            and burn_in_count < _REQUIRED_BURN_INS
            and (will_restart or r_hat >= _PROVISIONAL_R_HAT)
        )
        if will_restart:
            burn_in_count += 1
            for chain in chains:
                chain.moves = MULTIMODAL_MOVES
        else:
            max_thin = (budget - length.burn_in - length.thin + 1) // length.draws
            thin = min(math.ceil(_GROWTH_FACTOR * length.thin), max(max_thin, length.thin))
            next_length = length.plan_extension(thin)
        is_last = not will_restart and next_length.thin < _MIN_GROWTH_FACTOR * length.thin
        yield Round(retained, length, log_posterior, clusters, is_provisional, is_last)
        if is_last:
            return
        previous, length = length, next_length


def _compare_chains(chains: list[Draws]) -> tuple[Mixing, Mixing, float]:
    """Return the mixing of the log posterior and of the cluster count, and the largest R-hat."""
    log_posterior = compute_convergence_statistics(np.array([c.log_posterior for c in chains]))
    clusters = compute_convergence_statistics(np.array([c.cluster_counts for c in chains], float))
    size_r_hat = compute_size_r_hat([chain.labels for chain in chains])
    return log_posterior, clusters, max(log_posterior.r_hat or 1, clusters.r_hat or 1, size_r_hat)
