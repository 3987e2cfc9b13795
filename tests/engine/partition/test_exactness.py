"""Every response, similarity, cohesion and move against the enumerated posterior."""

import math
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

from raid_engine.partition.chain import Chain, Moves
from raid_engine.partition.model_builder import build_model
from raid_engine.partition.templates import pack_templates
from raid_engine.spec import Prior
from raid_engine.study.observations import Observations
from tests.engine.partition import enumeration
from tests.support.shared_data import get_shared_file
from tests.support.variables import make_categorical, make_numeric

MISSING = np.nan
COVARIATES = {
    "complete": [
        make_numeric("a", [0.1, 0.5, -1.2, 2.0, 1.7, -0.3]),
        make_numeric("b", [3.0, 3.9, 1.0, 7.5, 6.1, 4.2]),
        make_numeric("c", [1.0, -2.0, 0.4, 0.2, 0.9, -1.0]),
        make_categorical("g", [0, 0, 1, 2, 2, 0]),
    ],
    "incomplete": [
        make_numeric("a", [0.1, MISSING, -1.2, 2.0, 1.7, -0.3]),
        make_numeric("b", [3.0, 3.9, 1.0, MISSING, 6.1, 4.2]),
        make_numeric("c", [1.0, MISSING, 0.4, 0.2, 0.9, -1.0]),
        make_categorical("g", [0, 0, MISSING, 2, 2, 1]),
    ],
}
CONTINUOUS = make_numeric("y", [0.2, 0.5, -1.0, 1.9, 1.4, 0.0])
ORDINAL = make_categorical("y", [1, 1, 0, 3, 2, 2], "ordinal")
MODELS = {
    "continuous": (CONTINUOUS, Prior(A=0.5)),
    "uniform": (CONTINUOUS, Prior(A=2, cohesion="uniform")),
    "other prior": (CONTINUOUS, Prior(A=1, M=3, m0=0.4, k0=2, nu0=3, kappa0=0.7, dirichlet=1)),
    "blocks": (CONTINUOUS, Prior(A=1, kappa0=0.5, blocks=[["a", "b", "c"]])),
    "anova": (CONTINUOUS, Prior(A=1, M=4, model="anova_ddp")),
    "ordinal": (ORDINAL, Prior(A=0.1)),
    "ordinal, wide": (ORDINAL, Prior(A=3, cohesion="uniform")),
    "binary": (make_categorical("y", [0, 0, 1, 1, 1, 0], "binary"), Prior(A=0.5)),
    "nominal": (make_categorical("y", [0, 2, 1, 1, 1, 0]), Prior(A=0.5)),
    "count": (make_numeric("y", [0, 2, 1, 9, 6, 3], "count"), Prior(A=0.5)),
}
MOVES = {
    "rows": Moves(True, 0.0, 0.0, 0.0),
    "split-merge": Moves(False, 3.0, 0.0, 0.0),
    "crossover": Moves(False, 0.0, 0.0, 6.0),
    "templates": Moves(True, 0.0, 3.0, 0.0),
    "all": Moves(),
}
BATCHES, DRAWS = 40, 1000


def select_covariates(model, missingness):
    # Fewer coefficients keep the enumeration's integral accurate.
    return COVARIATES[missingness][::3] if model == "anova" else COVARIATES[missingness]


@cache
def compute_exact_posterior(model, missingness):
    response, prior = MODELS[model]
    return enumeration.enumerate_posterior(response, select_covariates(model, missingness), prior)


def simulate_templates(row_count, noise_weight=0.3):
    """Any templates must leave the posterior invariant. These are near the likely partitions of the
    six rows, so that moves are often accepted. One has a bound that often rejects."""
    rng, memberships = np.random.default_rng(1), []
    for partition in "000000", "000110", "001220", "001223", "000120":
        labels = np.resize(list(map(int, partition)), row_count)
        cluster_count = labels.max() + 1
        noise = rng.dirichlet(np.ones(cluster_count), row_count)
        memberships.append(
            (1 - noise_weight) * np.eye(cluster_count)[labels] + noise_weight * noise
        )
    templates = pack_templates(memberships, row_count)
    templates.regions["min_log_probability"][templates.regions["template"] == 2] = -2.5
    return templates


def sample_draws(response, covariates, prior, *arguments, data=None, **options):
    similarity, encoded, _ = build_model(response, covariates, prior, data=data)
    return run_chain(similarity, encoded, *arguments, **options)


def run_chain(similarity, encoded, moves, draws=BATCHES * DRAWS, thin=2, templates=None):
    start = np.zeros(len(encoded.y), int)
    chain = Chain(similarity, encoded, start, np.random.default_rng(0), moves)
    chain.templates = templates or simulate_templates(len(start))
    return chain.sample_draws(500, draws, thin)


def compute_max_z_score(labels, posterior):
    """Return the maximum z-score of the frequencies of partitions and of cluster counts."""
    digits = 10 ** np.arange(labels.shape[1])
    keys = np.array(list(posterior)) @ digits
    drawn = pd.Index(keys).get_indexer(labels @ digits).reshape(BATCHES, -1)
    frequencies = np.array(
        [np.bincount(batch, minlength=len(keys)) / len(batch) for batch in drawn]
    )
    sizes = np.array([max(partition) for partition in posterior])
    events = np.hstack([np.eye(len(keys)), np.equal.outer(sizes, np.arange(labels.shape[1]))])
    frequencies, expected = frequencies @ events, np.array(list(posterior.values())) @ events
    # Batch means understate the error of an event that is hardly ever seen.
    variance = np.maximum(
        frequencies.var(axis=0, ddof=1) / BATCHES, (expected + 1e-4) / len(labels)
    )
    return np.max(np.abs(frequencies.mean(axis=0) - expected) / np.sqrt(variance))


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(
    ("model", "missingness"),
    [
        *product(MODELS, ["incomplete"]),
        *product(["continuous", "blocks", "anova"], ["complete"]),
    ],
)
def test_partition_frequencies_match_the_posterior(model, missingness, move):
    """Missing cells change only how covariates are scored, of which there are three kinds."""
    response, prior = MODELS[model]
    draws = sample_draws(response, select_covariates(model, missingness), prior, MOVES[move])
    assert compute_max_z_score(draws.labels, compute_exact_posterior(model, missingness)) < 5


@pytest.mark.parametrize("model", ["continuous", "count"])
@pytest.mark.parametrize("noise_weight", [0.3, 0.1])
def test_template_moves_alone_match_the_posterior(model, noise_weight):
    """The moves are reducible, so the posterior is restricted to partitions that they enter
    at least 20 times. Batch means do not give the error of a rarer one's frequency."""
    (response, prior), templates = MODELS[model], simulate_templates(6, noise_weight)
    labels = sample_draws(
        response, COVARIATES["incomplete"], prior, Moves(False, 0.0, 5.0, 0.0), templates=templates
    ).labels
    partitions, indices = np.unique(labels, axis=0, return_inverse=True)
    is_frequent = np.bincount(indices[np.diff(indices, prepend=-1) != 0]) >= 20
    labels = labels[is_frequent[indices]]
    labels = labels[len(labels) % BATCHES :]
    assert is_frequent.sum() >= 10
    for missingness in COVARIATES:
        posterior = compute_exact_posterior(model, missingness)
        reached = {key: posterior[key] for key in map(tuple, partitions[is_frequent].tolist())}
        mass = sum(reached.values())
        z_score = compute_max_z_score(labels, {key: value / mass for key, value in reached.items()})
        assert (z_score < 5) == (missingness == "incomplete")


def test_comparison_detects_a_slightly_different_prior():
    draws = sample_draws(CONTINUOUS, COVARIATES["complete"], Prior(A=0.5, M=1.15), MOVES["all"])
    assert compute_max_z_score(draws.labels, compute_exact_posterior("continuous", "complete")) > 5


TIMES = make_numeric("time", [3.0, 4.1, 0.9, 20.0, 12.0, 1.5])
EVENTS = {"half": [1, 0, 1, 0, 1, 0], "mostly censored": [0, 0, 1, 0, 0, 0]}


@cache
def compute_censored_posterior(censoring, max_sd):
    event = np.array(EVENTS[censoring], bool)
    return enumeration.enumerate_posterior(
        TIMES, COVARIATES["incomplete"], Prior(A=max_sd), event=event
    )


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("max_sd", [0.5, 2])
@pytest.mark.parametrize("censoring", EVENTS)
def test_censored_partition_frequencies_match_the_posterior(censoring, max_sd, move):
    data = Observations(TIMES.values, event=np.array(EVENTS[censoring], bool))
    # Only the Gibbs scan integrates the latent times out. Without it, batches need more sweeps.
    thin = 2 if MOVES[move].gibbs_scan or censoring == "half" else 8
    draws = sample_draws(
        TIMES, COVARIATES["incomplete"], Prior(A=max_sd), MOVES[move], data=data, thin=thin
    )
    assert compute_max_z_score(draws.labels, compute_censored_posterior(censoring, max_sd)) < 5
    other = "half" if censoring != "half" else "mostly censored"
    assert compute_max_z_score(draws.labels, compute_censored_posterior(other, max_sd)) > 5


@pytest.mark.parametrize("move", MOVES)
def test_partition_frequencies_with_exposure_match_the_posterior(move):
    (response, prior), exposure = MODELS["count"], np.array([40, 900, 15, 700, 2500, 130.0])
    data, covariates = (
        Observations(response.values, offset=np.log(exposure)),
        COVARIATES["complete"],
    )
    draws = sample_draws(response, covariates, prior, MOVES[move], data=data)
    posterior = enumeration.enumerate_posterior(response, covariates, prior, exposure=exposure)
    assert compute_max_z_score(draws.labels, posterior) < 5
    assert compute_max_z_score(draws.labels, compute_exact_posterior("count", "complete")) > 5


def test_tied_responses_bound_the_sd_by_their_rounding():
    response, prior = make_numeric("y", [1, 1, 1, 2, 5, 6]), Prior(A=1)
    min_sd = 1 / response.values.std(ddof=1) / math.sqrt(2 * math.pi)
    draws = sample_draws(response, COVARIATES["complete"], prior, MOVES["all"])
    posterior = enumeration.enumerate_posterior(response, COVARIATES["complete"], prior, min_sd)
    assert compute_max_z_score(draws.labels, posterior) < 5


@pytest.mark.parametrize("move", MOVES)
def test_counts_near_a_billion_are_scored_exactly(move):
    """Given two clusters: row moves alone would wait too long for the prior to offer a third."""
    response = make_numeric("y", 1e9 - 32_000 * np.array([1, 1.5, 0, 9, 8, 4.6]), "count")
    prior, covariates = Prior(A=0.5), COVARIATES["incomplete"]
    posterior = enumeration.enumerate_posterior(response, covariates, prior)
    two_cluster_posterior = {
        labels: probability for labels, probability in posterior.items() if max(labels) == 1
    }
    draws = sample_draws(response, covariates, prior, MOVES[move], draws=2 * BATCHES * DRAWS)
    labels = draws.labels[draws.cluster_counts == 2][-BATCHES * DRAWS :]
    assert (
        compute_max_z_score(
            labels,
            {
                k: probability / sum(two_cluster_posterior.values())
                for k, probability in two_cluster_posterior.items()
            },
        )
        < 5
    )


def test_a_wide_table_with_outliers_does_not_overflow():
    rng = np.random.default_rng(3)
    shared = np.array([0, 0, 0, 0, 0, 9.0])
    covariates = [make_numeric(f"x{i}", shared + rng.normal(size=6)) for i in range(70)]
    response, prior = MODELS["binary"][0], Prior(A=0.5, kappa0=0.02, k0=0.05)
    draws = sample_draws(response, covariates, prior, MOVES["rows"])
    assert (
        compute_max_z_score(
            draws.labels, enumeration.enumerate_posterior(response, covariates, prior)
        )
        < 5
    )


@pytest.mark.parametrize("move", MOVES)
def test_cluster_count_follows_the_chinese_restaurant_process(move):
    """With nothing observed but a response of one category, the posterior is the cohesion.

    Twenty or so clusters take several blocks of lanes, which six rows never do.
    """
    row_count, mass = 40, 15.0
    response, unobserved = (
        make_categorical("y", np.zeros(row_count)),
        make_numeric("x", np.full(row_count, MISSING)),
    )
    similarity, encoded, _ = build_model(response, [unobserved], Prior(A=0.5, M=mass))
    # Features outside every similarity group let crossovers tell the rows apart.
    features = np.random.default_rng(0).normal(size=(row_count, 3)).astype(np.float32)
    similarity = similarity._replace(x=np.hstack([similarity.x, features]))
    clusters = run_chain(similarity, encoded, MOVES[move]).cluster_counts
    new_cluster_probabilities = mass / (mass + np.arange(row_count))
    for actual, expected in (
        (clusters, new_cluster_probabilities.sum()),
        (
            (clusters - new_cluster_probabilities.sum()) ** 2,
            new_cluster_probabilities @ (1 - new_cluster_probabilities),
        ),
    ):
        batches = actual.reshape(BATCHES, -1).mean(axis=1)
        assert abs(batches.mean() - expected) < 4 * batches.std(ddof=1) / math.sqrt(BATCHES)


def test_bears_cluster_as_in_the_reference():
    bears = pd.read_csv(get_shared_file("reference/bear_input.csv"))
    reference = np.loadtxt(get_shared_file("reference/bear_coclustering.csv"), delimiter=",")
    covariates = [make_numeric(name, bears[name]) for name in ("length", "chest", "neck")]
    covariates.append(make_categorical("b_sex", bears["b_sex"], "binary"))
    draws = sample_draws(make_numeric("y", bears["y"]), covariates, Prior(A=1), Moves(), 20_000, 5)
    together = (draws.labels[:, :, None] == draws.labels[:, None, :]).mean(axis=0)
    assert np.abs(together - reference).max() < 0.03
    assert draws.cluster_counts.mean() == pytest.approx(3.03, abs=0.02)
