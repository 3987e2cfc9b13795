"""The models of a result, one module for each stage's part."""

from raid_engine.result.analysis import Outcome, Result
from raid_engine.result.interaction import Interaction

__all__ = ["Interaction", "Outcome", "Result"]
