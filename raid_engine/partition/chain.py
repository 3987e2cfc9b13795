"""One Markov chain over partitions, advanced in chunks."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import as_bool, as_int, kernel, step
from raid_engine.compute.simd import WIDTH
from raid_engine.partition import (
    censoring,
    crossover,
    gibbs,
    responses,
    slots,
    split_merge,
    template_move,
)
from raid_engine.partition import similarity as prior
from raid_engine.partition.draws import Draws, concatenate_draws
from raid_engine.partition.state import (
    MAX_CLUSTERS,
    SIZE,
    Response,
    Similarity,
    State,
    allocate_state,
)
from raid_engine.partition.templates import MAX_TEMPLATE_CLUSTERS, Templates, pack_templates

CHUNK_SECONDS = 0.2
DRAWS_PER_CHUNK = 256
_MAX_RATE_PER_REGION = 0.2


class Moves(NamedTuple):
    """The partition updates of one sweep. A rate is a mean number of proposals per sweep."""

    gibbs_scan: bool = True
    split_merge_rate: float = 0.25
    template_rate: float = 0.5
    crossover_rate: float = 0.25


SEARCH_MOVES = Moves(split_merge_rate=1.0, template_rate=0.0, crossover_rate=3.0)
"""Large moves are often accepted until a chain reaches a mode, and seldom afterwards. A template
move would undo a perturbation."""
MULTIMODAL_MOVES = Moves(template_rate=4.0, crossover_rate=1.0)
"""For chains that were found in different modes."""
_NO_MOVES = Moves(False, 0.0, 0.0, 0.0)


class Schedule(NamedTuple):
    """Sweeps `done` + 1 to `stop`, counted from the last start."""

    done: int
    stop: int
    first_retained: int
    thin: int


class Chain:
    """A chain's state and random generator. The first sweep after a restart builds the state."""

    def __init__(
        self,
        similarity: Similarity,
        response: Response,
        labels: Ints,
        rng: np.random.Generator,
        moves: Moves = Moves(),  # noqa: B008
    ) -> None:
        self.sweeps = 0
        # The kernel writes a censored response's latent times to `y`.
        self._model = similarity, response._replace(y=response.y.copy())
        self.rng, self.moves = rng, moves
        self._state = allocate_state(similarity, response, len(labels))
        self._chunk_sweep_count = 1
        self.templates = pack_templates([], len(labels))
        self.restart_from(labels)

    @property
    def labels(self) -> Ints:
        return self._state.labels.copy()

    def restart_from(self, labels: Ints) -> None:
        """Continue from the partition `labels`, shape (rows,), with resampled parameters."""
        cluster_indices = np.cumsum(np.bincount(labels) > 0) - 1
        self._state.labels[:] = np.minimum(cluster_indices, MAX_CLUSTERS - 1)[labels]
        self._sweeps_since_restart = 0

    def sample_draws(
        self, burn_in: int, draw_count: int, thin: int, report: Callable[[], None] = lambda: None
    ) -> Draws:
        """Discard `burn_in` sweeps, then retain every `thin`th, whatever the chunk size."""
        chunks = self._iter_chunks(self.moves, burn_in, draw_count, thin, report)
        return concatenate_draws(
            [out.select_draws(np.arange(len(log_weights))) for out, log_weights in chunks]
        )

    def evaluate_log_posterior(self, labels: Ints, report: Callable[[], None]) -> float:
        """Restart from `labels`, and return their log posterior. This counts as one sweep."""
        self.restart_from(labels)
        [(draws, _)] = self._iter_chunks(_NO_MOVES, 0, 1, 1, report)
        return draws.log_posterior[0]

    def estimate_log_mass(
        self, burn_in: int, sweep_count: int, report: Callable[[], None]
    ) -> float:
        """Estimate the log posterior mass of the current mode, up to a constant.

        The estimate is the mean log importance weight of a sweep's outcome: its posterior density
        divided by the rows' conditional probabilities. The density alone would favour modes in
        which rows are seldom reassigned.
        """
        chunks = self._iter_chunks(SEARCH_MOVES, burn_in, sweep_count, 1, report)
        return np.concatenate([log_weights for _, log_weights in chunks]).mean()

    def estimate_membership(
        self, labels: Ints, min_size: int, sweep_count: int, report: Callable[[], None]
    ) -> Floats:
        """Restart from `labels`; return the rows' mean Gibbs probabilities of its large clusters.

        The shape is (rows, clusters), for the largest clusters that have at least `min_size` rows.
        """
        sizes = np.bincount(labels)
        # The largest clusters take the lowest slots, which compaction does not move.
        self.restart_from(np.argsort(np.argsort(-sizes, kind="stable"))[labels])
        cluster_count = min(int((sizes >= min_size).sum()), MAX_TEMPLATE_CLUSTERS)
        membership = np.zeros((len(labels), cluster_count))
        moves = _NO_MOVES._replace(gibbs_scan=True)  # The others would renumber the clusters.
        for _ in self._iter_chunks(moves, 0, 1, sweep_count, report, membership):
            pass
        membership /= sweep_count
        return membership[:, membership.sum(axis=0) >= min_size / 2]

    def _iter_chunks(
        self,
        moves: Moves,
        burn_in: int,
        draw_count: int,
        thin: int,
        report: Callable[[], None],
        membership: Floats | None = None,
    ) -> Iterator[tuple[Draws, Floats]]:
        """Yield the reused output buffer and the log importance weights of the draws now in it.

        Sweeps add the rows' conditional probabilities to `membership`, if it is given.
        """
        membership = np.empty((0, 0)) if membership is None else membership
        state, buffer_size = self._state, min(draw_count, DRAWS_PER_CHUNK)
        first_retained = self._sweeps_since_restart + burn_in + thin
        end = first_retained + (draw_count - 1) * thin
        out = Draws(
            labels=np.empty((buffer_size, len(state.labels)), np.uint16),
            cluster_counts=np.empty(buffer_size, np.int64),
            parameters=np.empty((buffer_size * len(state.parameters), state.parameters.shape[1])),
            hyperparameters=np.empty((buffer_size, *state.hyperparameters.shape)),
            log_posterior=np.empty(buffer_size),
        )
        while (done := self._sweeps_since_restart) < end:
            stop = min(
                end,
                done + self._chunk_sweep_count,
                max(done, first_retained - 1) + buffer_size * thin,
            )
            schedule = Schedule(done, stop, first_retained, thin)
            started = time.perf_counter()
            log_weights = _run_sweeps(
                *self._model, state, self.rng, moves, self.templates, schedule, out, membership
            )
            sweeps_per_second = (stop - done) / (time.perf_counter() - started)
            self._chunk_sweep_count = max(
                1, min(int(CHUNK_SECONDS * sweeps_per_second), 16 * self._chunk_sweep_count)
            )
            self._sweeps_since_restart = stop
            self.sweeps += stop - done
            report()
            yield out, log_weights


@kernel
def _run_sweeps(
    similarity: Similarity,
    response: Response,
    state: State,
    rng: np.random.Generator,
    moves: Moves,
    templates: Templates,
    schedule: Schedule,
    out: Draws,
    membership: Floats,
) -> Floats:
    """Run the schedule's sweeps; return the log importance weight of each draw put in `out`."""
    scratch = np.empty(max(len(state.labels) + 1, len(state.weights)), np.int32)
    allocation = np.empty(len(state.labels), np.int32)
    odds = np.zeros(len(state.labels) + WIDTH, np.float32)
    log_weights = np.empty(len(out.cluster_counts))
    proposals = np.empty((len(state.weights), censoring.PROPOSAL_COLUMNS))
    if schedule.done == 0:
        _initialize_state(similarity, response, state, rng)
    retained_count = parameter_offset = 0
    template_rate = min(moves.template_rate, _MAX_RATE_PER_REGION * templates.regions.size)
    for sweep in range(schedule.done + 1, schedule.stop + 1):
        log_probability = (
            gibbs.run_sweep(similarity, response, state, rng, membership)
            if moves.gibbs_scan
            else 0.0
        )
        if len(response.bounds):
            censoring.update_by_random_walk(response, state, rng, proposals)
            censoring.impute_latent_times(response, state, rng)
        for _ in range(int(moves.split_merge_rate + rng.random())):
            split_merge.propose_move(similarity, response, state, rng, scratch, odds)
        for _ in range(int(moves.crossover_rate + rng.random())):
            crossover.propose_move(similarity, response, state, rng, scratch)
        for _ in range(int(template_rate + rng.random())):
            template_move.propose_move(
                similarity, response, state, rng, templates, allocation, scratch
            )
        slots.compact_slots(similarity, response, state)
        for slot in range(state.slot_counts[0].slot_count):
            if state.counts[slot, SIZE]:
                responses.update_parameters(response, state, slot, rng)
        responses.update_hyperparameters(response, state, rng)
        slots.open_auxiliary_slot(similarity, response, state, rng)
        if (
            sweep >= schedule.first_retained
            and (sweep - schedule.first_retained) % schedule.thin == 0
        ):
            out.log_posterior[retained_count], log_proposal = _compute_log_posterior(
                similarity, response, state, rng
            )
            log_weights[retained_count] = (
                out.log_posterior[retained_count] - log_proposal - log_probability
            )
            _record_draw(state, out, retained_count, parameter_offset, scratch)
            retained_count, parameter_offset = (
                retained_count + 1,
                parameter_offset + state.slot_counts[0].cluster_count,
            )
    return log_weights[:retained_count]


@step
def _initialize_state(
    similarity: Similarity, response: Response, state: State, rng: np.random.Generator
) -> None:
    """Build the sufficient statistics from `state.labels`, and sample the cluster parameters."""
    cluster_count = 0
    for row in range(len(state.labels)):
        cluster_count = max(cluster_count, state.labels[row] + 1)
    slots.rebuild_statistics(similarity, state, cluster_count)
    for row in range(len(state.labels)):
        responses.update_sufficient_statistics(response, state, row, as_int(state.labels[row]), 1.0)
    for slot in range(cluster_count):
        responses.compute_log_joint_and_proposal(response, state, slot, rng, as_bool(True))
        responses.update_score_table(response, state, slot)
    slots.open_auxiliary_slot(similarity, response, state, rng)


@step
def _compute_log_posterior(
    similarity: Similarity, response: Response, state: State, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the unnormalised log posterior, and the parameters' log proposal density."""
    value = log_proposal = 0.0
    for slot in range(state.slot_counts[0].slot_count):
        if state.counts[slot, SIZE]:
            log_joint, proposal = responses.compute_log_joint_and_proposal(
                response, state, slot, rng, as_bool(False)
            )
            value += prior.compute_log_prior(similarity, state, slot) + log_joint
            log_proposal += proposal
    if len(response.bounds):
        value -= censoring.compute_latent_log_density(response, state)
    return value, log_proposal


@step
def _record_draw(
    state: State, out: Draws, draw: int, parameter_offset: int, cluster_indices: Ints
) -> None:
    """Write a draw to `out`, with its clusters numbered in order of first appearance."""
    for slot in range(state.slot_counts[0].slot_count):
        cluster_indices[slot] = -1
    cluster_count = 0
    for row in range(len(state.labels)):
        slot = state.labels[row]
        if cluster_indices[slot] < 0:
            cluster_indices[slot] = cluster_count
            for index in range(state.parameters.shape[1]):
                out.parameters[parameter_offset + cluster_count, index] = state.parameters[
                    slot, index
                ]
            cluster_count += 1
        out.labels[draw, row] = cluster_indices[slot]
    out.cluster_counts[draw] = cluster_count
    for predictor in range(state.hyperparameters.shape[1]):
        out.hyperparameters[draw, 0, predictor] = state.hyperparameters[0, predictor]
        out.hyperparameters[draw, 1, predictor] = state.hyperparameters[1, predictor]
