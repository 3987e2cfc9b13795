"""A table and a spec, checked against each other."""

from raid_engine.study.builder import build_study
from raid_engine.study.study import MIN_ROWS, Study

__all__ = ["MIN_ROWS", "Study", "build_study"]
