"""The arms of a trial: validation of `treatment`, and the default `control`."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study.binning import bin_variable
from raid_engine.table import Variable
from raid_engine.table.text import quote_values
from raid_engine.table.variable import find_level_indices

MAX_ARMS = 12

_CONTROL_PATTERNS = (
    r"\b(placebo|pbo|sham|vehicle|saline)\b",
    r"\b(control|ctrl|ctl|cont|comparator|reference)\b",
    r"\b(untreated|none|no|false|usual|standard|soc|observation|obs|wait ?list)\b",
)
"""Labels of a control arm. The first pattern that matches any arm decides."""


class ResolvedTreatment(NamedTuple):
    spec: Spec
    """With `control` filled in, and the treatment in `involving`."""
    arms: Variable
    """Categorical. Unless it is ordinal, its first level is the control."""
    notes: list[Note]


def resolve_treatment(spec: Spec, variable: Variable | None) -> ResolvedTreatment:
    """`variable` is the covariate that `spec.treatment` names; None if it is constant."""
    if variable is None:
        detail = f"treatment: {spec.treatment!r} has fewer than 2 arms on the rows in use"
        raise InputError("too_few_arms", detail)
    arms, notes = _convert_to_arms(variable), []
    if spec.control is None:
        index, reason = _infer_control(arms, is_order_given=arms.name in spec.levels)
        message = f"The control arm of {arms.name!r} is {arms.levels[index]!r}, {reason}."
        message += " Set `control` to compare with another."
        notes.append(Note(code="control_inferred", message=message, columns=[arms.name]))
    else:
        index = _find_control(arms, spec.control)
    involving = list(dict.fromkeys([*spec.involving, arms.name]))
    spec = spec.model_copy(update={"control": arms.levels[index], "involving": involving})
    if arms.kind != "ordinal":
        arms = arms.select_levels(sorted(range(len(arms.levels)), key=lambda i: i != index))
    return ResolvedTreatment(spec, arms, notes)


def _convert_to_arms(variable: Variable) -> Variable:
    """Take each distinct value of a numeric column, such as a dose, as an arm."""
    arm_count = len(np.unique(variable.values[~np.isnan(variable.values)]))
    if arm_count > MAX_ARMS:
        detail = f"treatment: {variable.name!r} has {arm_count:,} distinct values, and a trial may"
        remedy = "for a continuous exposure use `involving`"
        raise InputError("too_many_arms", f"{detail} have {MAX_ARMS} arms; {remedy}")
    arms = bin_variable(variable, MAX_ARMS).variable
    return replace(arms, kind="binary") if arm_count == len(arms.levels) == 2 else arms


def _infer_control(arms: Variable, is_order_given: bool) -> tuple[int, str]:
    """Return the index of the default control, and the reason for it."""
    if is_order_given:
        return 0, "the first of its `levels`"
    labels = [re.sub(r"[\W\d_]+", " ", level.casefold()) for level in arms.levels]
    for pattern in _CONTROL_PATTERNS:
        # In "drug + placebo" against "placebo", the shorter label is the control.
        if matches := [index for index, label in enumerate(labels) if re.search(pattern, label)]:
            return min(matches, key=lambda index: len(labels[index])), "by its name"
    return 0, "its first level"


def _find_control(arms: Variable, control: object) -> int:
    (index,) = find_level_indices(arms.levels, [control])
    if index is None:
        hint = suggest_closest_name(str(control), arms.levels)
        detail = f"control: {arms.name!r} has no arm {quote_values([control])} on the rows in use"
        raise InputError(
            "unknown_level", detail + (hint or f"; it has {quote_values(arms.levels, MAX_ARMS)}")
        )
    return index
