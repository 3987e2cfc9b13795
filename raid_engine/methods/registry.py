"""The methods and their declared capabilities. Importing this module loads no kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal, NamedTuple

from raid_engine.compute.runtime import Runtime
from raid_engine.errors import InputError
from raid_engine.methods.capabilities import (
    MSU_STAGE,
    PARTITION_STAGE,
    VERDICT_STAGE,
    Stage,
    find_limitation,
)
from raid_engine.methods.partition_validation import (
    check_expansion,
    check_panel_priors,
    check_priors,
)
from raid_engine.methods.prior_grid import count_priors
from raid_engine.result import Outcome
from raid_engine.scan import tiling
from raid_engine.spec import Method, Spec
from raid_engine.study import Study
from raid_engine.study.design.fields import INFERRED_FIELDS

type Capability = Literal["posterior_draws"]
type Runner = Callable[[Study, Runtime], Outcome]
type PieceRunner = Callable[[Study, Runtime, int, int], bytes]
"""Called with the index of the piece and the number of pieces."""


class FanOut(NamedTuple):
    """How a method divides its work into pieces, which a service's workers compute independently.

    The method's runner completes the run from `Study.pieces`, or does all of it if that is empty.
    """

    stage: str
    """The stage that a run reports while its pieces are computed."""
    count_pieces: Callable[[Study], int]
    """It depends on the study alone; 1 means undivided."""
    runner_name: str
    """The `PieceRunner`, as module:function within this package."""

    def load_runner(self) -> PieceRunner:
        return resolve_name(f"{__package__}.{self.runner_name}")


@dataclass(frozen=True)
class MethodEntry:
    runner_name: str
    """The `Runner`, as module:function within this package."""
    stage: Stage
    """The stage that it cannot skip, whose design capabilities are therefore the method's."""
    capabilities: frozenset[Capability] = frozenset()
    validators: tuple[Callable[[Study], None], ...] = ()
    """Quick checks at submission, which raise InputError."""
    fan_out: FanOut | None = None

    def load_runner(self) -> Runner:
        """Import the method's module, and with it the kernels that it uses."""
        return resolve_name(f"{__package__}.{self.runner_name}")


_SCAN = FanOut("scan", tiling.count_pieces, "screen:scan_piece")

METHODS: dict[Method, MethodEntry] = {
    "discover": MethodEntry(
        "discover:run_discover",
        VERDICT_STAGE,
        frozenset({"posterior_draws"}),
        (check_priors,),
        _SCAN,
    ),
    "screen": MethodEntry("screen:run_screen", VERDICT_STAGE, fan_out=_SCAN),
    "raid": MethodEntry(
        "raid:run_raid",
        PARTITION_STAGE,
        frozenset({"posterior_draws"}),
        (check_priors, check_expansion),
    ),
    "sensitivity": MethodEntry(
        "sensitivity:run_sensitivity",
        PARTITION_STAGE,
        validators=(check_priors, check_expansion),
        fan_out=FanOut("priors", count_priors, "sensitivity:run_prior"),
    ),
    "msu": MethodEntry(
        "msu:run_msu", MSU_STAGE, fan_out=_SCAN._replace(runner_name="msu:scan_piece")
    ),
    "predict": MethodEntry("predict:run_predict", PARTITION_STAGE),
}
_PANEL_METHOD = MethodEntry("panel:run_panel", VERDICT_STAGE, validators=(check_panel_priors,))


def get_method(spec: Spec) -> MethodEntry:
    """Return the entry that runs `spec`. With `responses`, one serves `screen` and `discover`."""
    return _PANEL_METHOD if spec.responses else METHODS[spec.method]


def check_study(study: Study) -> None:
    """Raise InputError if the study's method cannot honour its design or its spec."""
    method = get_method(study.spec)
    if limitation := find_limitation(method.stage, study):
        field, reason = limitation
        value = getattr(study.spec, field)
        remedy = f"set `{field}` to false" if field in INFERRED_FIELDS else f"omit `{field}`"
        raise InputError(
            "unsupported_design",
            f"method {study.spec.method!r} cannot honour `{field}` ({value!r}):"
            f" {reason}; use 'discover' or 'screen', or {remedy} to disregard it",
        )
    for validate in method.validators:
        validate(study)


def count_pieces(study: Study) -> int:
    """Return the number of pieces that a service divides the study into; 1 means undivided."""
    fan_out = get_method(study.spec).fan_out
    return fan_out.count_pieces(study) if fan_out else 1


def get_fan_out(method: Method) -> FanOut:
    """Return the fan-out of a method that has pieces."""
    fan_out = METHODS[method].fan_out
    assert fan_out is not None
    return fan_out
