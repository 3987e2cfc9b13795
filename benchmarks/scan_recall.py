"""Whether the leaders of the tiled scan include every pair that the exact test finds.

python -m benchmarks.scan_recall [--tables 10] [--only mean ...]

Each simulated table has so few SNPs that every pair gets the exact test. Both the test and the
scan use the thresholds of a table of 20,000.
"""

import argparse
import itertools
from dataclasses import replace

import numpy as np

from benchmarks.genotypes import build_frame, simulate_genotypes, standardize_calls
from benchmarks.tables import print_header, print_row
from raid_engine import Table
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.verdict.search.transitions import evaluate_term, select_main_effects
from raid_engine.verdict.settings import DEFAULT_SETTINGS
from raid_engine.verdict.wide.columns import build_wide_columns
from raid_engine.verdict.wide.tile_scan import build_tile_scan

KINDS = (
    *("mean", "spread", "shape", "binary", "ordinal", "nominal", "censored"),
    *("clustered", "labels", "mixed", "sparse"),
)


def simulate_table(rng, kind, people=2000, snps=24, pair_count=4):
    """Return a frame and a spec, with pairs near the threshold beside two strong main effects."""
    subjects = np.arange(people) // (2 if kind == "clustered" else 1)
    genotypes = simulate_genotypes(rng, people, snps, 0.6, 0.02)[:, subjects]
    members = rng.permutation(snps)[: 2 * pair_count].reshape(-1, 2)
    # Half of the pairs are additive by additive, and the others heterozygote by heterozygote.
    products = sum(
        np.prod(
            [standardize_calls(calls == 1 if rank % 2 else calls) for calls in genotypes[pair]], 0
        )
        for rank, pair in enumerate(members)
    )
    main = standardize_calls(genotypes[members[0, 0]]) + standardize_calls(genotypes[0])
    noise, age = rng.normal(size=people), rng.normal(size=people)
    y, spec, columns = 0.8 * main + 0.5 * age, {"adjust_for": ["age"]}, {"age": age}
    if kind == "spread":
        y += noise * np.exp(0.2 * np.clip(products, -5, 5) + 0.1 * main)
    elif kind == "shape":
        is_bimodal = rng.random(people) < (products > 0.5)
        y += np.where(is_bimodal, 0.98 * np.sign(noise) + 0.2 * rng.normal(size=people), noise)
    elif kind == "clustered":
        y += 0.35 * products + noise + rng.normal(size=people)[subjects]
        spec["cluster"], columns["subject"] = "subject", subjects
    else:
        y += noise + (0.22 if kind in ("mean", "labels", "mixed") else 0.33) * products
    if kind in ("binary", "ordinal", "nominal"):
        y = np.digitize(y, [0.8] if kind == "binary" else [-1, 0, 1])
        spec["types"] = {"y": kind}
    elif kind == "censored":
        end = np.exp(rng.normal(1, 1, people))
        y, columns["died"], spec["event"] = np.minimum(np.exp(y), end), np.exp(y) < end, "died"
    frame = build_frame(rng, genotypes, 0.25 if kind == "sparse" else 0.03, y=y, **columns)
    names = frame.filter(like="rs").columns
    if kind == "labels":
        frame[names] = frame[names].map({0: "AA", 1: "AG", 2: "GG"}.get)
    elif kind == "mixed":
        frame[names[::3]] += 0.05 * rng.normal(size=frame[names[::3]].shape)
    return frame, {"response": "y", "method": "screen", **spec}


def find_missed_pairs(frame, spec, covariate_count=20_000):
    """Return the significant pairs by component, and those that are not nominated."""
    study, runtime = prepare_study(Table.from_frame(frame), spec), Runtime(threads=1)
    study = replace(study, omitted_covariate_count=covariate_count - len(study.covariates))
    with runtime.stage("verdict"):
        state = select_main_effects(study, runtime, DEFAULT_SETTINGS)
        scan = build_tile_scan(build_wide_columns(study, runtime, DEFAULT_SETTINGS), state)
        leaders, significant = scan.scan_piece(0, 1), {}
        for pair in itertools.combinations(range(len(study.covariates)), 2):
            if state.is_significant(pair, test := evaluate_term(state, pair)[0]):
                significant[pair] = state.components[test.log_p.min(axis=0).argmin()]
    # So many null pairs of the large table would rank before a leader of this adjusted p-value.
    nominated = leaders.pairs[leaders.log_p < np.log(DEFAULT_SETTINGS.wide.leader_counts[0])]
    nominated = np.append(nominated, list(state.multiplicity.with_main_effect))
    missed = [pair for pair in significant if not np.isin(pair, nominated).all()]
    return significant, missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=10)
    parser.add_argument("--only", nargs="+", default=KINDS, choices=KINDS)
    options = parser.parse_args()
    print_header("Tables", "Significant: mean", "spread", "shape", "Not nominated")
    for kind in options.only:
        components, missed_count = [], 0
        for seed in range(options.tables):
            significant, missed = find_missed_pairs(
                *simulate_table(np.random.default_rng(seed), kind)
            )
            components += significant.values()
            missed_count += len(missed)
        print_row(kind, *map(components.count, ("mean", "spread", "shape")), missed_count)


if __name__ == "__main__":
    main()
