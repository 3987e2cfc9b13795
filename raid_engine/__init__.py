"""A table and a spec in, ranked interactions out.

Each name is imported on first use, so that `raid --version` loads no library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raid_engine.version import __version__

if TYPE_CHECKING:
    from raid_engine.errors import InputError
    from raid_engine.methods.dispatch import analyze, execute
    from raid_engine.msu import (
        discretize,
        entropy,
        gain,
        interaction,
        joint_entropy,
        pattern,
        symmetrical_uncertainty,
    )
    from raid_engine.result import Outcome, Result
    from raid_engine.spec import Spec
    from raid_engine.table import ReadOptions, Table, read_table

__all__ = [
    "InputError",
    "Outcome",
    "ReadOptions",
    "Result",
    "Spec",
    "Table",
    "__version__",
    "analyze",
    "discretize",
    "entropy",
    "execute",
    "gain",
    "interaction",
    "joint_entropy",
    "pattern",
    "read_table",
    "symmetrical_uncertainty",
]
_MODULE_BY_NAME = {
    "InputError": "errors",
    "Spec": "spec",
    **dict.fromkeys(["Outcome", "Result"], "result"),
    **dict.fromkeys(["ReadOptions", "Table", "read_table"], "table"),
    **dict.fromkeys(["analyze", "execute"], "methods.dispatch"),
}
"""The other names of `__all__` are those of `msu`."""


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or the type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name in ("msu", "table"):
            return import_module(f"{__name__}.{name}")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME.get(name, 'msu')}"), name)
