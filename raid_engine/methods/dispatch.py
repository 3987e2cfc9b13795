"""Running a spec on a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from raid_engine.compute.runtime import Progress, Runtime
from raid_engine.errors import InputError
from raid_engine.methods.abbreviation import abbreviate_study
from raid_engine.methods.partition_validation import build_prediction_study
from raid_engine.methods.registry import METHODS, check_study, get_fan_out, get_method
from raid_engine.panel.study import build_panel_study
from raid_engine.result import Outcome, Result
from raid_engine.spec import Spec, parse_spec
from raid_engine.study import Study, build_study
from raid_engine.table import Table


def analyze(
    data: pd.DataFrame | Table,
    spec: Spec | Mapping[str, Any],
    *,
    source: Outcome | None = None,
    progress: Progress | None = None,
    threads: int | None = None,
) -> Result:
    """Find the interactions in `data`. Raises InputError for invalid data or an invalid spec."""
    return execute(data, spec, source=source, progress=progress, threads=threads).result


def execute(
    data: pd.DataFrame | Table,
    spec: Spec | Mapping[str, Any],
    *,
    source: Outcome | None = None,
    progress: Progress | None = None,
    threads: int | None = None,
) -> Outcome:
    """`analyze`, keeping the posterior draws too. `predict` takes such an outcome as `source`."""
    table = data if isinstance(data, Table) else Table.from_frame(data)
    study = prepare_study(table, spec, source and source.result.spec)
    return run_study(replace(study, source=source), Runtime(progress, threads))


def run_study(study: Study, runtime: Runtime) -> Outcome:
    result, draws = get_method(study.spec).load_runner()(study, runtime)
    return Outcome(result.model_copy(update={"timings": runtime.timings}), draws)


def run_piece(study: Study, runtime: Runtime, index: int, count: int) -> bytes:
    """Return the element at `index` of the `count` elements of `Study.pieces`."""
    return get_fan_out(study.spec.method).load_runner()(study, runtime, index, count)


def prepare_study(
    table: Table, spec: Spec | Mapping[str, Any], source: Spec | None = None
) -> Study:
    """Check a spec against a table, quickly, and fill in its defaults.

    `source` is the spec of the run that `predict` reads.
    """
    spec = parse_spec(spec)
    if spec.method == "predict":
        source = _check_source_spec(source)
        return abbreviate_study(build_prediction_study(table, spec, source), source)
    study = build_panel_study(table, spec) if spec.responses else build_study(table, spec)
    check_study(study)
    return abbreviate_study(study, spec)


def _check_source_spec(source: Spec | None) -> Spec:
    if source is None:
        detail = "method 'predict' needs a finished run: `from_run`, or in Python `source`"
        raise InputError("no_source_run", detail)
    if source.responses:
        detail = "a run over `responses` keeps no draws to predict from; run one `response`"
        raise InputError("no_draws", detail)
    if "posterior_draws" not in METHODS[source.method].capabilities:
        detail = f"a {source.method!r} run has no draws to predict from; use 'raid' or 'discover'"
        raise InputError("no_draws", detail)
    return source
