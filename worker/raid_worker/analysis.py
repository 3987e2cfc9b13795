"""The computation of a claimed run: a result, or one piece of a divided run."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

from raid_engine import Outcome, Table
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study, run_piece, run_study
from raid_engine.methods.registry import get_fan_out
from raid_engine.study import Study
from raid_store.database import Database
from raid_store.datasets import load_table
from raid_store.fan_out import Pieces, load_pieces
from raid_store.results import SerializedOutcome, load_outcome, serialize_outcome
from raid_store.runs import load_definition
from raid_store.transitions import Claim


class _PreparedRun(NamedTuple):
    study: Study
    piece_count: int


class AnalysisInput(NamedTuple):
    study: Study
    piece_count: int
    pieces: Pieces
    """Empty, except for the final child of a divided run."""


class _SingleEntryCache[Value]:
    """Unlike `lru_cache`, it frees the old value before it loads a new one."""

    def __init__(self) -> None:
        self._entries: dict[str, Value] = {}

    def get_or_load(self, key: str, load_value: Callable[[], Value]) -> Value:
        if key not in self._entries:
            self._entries.clear()
            self._entries[key] = load_value()
        return self._entries[key]


class InputLoader:
    """Consecutive runs on a dataset share its table, and a run's children also share its study."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tables = _SingleEntryCache[Table]()
        self._runs = _SingleEntryCache[_PreparedRun]()

    def load_input(self, claim: Claim) -> AnalysisInput:
        run = self._runs.get_or_load(claim.root_id, lambda: self._prepare_run(claim))
        pieces = load_pieces(self._database, claim.root_id) if claim.is_final_child else Pieces()
        return AnalysisInput(*run, pieces)

    def _prepare_run(self, claim: Claim) -> _PreparedRun:
        database, owner, dataset_id = self._database, claim.owner, claim.dataset_id
        spec, piece_count = load_definition(database, claim.root_id)
        table = self._tables.get_or_load(
            dataset_id, lambda: load_table(database, owner, dataset_id)
        )
        source = load_outcome(database, owner, spec["from_run"]) if spec["from_run"] else None
        study = prepare_study(table, spec, source and source.result.spec)
        return _PreparedRun(replace(study, source=source), piece_count)


def run_analysis(claim: Claim, inputs: AnalysisInput, runtime: Runtime) -> SerializedOutcome:
    study, piece_count, pieces = inputs
    load_stages()
    if claim.piece_index is not None:
        content = run_piece(study, runtime, claim.piece_index, piece_count)
        return SerializedOutcome(content, None, runtime.timings)
    if not pieces.contents:
        return serialize_outcome(run_study(study, runtime))
    result, draws = run_study(replace(study, pieces=pieces.contents), runtime)
    stage = get_fan_out(study.spec.method).stage
    timings = {stage: 0.0} | result.timings
    timings[stage] = round(timings[stage] + pieces.seconds, 4)
    serialized = serialize_outcome(Outcome(result.model_copy(update={"timings": timings}), draws))
    # The metrics counted each piece's timings when it was stored.
    return serialized._replace(timings=runtime.timings)


def load_stages() -> None:
    """Import the engine's stages, which takes seconds. A concurrent caller blocks until then."""
    import_module("raid_engine.methods.discover")
