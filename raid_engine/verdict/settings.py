"""The constants that change results. A solver's numerical tolerances stay beside the solver.

"Tuned" means chosen on the simulated scenarios of `benchmarks/accuracy.py`, and "timed" on
`benchmarks/screen.py`. The other values follow from the reason given.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from raid_engine.result.verdict import Facet
from raid_engine.scan.tiling import MIN_WIDE_COVARIATES

type Component = Facet
"""A parameter of the response's distribution: mean, spread or shape. Results call it a facet."""

MAX_DEGREE = 4
"""The highest polynomial degree, in each covariate, of a tested product."""


@dataclass(frozen=True)
class ErrorRatePolicy:
    """How `alpha` is divided by weighted Bonferroni."""

    order_weights: Mapping[int, float] = field(default_factory=lambda: {2: 0.9, 3: 0.1})
    """Pairs are likelier than triples."""
    named_weight: float = 0.1
    """Shared by the spec's `sets`, on top of `order_weights`."""
    heredity_weights: tuple[float, float] = (0.55, 0.42)
    """The part of an order's weight for sets whose covariates have main effects, with no units
    and from `large_unit_count` on. A small table has little power without it. Tuned."""
    heredity_fractions: tuple[float, float, float] = (0.5, 0.25, 0.25)
    """Of that part: for sets whose covariates all have selected main effects; all have plausible
    ones; and at least one has. Tuned."""
    heredity_p: float = 0.04
    """A main effect is plausible from this p-value, or from 1 / covariates if that is less."""
    mean_weights: tuple[float, float] = (0.92, 0.5)
    """The mean's weight with no units, and from `large_unit_count` on; quadratic in between.
    Spread and shape share the rest, since a small table can show neither. Tuned."""
    large_unit_count: int = 500
    """Of observations, or of clusters."""
    two_scale_weight: float = 0.75
    """For a mean that is searched on two scales, whose tests are highly correlated. Tuned."""
    degree_weights: Mapping[int, float] = field(
        default_factory=lambda: {1: 0.78, 2: 0.14, MAX_DEGREE: 0.08}
    )
    """A low-degree pattern is likelier, and has fewer degrees of freedom."""
    coded_degree_weights: Mapping[int, float] = field(
        default_factory=lambda: {1: 0.55, 2: 0.1, MAX_DEGREE: 0.35}
    )
    """With a covariate whose numbers may be codes; its highest degree spans all its levels."""
    joint_test_weight: float = 0.1
    """Relative to the plain test, for a small table's tests given the other leading pairs."""
    max_joint_test_units: int = 100
    """In a larger table, one large effect cannot mask another, and there is no such test."""
    confirmation_weights: tuple[float, float] = (0.03, 0.5)
    """Bounds on the fraction of alpha at which a set is confirmed. A wrong scale makes a pair
    interact as the product of its main effects; its weight is half its share of those. Tuned."""
    false_discovery_rate: float = 0.2
    """Of the verdict `suggestive`."""
    further_component_p: float = 0.002
    """The level for a second component of a significant set, which needs no search correction."""

    def interpolate_weight(self, weights: tuple[float, float], unit_count: int) -> float:
        small, large = weights
        return small + (large - small) * min(1, unit_count / self.large_unit_count) ** 2

    def compute_alpha_fraction(self, unit_count: int) -> float:
        """Return the fraction of alpha that the joint tests leave to the plain tests."""
        return 1 - self.joint_test_weight * (unit_count <= self.max_joint_test_units)


@dataclass(frozen=True)
class BasisSettings:
    """How covariates are expanded into columns."""

    nested_lengths: tuple[int, int, int] = (8, 20, 300)
    """A nested basis is built at these lengths, since most terms use only its start. Timed."""
    max_product_columns: int = 64
    """Of a fitted set; more would slow every later test."""
    max_contrasts: int = 30
    """The most frequent levels of a nominal covariate that are tested; the rest are pooled."""
    min_level_size: int = 3
    """A rarer level cannot estimate its own variance, and is pooled."""
    max_double_precision_rows: int = 4000
    """Longer tables use single precision, which halves time and memory. Timed."""
    max_exact_rows: int = 50_000
    """In a longer table, functions of a covariate are evaluated on a grid of its values."""
    grid_step_count: int = 8192
    """That grid's steps, in rank and again in value."""


@dataclass(frozen=True)
class FamilySettings:
    """How a response is modelled."""

    max_classes: int = 8
    """Of a nominal response. Each class adds a copy of every coefficient; rarer ones are pooled."""
    max_grades: int = 12
    """Of a cumulative link model. Merging adjacent grades preserves the model."""
    grade_cells: int = 20_000
    """A confirmation on ranks has this over the row count of grades, if that is more. Timed."""
    max_score_values: int = 25
    """A response with no more distinct values may be a rating, with a floor and a ceiling."""
    max_tie_fraction: float = 0.5
    """With one value in more of the rows, spread and shape are determined by the mean."""
    max_negative_fraction: float = 0.02
    """So many negative values are taken as 0 on the log scale, so that it is still searched."""
    log_scale_margin: float = 3.0
    """Spread and shape are searched on the log scale if its log likelihood is higher by this."""
    max_stratum_count: int = 5
    """Of thresholds or periods that get main effects of their own in a confirmation. Timed."""
    min_period_events: int = 30
    """Events in each period of follow-up that has main effects of its own."""
    min_relative_predictor: float = 0.3
    """In weights, an additive standard deviation or variance is at least this times their mean."""
    logit_ridge: float = 0.05
    """The precision of a normal prior on standardised coefficients; finite under separation."""
    hazard_ratio_ridge: float = 0.005
    """The same for a reported hazard ratio, which should be the classical estimate."""
    mean_clip: float = 5.0
    """Huber's threshold in standard deviations, up to 500 rows; high, to keep the bias small."""
    spread_clip: float = 3.0
    """A standardised error counts toward the spread up to this size."""
    max_weight_ratio: float = 900.0
    """No row's inverse-variance weight exceeds the median by more, so no few rows dominate."""
    min_dispersion: float = 0.05
    """Of standardised scores, so that an exact fit has no significant residual."""
    min_shape_variance: float = 0.05
    """A shape score with less variance beyond location and scale is dropped as degenerate."""
    max_shape_curvature: float = 15.0
    """A shape score with a larger second derivative in location and scale is dropped. Tuned."""


@dataclass(frozen=True)
class SelectionPenalties:
    """Forward selection of the null model, in units of the chi-square score statistic."""

    column_penalty: float = 2.0
    """As in AIC. It grows in a very long table or a very large model, to bound the time."""
    set_penalty: float = 4.0
    """For extending a fitted set. A new main effect's is 2 log(covariates) + `entry_penalties`."""
    entry_penalties: Mapping[Component, float] = field(
        default_factory=lambda: {"mean": 1.0, "spread": 5.0, "shape": 5.0}
    )
    """More for spread and shape, whose scores are skewed. Tuned."""
    min_pass_gain: float = 10.0
    """Selection stops after a pass that gains less."""
    max_full_model_units: int = 150
    """A table this small has every main effect, if they fit in a third of its rows: large
    interactions would keep them from being selected."""
    max_passes: int = 12
    """A bound on the time; three or four passes are usual."""
    max_columns: int = 500
    """A bound on the time of each fit."""


@dataclass(frozen=True)
class TermTestSettings:
    """The exact score test of one set."""

    min_new_fraction: float = 0.005
    """A column with less of its squared norm outside the null model is approximation error."""
    min_residual_df: int = 5
    """Fewer cannot estimate a variance."""
    max_columns: int = 160
    """A bound on the time of the sandwich."""
    max_subset_columns: int = 256
    """A set beyond a triple is not tested if its subsets need more."""
    max_small_sample_rows: int = 20_000
    """Above this, the Wald and the score forms of the sandwich agree."""
    max_box_rows: int = 400
    """Up to this, several columns may be tested by Box's approximate F. Tuned."""
    max_joint_terms: int = 4
    """The other pairs that a joint test is adjusted for."""
    min_joint_r_squared: float = 0.1
    """A pair that explains less masks nothing."""
    min_guarded_fraction: float = 0.15
    """The single-index guard is not used if it leaves less of the tested columns. Tuned."""
    max_working_correlation: float = 0.99
    """Duplicated rows have a correlation of 1, which has no inverse."""
    min_cluster_df: float = 1.5
    """With fewer denominator degrees of freedom, a set has too few clusters to be tested."""
    large_cluster_count: int = 50
    """With so many clusters, a test that is far from significant skips the cluster sandwich."""
    cluster_skip_p: float = 0.3
    """The model-based p-value above which it is skipped; that p-value is a lower bound. Timed."""
    overdispersion_p: float = 0.1
    """A table of rates is tested as overdispersed if its goodness of fit has a smaller p-value."""
    max_refit_rows: int = 3000
    """Above this, the null model misses too little for a confirmation fit to matter. Tuned."""
    refit_p: float = 0.2
    """A component with a smaller adjusted p-value gets that confirmation fit."""
    refit_skip_log_p: float = -12.0
    """Unless the adjusted log p-value of the mean is below this."""
    long_tail_sd: float = 4.0
    """The mean gets that fit only if a residual exceeds so many standard deviations."""
    max_missing_noncentrality: float = 4.0
    """The bound on the bias from other covariates' missing cells that is tolerated. Tuned."""
    min_missing_association: float = 0.01
    """Even an unrelated omitted covariate biases a log or a logit model a little."""


@dataclass(frozen=True)
class ProxySettings:
    """Thresholds on the association between covariates, which is about a correlation."""

    spurious_association: float = 0.15
    """A set with this association to a fitted set is deferred to the next scan."""
    rescan_association: float = 0.35
    """Above this, a pair's product is scanned again, orthogonal to its own main effects, and a
    covariate is tried in place of one of a significant set's."""
    proxy_association: float = 0.5
    """Above this, a set is tested beside its covariates' squares, and a wide scan takes two
    covariates for neighbours."""
    collinear_association: float = 0.75
    """Above this, a covariate's terms would absorb part of a contrast, and are left out of it."""
    copy_association: float = 0.85
    """Above this, a proxy measures the same thing, and does not make the finding ambiguous."""
    min_posterior_odds: float = 7.0
    """A substitute that is this much less likely is no proxy. Tuned."""
    max_prior_odds: float = 20.0
    """Those odds are a likelihood ratio times that of the sets' alpha weights, up to this."""
    joint_p: float = 0.002
    """Nor is one that leaves the set this significant: both may interact."""
    max_candidates: int = 4
    """Proxies tried for each covariate."""
    skip_log_p: float = -60.0
    """No test is needed where (1 - r^2) log p is below this: the two sets are far apart."""


@dataclass(frozen=True)
class SearchLimits:
    """Bounds on time. They count operations, not seconds, so results do not depend on speed."""

    operation_budget: float = 2.5e9
    """In rows x columns, summed over exact tests. Timed, for about 30 s."""
    columns_per_test: int = 30
    """What a test handles beyond the null model's columns. Timed."""
    tests_per_refit: int = 4
    """The cost of refitting the null model. Timed."""
    tests_per_selection: int = 12
    """The cost of a forward selection. Timed."""
    max_rounds: int = 12
    """Of scanning and fitting."""
    min_set_count: int = 6
    """So many sets can always be fitted, and never more that are not confirmed."""
    max_set_count: int = 30
    """Every fitted set slows all later tests."""
    max_model_columns: int = 280
    """Of a null model, beyond which no set is added; for the same reason."""
    parsimony_exponent: float = 0.15
    """Sets are ordered by log p over their column count to this power. Tuned."""
    candidate_p: float = 2.0
    """A set gets an exact test if the scan's adjusted p-value, uncapped, is below this."""
    candidate_count: int = 30
    """Of those, how many are considered in a round."""
    low_budget_candidate_count: int = 6
    """The same, after a quarter of the budget."""
    top_candidate_count: int = 8
    """Of those, how many are tested before any is fitted, since the scan may misorder them."""
    min_tested_count: int = 4
    """Leading sets that get an exact test however weak they are."""
    tested_row_budget: int = 2000
    """`tested_row_budget` / rows leading sets get an exact test, if that is more."""
    high_degree_scan_operations: float = 4e8
    """Pairs are scanned at the highest degree if rows x columns^2 is within this. Timed."""
    triple_operations: float = 1.5e10
    """The scan of triples stops at so many multiplications. Timed."""
    max_triples: int = 1_000_000
    """The scan of triples also stops at this count."""
    triple_contrasts: int = 12
    """Of a nominal covariate in that scan; an exact test rarely includes rarer levels."""
    extended_pair_count: int = 10
    """Past the budget, the triples that contain one of so many leading pairs are scanned."""
    min_subsample_rows: int = 40_000
    """A table is never subsampled to fewer rows."""
    pilot_rows: int = 8000
    """Of the search that measures how large a long table's model will be."""


@dataclass(frozen=True)
class WideSettings:
    """How a wide table's covariates are nominated for the search."""

    min_covariates: int = MIN_WIDE_COVARIATES
    """Fewer are all searched. Timed."""
    filter_level: float = 10.0
    """A pair can be a leader if its p-value is below this times alpha / covariates. Tuned."""
    leader_counts: tuple[int, int] = (60, 300)
    """The spec's `max_results` uncorrelated leading pairs are nominated, within these bounds."""
    max_examined_leaders: int = 5000
    """A bound on the time of skipping correlated pairs."""
    main_effects_per_pass: int = 100
    """For each component. Neighbours of one strong effect may fill a pass, but not the next."""
    max_main_effect_passes: int = 6
    triple_operations: float = 5e8
    """In place of that of `SearchLimits`: most nominated covariates are noise. Timed."""
    rescan_r_squared: float = 0.15
    """Newly fitted pairs that explain less have masked less than this of any other's statistic."""
    max_scans: int = 3


@dataclass(frozen=True)
class MemoryLimits:
    """In array elements. Together they keep a search within about 2 GB."""

    basis_cells: int = 60_000_000
    design_cells: int = 80_000_000
    test_cells: int = 10_000_000
    rescan_cells: int = 30_000_000
    subsample_cells: int = 50_000_000


@dataclass(frozen=True)
class ScreenSettings:
    error_rate: ErrorRatePolicy = field(default_factory=ErrorRatePolicy)
    basis: BasisSettings = field(default_factory=BasisSettings)
    family: FamilySettings = field(default_factory=FamilySettings)
    selection: SelectionPenalties = field(default_factory=SelectionPenalties)
    test: TermTestSettings = field(default_factory=TermTestSettings)
    proxy: ProxySettings = field(default_factory=ProxySettings)
    search: SearchLimits = field(default_factory=SearchLimits)
    wide: WideSettings = field(default_factory=WideSettings)
    memory: MemoryLimits = field(default_factory=MemoryLimits)


DEFAULT_SETTINGS = ScreenSettings()
