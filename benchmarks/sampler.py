"""The sampler and the rule kernel beside the paper's own tools, in CPU time.

python -m benchmarks.sampler [sweep] [effective] [modes] [rules]
"""

import sys
import time

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from mlxtend.frequent_patterns import apriori, association_rules

from benchmarks import peers
from benchmarks.scenarios import simulate_section52, simulate_table4
from benchmarks.tables import print_header, print_row
from raid_engine import Table
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.partition.chain import Chain, Moves
from raid_engine.partition.diagnostics import compute_convergence_statistics
from raid_engine.partition.mode_search import ModeSearch
from raid_engine.partition.model_builder import build_model
from raid_engine.partition.perturbation import embed_rows
from raid_engine.rules.items import encode_items
from raid_engine.rules.nominate import nominate_sets
from raid_engine.study.binning import bin_variable


def build_raid_study(frame, ordinal=False):
    types = {"y": "ordinal"} if ordinal else {}
    return prepare_study(
        Table.from_frame(frame), {"method": "raid", "response": "y", "types": types}
    )


def build_chain(study, labels=None, moves=Moves(), seed=0):  # noqa: B008
    similarity, response, _ = build_model(study.y, study.covariates, study.spec.prior)
    labels = np.zeros(len(study.rows), int) if labels is None else labels
    Chain(similarity, response, labels, np.random.default_rng(0)).sample_draws(
        0, 1, 1
    )  # loads the kernel
    return Chain(similarity, response, labels, np.random.default_rng(seed), moves)


def measure_cpu_time(function):
    started = time.process_time()
    return function(), time.process_time() - started


def benchmark_sweep():
    """A sweep as ppmSuite's: every row, then every parameter. Ours starts where ppmSuite ended."""
    rng = np.random.default_rng(0)
    tables = {"Table 4, 500 rows": simulate_table4(rng, "f1")} | {
        f"21 covariates, {row_count:,} rows": simulate_section52(rng, "mean", rows=row_count)
        for row_count in (500, 5000, 50_000)
    }
    print_header(
        "Data", "Ours: sweep, us", "Clusters", "Row and candidate, ns", "With all moves, us",
        "ppmSuite: sweep, us", "Clusters", "Row and candidate, ns",
        "Ratio: sweep", "Ratio: candidate",
    )  # fmt: skip
    for name, frame in tables.items():
        row_count, study = len(frame), build_raid_study(frame)
        sweeps = 200_000 // row_count
        peer = peers.run_ppm_suite(frame, False, 0, 10, sweeps // 10) if row_count <= 5000 else None
        start = peer.labels[-1] if peer else rng.integers(10, size=row_count)
        chain = build_chain(study, start, Moves(True, 0.0, 0.0, 0.0))
        draws, seconds = measure_cpu_time(lambda: chain.sample_draws(0, 50, sweeps))  # noqa: B023
        chain = build_chain(study, start)
        full = measure_cpu_time(lambda: chain.sample_draws(0, 50, sweeps))[1] / (50 * sweeps)  # noqa: B023
        ours = (seconds / (50 * sweeps), draws.cluster_counts.mean())
        cells = [*_format_sweep_cells(*ours, row_count), f"{full * 1e6:.0f}"]
        if peer:
            peer_statistics = (peer.seconds / sweeps, peer.labels.max(axis=1).mean() + 1)
            ratio = peer_statistics[0] / ours[0]
            cells += _format_sweep_cells(*peer_statistics, row_count)
            cells += [f"{ratio:.0f}x", f"{ratio * (ours[1] + 1) / (peer_statistics[1] + 1):.0f}x"]
        print_row(name, *cells, *[""] * (9 - len(cells)))


def _format_sweep_cells(seconds, clusters, row_count):
    return [
        f"{seconds * 1e6:.0f}",
        f"{clusters:.1f}",
        f"{seconds * 1e9 / row_count / (clusters + 1):.1f}",
    ]


def _simulate_efficiency_tables():
    rng = np.random.default_rng(1)
    return simulate_table4(rng, "f1"), simulate_section52(rng, "mean", rows=250)


def benchmark_effective_draws():
    """Effective draws a second, of four chains each. Both samplers' labels are scored alike."""
    gaussian, wide = _simulate_efficiency_tables()
    tables = {
        "Gaussian, Table 4": (gaussian, False, 12),
        "Ordinal, Table 4": (gaussian.assign(y=pd.qcut(gaussian["y"], 5, labels=False)), True, 12),
        "Gaussian, 250 x 21": (wide, False, 6),
        "Ordinal, 250 x 21": (wide.assign(y=pd.qcut(wide["y"], 5, labels=False)), True, 6),
    }
    print_header(
        "Data", "Quantity", "Ours", "ppmSuite", "Ratio", "Our R-hat", "Its R-hat",
        "Ratio, each chain alone",
    )  # fmt: skip
    for name, (frame, ordinal, thin) in tables.items():
        study = build_raid_study(frame, ordinal)
        ours = _measure_efficiency(study, [_run_long_chain(study, seed) for seed in range(4)])
        runs = [
            peers.run_ppm_suite(frame, ordinal, 25 * thin, 250, thin, seed) for seed in range(4)
        ]
        peer_statistics = _measure_efficiency(study, runs) if all(runs) else {}
        for quantity, (rate, r_hat, single_chain_rate) in ours.items():
            peer_rate, peer_r_hat, peer_single_chain_rate = peer_statistics.get(
                quantity, [np.nan] * 3
            )
            print_row(
                name, quantity, f"{rate:.0f}", f"{peer_rate:.2f}", f"{rate / peer_rate:.0f}x",
                f"{r_hat:.2f}", f"{peer_r_hat:.2f}",
                f"{single_chain_rate / peer_single_chain_rate:.0f}x",
            )  # fmt: skip


def benchmark_mode_crossing():
    """Effective draws a second on the Gaussian 250 x 21 table, with and without template moves."""
    study = build_raid_study(_simulate_efficiency_tables()[1])
    without, with_templates = (
        _measure_efficiency(study, [_run_long_chain(study, seed, search) for seed in range(4)])
        for search in (False, True)
    )
    print_header("Quantity", "Without templates", "R-hat", "With them", "R-hat", "Ratio")
    for quantity, (rate, r_hat, _) in with_templates.items():
        base_rate, base_r_hat, _ = without[quantity]
        print_row(
            quantity, f"{base_rate:.1f}", f"{base_r_hat:.3f}", f"{rate:.0f}", f"{r_hat:.3f}",
            f"{rate / base_rate:.1f}x",
        )  # fmt: skip


def _run_long_chain(study, seed, search=True):
    """The time includes the burn-in, in which `search` finds the templates."""
    chain = build_chain(study, seed=seed)

    def sample_draws():
        if search:
            model = build_model(study.y, study.covariates, study.spec.prior)
            ModeSearch(chain, *embed_rows(model)).run_until(8000, lambda: None)
        return chain.sample_draws(8000 - chain.sweeps, 8000, 10)

    draws, seconds = measure_cpu_time(sample_draws)
    return peers.Run(draws.labels, seconds)


def _measure_efficiency(study, runs):
    """Effective draws a second, R-hat, and the first again if chains are not compared."""
    scorer = build_chain(study, moves=Moves(False, 0.0, 0.0, 0.0))
    seconds = sum(run.seconds for run in runs)

    def compute_log_posterior(partition):
        scorer.restart_from(partition)
        return scorer.sample_draws(0, 10, 1).log_posterior.mean()

    def compute_ess(chains):
        """A quantity that never changes has one effective draw a chain."""
        return float(array_stats.ess(chains)) if np.ptp(chains) else len(chains)

    traces = {
        "log posterior": np.array([list(map(compute_log_posterior, run.labels)) for run in runs]),
        "clusters": np.array([run.labels.max(axis=1) + 1.0 for run in runs]),
    }
    return {
        quantity: (
            compute_ess(chains) / seconds,
            compute_convergence_statistics(chains).r_hat or np.nan,
            sum(compute_ess(chain[None]) for chain in chains) / seconds,
        )
        for quantity, chains in traces.items()
    }


def benchmark_rules():
    """Two-item rules in every cluster of every draw; the peers get the first few draws."""
    study = build_raid_study(simulate_section52(np.random.default_rng(2), "mean"))
    labels = build_chain(study).sample_draws(500, 1000, 1).labels
    items = encode_items([bin_variable(variable, 2) for variable in study.covariates])
    settings = study.spec.rules

    def list_clusters(draws):
        return [
            np.flatnonzero(draw == k)
            for draw in draws
            for k in np.flatnonzero(np.bincount(draw) >= settings.min_cluster_size)
        ]

    def mine_rules(rows):
        indicators = pd.DataFrame(
            items.row_items[rows][:, items.covariate] == np.arange(len(items.covariate))
        )
        itemsets, metrics = apriori(indicators, 0.25, max_len=2), ["support", "confidence"]
        association_rules(itemsets, len(indicators), min_threshold=0.5, return_metrics=metrics)

    def time_own_kernel(triples):
        nominate_sets(items, labels[:10], 1, settings, triples, Runtime(threads=1))
        seconds = measure_cpu_time(
            lambda: nominate_sets(items, labels, 1, settings, triples, Runtime(threads=1))
        )[1]
        return seconds / len(list_clusters(labels))

    sample_clusters = list_clusters(labels[:40])
    cluster_indices = np.repeat(
        np.arange(len(sample_clusters)), [len(rows) for rows in sample_clusters]
    )
    arules_seconds = peers.time_arules(
        pd.DataFrame(items.row_items[np.concatenate(sample_clusters)]), cluster_indices
    )
    times = {
        "Ours, pairs": time_own_kernel(False),
        "Ours, pairs and triples": time_own_kernel(True),
        "mlxtend, pairs": measure_cpu_time(lambda: [mine_rules(rows) for rows in sample_clusters])[
            1
        ]
        / len(sample_clusters),
        "arules, pairs": arules_seconds and arules_seconds / len(sample_clusters),
    }
    print_header("Rules, 500 x 21", "Per cluster, us", "Times ours")
    for name, seconds in times.items():
        if seconds:
            print_row(name, f"{seconds * 1e6:.1f}", f"{seconds / times['Ours, pairs']:.1f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["sweep", "effective", "modes", "rules"]:
        {
            "sweep": benchmark_sweep,
            "effective": benchmark_effective_draws,
            "modes": benchmark_mode_crossing,
            "rules": benchmark_rules,
        }[part]()
