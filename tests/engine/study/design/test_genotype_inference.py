"""Unrelated people are independent rows, whatever the linkage disequilibrium."""

import numpy as np
import pandas as pd
import pytest

from raid_engine.study.design.inference.nesting import is_beyond_chance, is_constant_within
from tests.engine.study.design.studies import is_same_partition, prepare_frame

ROW_COUNT = 1000


def simulate_block(rng, row_count=ROW_COUNT, haplotype_count=6, snp_count=15):
    """Return each person's two haplotypes, and the genotypes that they determine."""
    alleles = rng.integers(0, 2, (haplotype_count, snp_count))
    haplotypes = np.sort(rng.integers(0, haplotype_count, (row_count, 2)))
    return haplotypes, alleles[haplotypes].sum(axis=1)


def build_frame(rng, genotypes, **columns):
    frame = pd.DataFrame(genotypes).add_prefix("rs")
    return frame.assign(y=rng.normal(size=len(frame)), **columns)


def simulate_rare_alleles(rng):
    genotypes = rng.binomial(2, rng.uniform(0.002, 0.01, 150), (ROW_COUNT, 150))
    return build_frame(rng, genotypes, ldl=rng.normal(150, 60, ROW_COUNT).round())


def simulate_dosages(rng):
    """Imputation gives people with equal haplotypes equal dosages."""
    dosages = np.abs(rng.integers(0, 2, (12, 20)) - rng.exponential(0.02, (12, 20))).round(3)
    return build_frame(rng, dosages[rng.integers(0, 12, (ROW_COUNT, 2))].sum(axis=1))


def simulate_diplotypes(rng):
    (haplotypes, linked), (_, unlinked) = simulate_block(rng), simulate_block(rng)
    labels = [f"*{first}/*{second}" for first, second in haplotypes]
    return build_frame(rng, np.hstack([linked, unlinked]), cyp=labels)


def simulate_risk_score(rng):
    (_, linked), (_, unlinked) = simulate_block(rng), simulate_block(rng)
    return build_frame(rng, np.hstack([linked, unlinked]), prs=linked @ rng.normal(size=15))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "simulate", [simulate_rare_alleles, simulate_dosages, simulate_diplotypes, simulate_risk_score]
)
def test_genotypes_define_no_clusters(simulate, seed):
    assert prepare_frame(simulate(np.random.default_rng(seed))).spec.cluster is False


def test_a_rare_allele_is_not_nested_through_the_tolerance():
    groups = np.repeat(np.arange(400), 5)
    scattered, grouped = np.arange(2000) % 101 == 0, groups < 4
    assert is_constant_within(groups, 1 * scattered) and is_constant_within(groups, 1 * grouped)
    assert not is_beyond_chance(groups, 1 * scattered, 200)
    assert is_beyond_chance(groups, 1 * grouped, 200)


def test_lines_that_agree_at_every_marker_are_clusters():
    rng = np.random.default_rng(0)
    lines = np.repeat(np.arange(20), 5)
    genotypes = rng.binomial(2, 0.4, (20, 300))[lines]
    study = prepare_frame(build_frame(rng, genotypes, q=[f"L{line}" for line in lines]))
    assert is_same_partition(study.observations.cluster, lines)


def test_attributes_after_many_markers_are_read():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(50), 4)
    attributes = dict(zip("ab", rng.normal(size=(2, 50))[:, subjects], strict=True))
    study = prepare_frame(build_frame(rng, rng.binomial(2, 0.4, (200, 300)), **attributes))
    assert is_same_partition(study.observations.cluster, subjects)
