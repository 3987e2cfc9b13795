"""An upper bound on the memory that a run adds to a process which has loaded its kernels.

Each term is an array shape of a stage times its bytes per element, counting temporary copies.
`python -m benchmarks.memory` compares the bound with measured peaks.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from raid_engine.methods.prior_grid import split_prior_grid
from raid_engine.scan.tiling import (
    MIN_WIDE_COVARIATES,
    PRODUCT_COST,
    compute_block_size,
    has_bit_planes,
)
from raid_engine.spec import Prior, Spec
from raid_engine.study import Study
from raid_engine.study.defaults import DISCOVER_COVARIATES, DISCOVER_ROWS
from raid_engine.study.subsampling import count_expanded_rows
from raid_engine.table import Table, Variable

_CONSTANT_BYTES = 32 * 2**20
# These repeat limits of the stages, whose modules are too slow for the API to import.
_MAX_CONTRASTS, _MAX_MODEL_COLUMNS, _MAX_TRIPLES = 30, 780, 1_000_000
_MAX_CLUSTERS, _MAX_CELLS_PER_SET, _MAX_TESTED_SETS = 2000, 256, 250
_MIN_LEADERS, _MAX_LEADERS, _MAX_MARGINAL_NOMINEES = 60, 300, 300
_MAX_TEST_COLUMNS, _MAX_TEST_CELLS = 160, 10_000_000
_MAX_FIT_BYTES = 3 * 2**30
"""The verdict stage subsamples rows and limits its caches to keep its fits below this."""


def estimate_memory(study: Study, threads: int) -> float:
    """Return the bound in bytes. A method's stages are summed, since each keeps its results."""
    spec, row_count = study.spec, len(study.rows)
    variables = [*study.covariates, *study.adjust_for]
    is_wide = is_tiled(study)
    compact_count = sum(map(has_bit_planes, study.covariates)) * (is_wide or spec.method == "msu")
    memory = _CONSTANT_BYTES + row_count * (
        32.0 * (len(variables) - compact_count + 4) + 3.0 * compact_count
    )
    searched = _select_costliest_nominees(study) if is_wide else study
    if is_wide:
        memory += _estimate_tiled_scan(study, threads)
    if spec.method in ("screen", "discover"):
        memory += (
            _estimate_fits(searched) + _estimate_exact_test(searched) + _estimate_scans(searched)
        )
    if spec.method in ("screen", "discover", "msu"):
        memory += _estimate_msu(searched, threads)
    row_count = count_expanded_rows(study)
    if spec.method == "discover":
        row_count = min(row_count, DISCOVER_ROWS)
        by_levels = sorted(study.covariates, key=lambda variable: -len(variable.levels))
        variables = [*by_levels[:DISCOVER_COVARIATES], *study.adjust_for]
    if spec.method not in ("screen", "msu"):
        category_count = len(study.y.levels)
        memory += max(
            _estimate_partition(child, row_count, variables, category_count, threads)
            for child in split_prior_grid(spec)
        )
    return memory


def is_tiled(study: Study) -> bool:
    """Return whether the verdict stage scans the study in tiles, and searches only nominees."""
    has_verdicts = study.spec.method in ("screen", "discover")
    return has_verdicts and len(study.covariates) >= MIN_WIDE_COVARIATES


def estimate_table_memory(table: Table) -> float:
    """Return the bytes that loading a stored table takes: its cells, and two compressed copies."""
    return sum(3.0 * stored.nbytes + 4000 for stored in table.stored.values())


def _count_test_columns(variable: Variable, degree: int) -> int:
    if variable.kind == "nominal":
        return min(len(variable.levels), _MAX_CONTRASTS)
    return min(len(variable.levels) - 1, degree) if variable.levels else degree


def _count_scores(study: Study) -> int:
    """Return the number of score vectors of one component: shape scores, or response classes."""
    return max(4, min(len(study.y.levels), 12))


def _select_costliest_nominees(study: Study) -> Study:
    """Return the study on as many covariates as a tiled scan may nominate, the largest first."""
    leader_count = min(max(study.spec.max_results, _MIN_LEADERS), _MAX_LEADERS)
    count = 2 * leader_count + _MAX_MARGINAL_NOMINEES + len(study.spec.involving)
    by_size = sorted(study.covariates, key=lambda variable: -_count_test_columns(variable, 4))
    return replace(study, covariates=tuple(by_size[:count]))


def _estimate_tiled_scan(study: Study, threads: int) -> float:
    """The test columns of covariates without bit planes, and each thread's tile."""
    row_count = len(study.rows)
    dense = [variable for variable in study.covariates if not has_bit_planes(variable)]
    block_size = compute_block_size(row_count, PRODUCT_COST)
    column_counts = sorted(_count_test_columns(variable, 2) for variable in dense)
    block_column_count = sum(column_counts[-block_size:])
    product_bytes = (20.0 + 4 * _count_scores(study)) * block_column_count**2
    plane_bytes = 8.0 * row_count * min(compute_block_size(row_count), len(study.covariates))
    tile_bytes = max(product_bytes + 16.0 * row_count * block_column_count, plane_bytes)
    tile_count = math.comb(math.ceil(len(study.covariates) / block_size) + 2, 2)
    test_column_count = sum(_count_test_columns(variable, 4) for variable in dense)
    return 8.0 * row_count * test_column_count + min(threads, tile_count) * tile_bytes


def _estimate_fits(study: Study) -> float:
    """The bases and the null models' designs, all of shape (columns, rows)."""
    row_count, variables = len(study.rows), (*study.covariates, *study.adjust_for)
    test_column_count = sum(_count_test_columns(variable, 4) for variable in variables)
    nested_column_count = sum(min(len(variable.levels) or 20, 300) for variable in variables)
    adjustment_count = sum(min(len(variable.levels) or 20, 300) for variable in study.adjust_for)
    model_column_count = min(nested_column_count + 64, _MAX_MODEL_COLUMNS) + adjustment_count
    model_column_count = min(model_column_count, row_count)
    class_count = min(len(study.y.levels), 12) or 1
    designs = row_count * (64.0 * model_column_count + 16.0 * nested_column_count)
    information = 16.0 * (class_count * model_column_count) ** 2
    return 16.0 * row_count * test_column_count + min(designs + information, _MAX_FIT_BYTES)


def _estimate_exact_test(study: Study) -> float:
    """The products of the largest set and of its subsets. A cluster sandwich copies them more."""
    row_count, order = len(study.rows), min(study.spec.max_order, 4, len(study.covariates))
    sizes = sorted(_count_test_columns(variable, 4) for variable in study.covariates)
    max_column_count = min(_MAX_TEST_COLUMNS, _MAX_TEST_CELLS // row_count, row_count)
    column_count = sum(
        math.comb(order, size) * min(math.prod(sizes[-size:]), max_column_count)
        for size in range(1, order + 1)
    )
    return (40.0 if study.observations.cluster is None else 110.0) * row_count * column_count


def _estimate_scans(study: Study) -> float:
    """The (columns, columns) products, and the statistics of each set on each scale."""
    row_count, covariate_count = len(study.rows), len(study.covariates)
    quadratic, quartic = (
        sum(_count_test_columns(variable, degree) for variable in study.covariates)
        for degree in (2, 4)
    )
    product_count = max(quadratic**2, min(quartic**2, 4e8 / row_count))
    triple_count = min(math.comb(covariate_count, 3), _MAX_TRIPLES) * (study.spec.max_order > 2)
    set_count = math.comb(covariate_count, 2) + triple_count
    return (20.0 + 4 * _count_scores(study)) * product_count + 320.0 * set_count


def _estimate_msu(study: Study, threads: int) -> float:
    """Each thread's block of sets and contingency tables, and the patterns of the listed sets."""
    spec, row_count, covariate_count = study.spec, len(study.rows), len(study.covariates)
    set_count = max(math.comb(covariate_count, order) for order in range(2, spec.max_order + 1))
    block_bytes = 64.0 * min(set_count, 500_000) + 128.0 * row_count
    listed_count = min(spec.max_results, set_count) + len(spec.sets)
    # The codes, bitsets and bins of each column, and the planes and row lists of one block.
    plane_count = min(covariate_count, 2 * compute_block_size(row_count))
    column_bytes = (3.0 * row_count + 2000) * covariate_count + 16.0 * row_count * plane_count
    return min(threads, 16) * block_bytes + 100_000.0 * listed_count + column_bytes


def _estimate_partition(
    spec: Spec, row_count: int, variables: Sequence[Variable], category_count: int, threads: int
) -> float:
    """The chains, their draws, the rules, the point estimate and the predictive distributions."""
    sampler, test, variable_count = spec.sampler, spec.test, len(variables)
    level_count = sum(len(variable.levels) for variable in variables)
    cluster_count = _bound_cluster_count(spec.prior, row_count, level_count)
    predictor_count = level_count + variable_count if spec.prior.model == "anova_ddp" else 1
    parameter_count = max(category_count, predictor_count + 1)
    entry_count = 2 * level_count + 8 * variable_count + parameter_count + predictor_count**2
    chain_bytes = 16.0 * (cluster_count + 16) * entry_count + 16.0 * row_count * variable_count
    chain_bytes += 3000.0 * min(row_count, 10_000)  # templates, and their candidates
    draw_bytes = 12.0 * row_count + 32.0 * cluster_count * parameter_count
    chains = (sampler.chains + 1) * chain_bytes + sampler.chains * (sampler.draws or 0) * draw_bytes

    set_count = math.comb(variable_count, 2) + math.comb(variable_count, 3) * (variable_count <= 50)
    rules = 1000.0 * set_count + min(threads, 16) * min(5000.0 * set_count, 2**26)
    averaged_draw_count = min(max(2e7 / (row_count * cluster_count), 8), 100)
    point_estimate = min(threads, 4) * 20.0 * averaged_draw_count * cluster_count**2

    tested_count = min(set_count, max(_MAX_TESTED_SETS, spec.max_results)) + len(spec.sets)
    sizes = [len(variable.levels) or spec.bins or 2 for variable in variables]
    largest_sizes = sorted(size for size in sizes if 2 * size <= _MAX_CELLS_PER_SET)[-3:]
    cell_count = min(math.prod(largest_sizes), _MAX_CELLS_PER_SET)
    query_count = len(spec.rows or ()) or tested_count * cell_count
    component_count = min(400 * cluster_count, max(8000, 20 * cluster_count))
    mixtures = 24.0 * component_count * (min(query_count, 1024) + 300)
    cells = query_count * (10_000 + 24.0 * test.draws * test.replicates)
    return chains + max(rules, point_estimate, mixtures + cells)


def _bound_cluster_count(prior: Prior, row_count: int, level_count: int) -> int:
    """Return the number of clusters to allow for, which only sampling would determine.

    The default prior gives few clusters, unless categories separate them. Another prior may put
    every row in its own cluster.
    """
    is_default_prior = prior == Prior(A=prior.A)
    expected_count = min(20 + row_count // 4, 200) + level_count if is_default_prior else row_count
    return min(expected_count, row_count, _MAX_CLUSTERS)
