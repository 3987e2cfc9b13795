"""Which of the nominated sets a result lists, and which go on to the predictive test."""

from collections.abc import Sequence
from typing import NamedTuple

from raid_engine.compute.monte_carlo import MCSE_MARGIN
from raid_engine.result.partition import Rule
from raid_engine.schema import Note
from raid_engine.spec import Spec

MAX_COVARIATES_FOR_TRIPLES = 50
_MAX_TESTED = 250


class Selection(NamedTuple):
    """Each set is a tuple of ascending covariate indices."""

    listed: dict[tuple[int, ...], Rule | None]
    """None where rules of that length were not counted."""
    tested: list[tuple[int, ...]]
    notes: list[Note]

    @property
    def max_mcse(self) -> float:
        return max((rule.mcse or 0 for rule in self.listed.values() if rule), default=0.0)


def should_count_triples(spec: Spec, covariate_count: int) -> bool:
    return spec.max_order > 2 and covariate_count <= MAX_COVARIATES_FOR_TRIPLES


def select_sets(
    rules: dict[tuple[int, ...], Rule], names: list[str], sets: Sequence[Sequence[str]], spec: Spec
) -> Selection:
    """Select every probable or named set for testing, and list up to `max_results` others.

    A rule counts as probable if it is within Monte Carlo error of `rules.min_probability`.
    """
    named = [
        tuple(sorted(map(names.index, set_names)))
        for set_names in sets
        if set(set_names) <= set(names)
    ]
    required = {index for index, name in enumerate(names) if name in spec.involving}
    eligible = [s for s in rules if not spec.involving or required.intersection(s)]
    probable = [
        s
        for s in eligible
        if rules[s].probability + MCSE_MARGIN * (rules[s].mcse or 0) >= spec.rules.min_probability
    ]
    notes, max_tested = [], max(_MAX_TESTED, spec.max_results)
    if len(probable) > max_tested:
        message = (
            f"{len(probable):,} sets have probable rules; the leading {max_tested} were tested,"
        )
        notes.append(Note(code="too_many_rules", message=f"{message} pairs first."))
    if 1 / (1 + spec.test.permutations) > spec.test.cutoff:
        message = f"No set can be flagged: {spec.test.permutations} permutations cannot give a"
        message += f" p-value as low as the cutoff, {spec.test.cutoff:g}."
        notes.append(Note(code="too_few_permutations", message=message))
    triples = should_count_triples(spec, len(names))
    if spec.max_order > 2 and not triples:
        message = f"Three-way rules are counted for up to {MAX_COVARIATES_FOR_TRIPLES} covariates."
        notes.append(Note(code="pairs_only", message=f"{message} Name triples in `sets`."))
    tested = list(dict.fromkeys(named + sorted(probable, key=len)[:max_tested]))
    zero_probability = Rule(probability=0.0, mcse=0.0)
    listed = {
        s: rules.get(s, zero_probability if len(s) <= 2 + triples else None)
        for s in tested + eligible[: spec.max_results]
    }
    return Selection(listed, tested, notes)
