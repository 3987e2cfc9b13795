"""The exact posterior over the partitions of a few rows. It shares no code with the sampler."""

import math
from functools import cache

import numpy as np
from scipy import integrate, optimize, stats


def enumerate_partitions(row_count):
    """Return every labelling that numbers its clusters in order of first appearance."""
    labellings = [(0,)]
    for _ in range(row_count - 1):
        labellings = [(*labels, label) for labels in labellings for label in range(max(labels) + 2)]
    return labellings


def list_clusters(labels):
    return [tuple(np.flatnonzero(np.equal(labels, label))) for label in range(max(labels) + 1)]


def standardize_values(values):
    return (values - np.nanmean(values)) / np.nanstd(values, ddof=1)


def compute_normal_similarity(x, prior):
    """The normal-inverse-Wishart marginal of the rows of x, as a product of predictives."""
    size = x.shape[1]
    mean, k, degrees = np.full(size, prior.m0), prior.k0, 2 * prior.nu0
    scatter, value = 2 * prior.kappa0 * np.eye(size), 0.0
    for row in x:
        shape = scatter * (k + 1) / (k * degrees)
        value += stats.multivariate_t.logpdf(row, mean, shape, df=degrees)
        scatter = scatter + k / (k + 1) * np.outer(row - mean, row - mean)
        mean, k, degrees = (k * mean + row) / (k + 1), k + 1, degrees + 1
    return value


def compute_polya_urn_log_probability(codes, levels, weight):
    previous_codes, value = [], 0.0
    for code in codes[~np.isnan(codes)]:
        value += math.log(
            (previous_codes.count(code) + weight) / (len(previous_codes) + levels * weight)
        )
        previous_codes.append(code)
    return value


def compute_log_prior(members, covariates, prior):
    members = list(members)
    value = 0.0
    if prior.cohesion == "dirichlet":
        value += math.log(prior.M * math.factorial(len(members) - 1))
    if prior.model == "anova_ddp":
        return value
    numbers = {v.name: standardize_values(v.values)[members] for v in covariates if not v.levels}
    value += sum(
        compute_polya_urn_log_probability(v.values[members], len(v.levels), prior.dirichlet)
        for v in covariates
        if v.levels
    )
    value += sum(compute_normal_similarity(x[~np.isnan(x), None], prior) for x in numbers.values())
    for block in prior.blocks:
        x = np.column_stack([numbers[name] for name in block])
        x = x[~np.isnan(x).any(axis=1)]
        value += compute_normal_similarity(x, prior)
        value -= sum(compute_normal_similarity(column[:, None], prior) for column in x.T)
    return value


def build_design_matrix(covariates, rows, prior):
    columns = [np.ones(rows)]
    for v in covariates if prior.model == "anova_ddp" else []:
        for level in range(1, len(v.levels)):
            dummy = np.where(np.isnan(v.values), np.nan, v.values == level)
            columns.append(dummy - np.nanmean(dummy))
        if not v.levels:
            columns.append(standardize_values(v.values))
    return np.nan_to_num(np.column_stack(columns))


def build_gaussian_likelihood(response, covariates, prior, min_sd):
    """Given every sd, y is normal; the sds are integrated over quasi-random points."""
    y = standardize_values(response.values)
    x = build_design_matrix(covariates, len(y), prior)
    points = stats.qmc.Sobol(x.shape[1] + len(y), seed=1).random_base2(12)
    # Cubing crowds the points at small sigma0, where the integrand peaks.
    roots = points[:, : x.shape[1]]
    sigma0, jacobian = 10 * roots**3, (3 * roots**2).prod(axis=1)
    sds = min_sd + (prior.A - min_sd) * points[:, x.shape[1] :]
    shared = np.einsum("id,jd,pd->pij", x, x, sigma0**2)

    def likelihood(labels):
        same_cluster = np.equal.outer(labels, labels)
        covariance = 100 * x @ x.T + shared * same_cluster
        covariance += sds[:, labels, None] ** 2 * np.eye(len(y))
        quadratic_form = np.linalg.solve(covariance, y[:, None])[..., 0] @ y
        return np.mean(jacobian * np.exp(-quadratic_form / 2) / np.sqrt(np.linalg.det(covariance)))

    return likelihood


def build_ordinal_likelihood(response, prior):
    cuts = np.concatenate([[-np.inf], np.linspace(0, 1, len(response.levels) - 1), [np.inf]])

    def compute_row_likelihoods(edges, sds):
        means = (edges[1:, None] + edges[:-1, None]) / 2
        return np.diff(stats.norm.cdf(cuts[:, None, None], means, sds), axis=0)[response.codes]

    return integrate_normal_clusters(compute_row_likelihoods, prior)


def build_censored_likelihood(response, event, prior):
    """The log times are standardised by the maximum of one normal's censored likelihood."""
    y = np.log(response.values)

    def compute_deviance(parameters):
        normal = stats.norm(parameters[0], np.exp(parameters[1]))
        return -np.where(event, normal.logpdf(y), normal.logsf(y)).sum()

    mean, log_sd = optimize.minimize(
        compute_deviance, [0, 1], bounds=[(-20, 20), (np.log(y.std(ddof=1)), 5)]
    ).x
    z = ((y - mean) / np.exp(log_sd))[:, None, None]

    def compute_row_likelihoods(edges, sds):
        # A density is averaged over each interval of means, which resolves a small sd.
        densities = (
            np.diff(stats.norm.cdf(edges[:, None], z, sds), axis=1) / np.diff(edges)[:, None]
        )
        survival = stats.norm.sf(z, (edges[1:, None] + edges[:-1, None]) / 2, sds)
        return np.where(event[:, None, None], densities, survival)

    return integrate_normal_clusters(compute_row_likelihoods, prior)


def integrate_normal_clusters(compute_row_likelihoods, prior):
    """Midpoint sums over each cluster's mean and sd, and then over mu0 and sigma0."""
    edges = 0.5 + 0.3 * np.sinh(np.linspace(-6.3, 6.3, 601))
    means = (edges[1:] + edges[:-1]) / 2
    probabilities = compute_row_likelihoods(edges, prior.A * (np.arange(60) + 0.5) / 60)
    mu0, mu0_weight = means[1::3], np.diff(stats.norm.cdf(edges[::3], 0, 10))
    roots = (np.arange(40) + 0.5) / 40
    mean_probabilities = np.diff(
        stats.norm.cdf(edges, mu0[:, None, None], 10 * roots[:, None] ** 2)
    )
    weight = np.outer(mu0_weight, roots)

    @cache
    def compute_conditional_likelihood(members):
        return mean_probabilities @ probabilities[list(members)].prod(axis=0).mean(axis=1)

    return lambda labels: (
        weight * math.prod(map(compute_conditional_likelihood, list_clusters(labels)))
    ).sum()


def build_count_likelihood(response, exposure):
    @cache
    def marginal(members):
        def joint(rate):
            probability = stats.poisson.pmf(
                response.values[list(members), None], rate * exposure[list(members), None]
            ).prod(axis=0)
            return probability * stats.expon.pdf(rate, scale=response.values.sum() / exposure.sum())

        total, total_exposure = response.values[list(members)].sum(), exposure[list(members)].sum()
        half_range = 30 * math.sqrt(total + 1)
        rates = np.linspace(max(total - half_range, 0), total + half_range, 20_001) / total_exposure
        return integrate.simpson(joint(rates), x=rates)

    return lambda labels: math.prod(map(marginal, list_clusters(labels)))


def build_categorical_likelihood(response):
    return lambda labels: math.exp(
        sum(
            compute_polya_urn_log_probability(response.values[list(c)], len(response.levels), 0.5)
            for c in list_clusters(labels)
        )
    )


def enumerate_posterior(response, covariates, prior, min_sd=0.0, event=None, exposure=None):
    if event is not None:
        likelihood = build_censored_likelihood(response, event, prior)
    elif response.kind == "continuous":
        likelihood = build_gaussian_likelihood(response, covariates, prior, min_sd)
    elif response.kind == "ordinal":
        likelihood = build_ordinal_likelihood(response, prior)
    elif response.kind == "count":
        likelihood = build_count_likelihood(
            response, np.ones(len(response.values)) if exposure is None else exposure
        )
    else:
        likelihood = build_categorical_likelihood(response)
    cluster_log_prior = cache(lambda members: compute_log_prior(members, covariates, prior))
    all_partitions = enumerate_partitions(len(response.values))
    log_weights = np.array(
        [
            sum(map(cluster_log_prior, list_clusters(p))) + np.log(likelihood(p) + 1e-300)
            for p in all_partitions
        ]
    )
    weights = np.exp(log_weights - log_weights.max())
    return dict(zip(all_partitions, weights / weights.sum(), strict=True))
