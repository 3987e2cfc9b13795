"""What a family of null models must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.result.verdict import Measure
from raid_engine.spec import Scale
from raid_engine.study.observations import Observations
from raid_engine.table import Variable
from raid_engine.verdict.settings import Component, FamilySettings

type Designs = Mapping[Component, Floats]
"""A design matrix, shape (p, n), for the mean and for the spread. Column 0 is the intercept."""


class CoupledLikelihood(Protocol):
    """A likelihood that is no sum over rows, so that X' W X only approximates its information."""

    def apply_information(self, columns: Floats) -> Floats:
        """Return W such that W Z' is the information between `columns` and any columns Z."""

    def compute_information(self, columns: Floats) -> Floats:
        """Return the information of the coefficients of `columns`, (m, n); shape (m, m)."""

    def compute_contributions(self, columns: Floats) -> Floats:
        """Return each row's weighted contribution to the score of `columns`, shape (m, n)."""


@dataclass(frozen=True, eq=False)
class ComponentFit:
    """One distribution parameter of a fitted null model, for each of a row's observations."""

    score_residuals: Floats
    """d log likelihood / d eta for k uncorrelated predictors eta, shape (k, n)."""
    working_weights: Floats
    """The variance of each score residual, up to the dispersion; shape (n,)."""
    linear_predictor: Floats
    """eta, shape (k, n). Adding d to it moves the score residuals by -`working_weights` * d."""
    min_dispersion: float
    nuisance_columns: Floats | None = None
    """Columns that every test is adjusted for, beyond the design; shape (g, n)."""
    is_continuous: bool = False
    """Whether the scores have no ties, so that a few rows can estimate their own variance."""
    has_unit_dispersion: bool = False
    """Whether the model-based variance takes a dispersion of 1, and does not estimate it."""
    coupled_likelihood: CoupledLikelihood | None = None
    converged: bool = True
    iteration_count: int = 1

    @property
    def working_residuals(self) -> Floats:
        return self.score_residuals / self.working_weights

    @property
    def working_response(self) -> Floats:
        """The response of iteratively reweighted least squares, shape (k, n)."""
        return self.working_residuals + self.linear_predictor


type NullFit = Mapping[Component, ComponentFit]


class ContrastRequest(NamedTuple):
    """The 2 x 2 (x 2) cells of a post hoc contrast, on the rows of a fitted null model."""

    component: Component
    fit: NullFit
    data: Observations
    """With the family's own transformation of the response."""
    response: Variable
    """In the user's units."""
    cells: Ints
    """Each row's cell, or len(`signs`) if it is in none."""
    signs: Ints
    """Each cell's coefficient in the contrast."""


class ContrastModel(NamedTuple):
    """The regression whose coefficients measure an effect."""

    measure: Measure
    subject: str
    """What the effect changes, in a sentence: "the mean"."""
    fit_model: Callable[[Floats, Observations], ComponentFit]
    data: Observations
    outcome: str | None = None
    """What the odds are of."""
    is_used: Bools | None = None
    """The rows that the regression may use; by default all."""
    coefficient_scale: float = 1.0
    """Multiplies the coefficients: 1/2 converts a log variance to a log standard deviation."""


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """A null model in which main effects add on one scale."""

    scale: Scale
    data: Observations
    """All rows, with the response as `fit_null` takes it."""
    settings: FamilySettings
    components: tuple[Component, ...] = ("mean",)
    predictor_sign: ClassVar[int] = 1
    """-1 if a larger predictor means a smaller response, as a hazard does."""
    is_collapsible: ClassVar[bool] = False
    """Whether fitting a centred product leaves the main effects as they were."""

    @property
    @abstractmethod
    def scale_phrase(self) -> str:
        """Completes "when the response is taken ..."."""

    @abstractmethod
    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        """Fit at least `components` to `data`, which is some of the rows of `self.data`."""

    @abstractmethod
    def build_contrast_model(self, request: ContrastRequest) -> ContrastModel: ...


class Confirmation(NamedTuple):
    """Another null hypothesis that a significant set must reject to be an `interaction`."""

    families: Sequence[Family]
    """Several are strata, such as thresholds or periods: each has main effects of its own, and
    their scores for the set are summed."""
    components: tuple[Component, ...] = ("mean",)
    """Those whose findings need it."""
    has_index_guard: bool = False
    """Whether to adjust for the square and the cube of the fitted predictor, as in Tukey's and
    Pregibon's tests, which absorbs any other smooth link."""
    phrase: str | None = None
    """Completes "but not clearly ...", where the first family's `scale_phrase` would not do."""

    def describe_scale(self) -> str:
        return self.phrase or (
            "under another link" if self.has_index_guard else self.families[0].scale_phrase
        )
