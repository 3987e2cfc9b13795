"""Simulated genotypes with linkage disequilibrium, rare alleles and missing calls."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.scenarios import Scenario


def simulate_genotypes(rng, people, snps, linkage=0.8, min_frequency=0.01):
    """Return allele counts, int8 of shape (snps, people).

    Each haplotype thresholds a uniform number, which it keeps from one SNP to the next with
    probability `linkage`. The frequency changes slowly, so that neighbours correlate strongly.
    """
    genotypes, uniforms = np.empty((snps, people), np.int8), rng.random((2, people), np.float32)
    frequency = 0.3
    for calls in genotypes:
        if rng.random() > linkage:
            frequency = rng.uniform(min_frequency, 0.5)
        is_redrawn = rng.random((2, people), np.float32) > linkage
        uniforms[is_redrawn] = rng.random(is_redrawn.sum(), np.float32)
        calls[:] = (uniforms < frequency).sum(axis=0)
    return genotypes


def drop_calls(rng, genotypes, missing_fraction):
    """Return `genotypes` with -1 for each call that is missing."""
    return np.where(rng.random(genotypes.shape, np.float32) < missing_fraction, -1, genotypes)


def simulate_unlinked_calls(rng, people, snps, missing_fraction=0.01):
    return drop_calls(rng, simulate_genotypes(rng, people, snps, 0, 0.05), missing_fraction)


def standardize_calls(calls):
    return (calls - calls.mean()) / calls.std()


def build_frame(rng, genotypes, missing_fraction=0.0, **columns):
    calls = drop_calls(rng, genotypes, missing_fraction).astype(np.float32)
    calls[calls < 0] = np.nan
    names = [f"rs{index}" for index in range(len(calls))]
    return pd.concat([pd.DataFrame(columns), pd.DataFrame(calls.T, columns=names)], axis=1)


def simulate_additive_trait(rng, kind, people=600, snps=800, linkage=0.95):
    """Three genotyped SNPs act additively; 2% of the calls are then lost."""
    genotypes = simulate_genotypes(rng, people, snps, linkage)
    effects = np.array([standardize_calls(calls) for calls in rng.choice(genotypes, 3)])
    mean = np.array([0.5, 0.25, 0.15]) @ effects
    if kind == "binary":
        y = 1 * (2 * mean + rng.logistic(size=people) > 1)
    elif kind == "skewed":
        y = mean + np.exp(0.2 * effects[0]) * (rng.exponential(size=people) - 1)
    else:
        y = mean + rng.normal(size=people)
    return build_frame(rng, genotypes, 0.02, y=y)


GENOTYPES = {
    f"800 linked SNPs, {kind}": Scenario(partial(simulate_additive_trait, kind=kind))
    for kind in ("normal", "skewed", "binary")
}
