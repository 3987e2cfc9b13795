"""A table and a spec, checked against each other: what every method starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from raid_engine.compute.array_types import Ints
from raid_engine.result import Outcome, Result
from raid_engine.result.column_use import ColumnUse
from raid_engine.result.design import Design
from raid_engine.result.response import Response
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study.design.description import append_design_sentence
from raid_engine.study.observations import Observations
from raid_engine.study.response_summary import summarize_response
from raid_engine.table import Variable
from raid_engine.version import __version__

MIN_ROWS = 10
MIN_MSU_ROWS = 4
"""MSU fits nothing, so it can describe a truth table."""


@dataclass(frozen=True, eq=False)
class Study:
    spec: Spec
    """With every default filled in."""
    response: Variable | None
    covariates: tuple[Variable, ...]
    adjust_for: tuple[Variable, ...]
    rows: Ints
    """The indices in the table of the rows in use. With `trials`, an index can occur twice."""
    observations: Observations
    """The response's values (zeros if there is none) and the design, for each of `rows`."""
    design: Design
    """The design of the whole study, also in a subset."""
    notes: tuple[Note, ...]
    data_hash: str
    columns: tuple[ColumnUse, ...] = ()
    omitted_covariate_count: int = 0
    """Of the covariates that a scan has left out of `covariates`. Their sets still count."""
    source: Outcome | None = None
    """The finished run that `predict` reads."""
    pieces: tuple[bytes, ...] = ()
    """All pieces of a divided run, in order, if workers have computed them."""

    @property
    def y(self) -> Variable:
        """The response, for the methods that need one."""
        assert self.response is not None
        return self.response

    def select_subset(self, covariates: Sequence[str], rows: Ints) -> Self:
        """Return the study on the named covariates and on `rows`, which index the rows in use."""
        names = set(covariates)
        return replace(
            self,
            response=self.response and self.response.take(rows),
            covariates=tuple(v.take(rows) for v in self.covariates if v.name in names),
            adjust_for=tuple(v.take(rows) for v in self.adjust_for),
            rows=self.rows[rows],
            observations=self.observations.select_rows(rows),
        )

    def build_result(self, summary: str, notes: Sequence[Note] = (), **findings: Any) -> Result:
        y = self.response
        return Result(
            method=self.spec.method,
            version=__version__,
            spec=self.spec,
            data_hash=self.data_hash,
            rows_used=self.design.rows,
            covariate_count=len(self.covariates),
            design=self.design,
            response=y
            and Response(
                name=y.name,
                type=y.kind,
                levels=list(y.levels) or None,
                **summarize_response(y, self.observations),
            ),
            columns=list(self.columns),
            summary=append_design_sentence(summary, self.notes),
            notes=[*self.notes, *notes],
            **findings,
        )
