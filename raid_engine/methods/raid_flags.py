"""Flagging, ranking and describing sets by the RAID paper's own criterion."""

from collections.abc import Iterable, Sequence

from raid_engine.compute.monte_carlo import MCSE_MARGIN
from raid_engine.formatting import format_set
from raid_engine.result import Interaction
from raid_engine.result.partition import Predictive, Rule
from raid_engine.spec import Spec

_MAX_SETS_IN_SUMMARY = 3


def is_flagged(rule: Rule | None, test: Predictive | None, spec: Spec, shift: float = 0) -> bool:
    """Apply the criterion, with both estimates moved `shift` standard errors towards a flag."""
    if rule is None or test is None:
        return False
    return (
        rule.probability + shift * (rule.mcse or 0) >= spec.rules.min_probability
        and test.p_value - shift * (test.p_value_mcse or 0) <= spec.test.cutoff
    )


def is_borderline(rule: Rule | None, test: Predictive | None, spec: Spec) -> bool:
    return is_flagged(rule, test, spec, MCSE_MARGIN) != is_flagged(rule, test, spec, -MCSE_MARGIN)


def rank_by_flag(rows: Iterable[Interaction]) -> list[Interaction]:
    """Sort flagged sets first, and pairs before triples, which inherit any pair's flag.

    p-values tie at their floor, so the test's Bayes factor orders the flagged sets.
    """

    def get_sort_key(row: Interaction) -> tuple[float, ...]:
        log_bayes_factor = row.predictive.log_bayes_factor if row.predictive else 0.0
        probability = row.rule.probability if row.rule else 0.0
        if row.flagged:
            return 0, -(row.priors_flagged or 0), len(row.variables), -log_bayes_factor
        return 1, row.predictive is None, len(row.variables), -probability

    return sorted(rows, key=get_sort_key)


def describe_flags(rows: Sequence[Interaction], response: str, is_precise: bool) -> str:
    flagged = [format_set(row.variables) for row in rows if row.flagged]
    text = f"RAID flags no set of covariates as acting on {response}."
    if flagged:
        count = f"{len(flagged)} sets, led by" if len(flagged) > 1 else "one set,"
        text = (
            f"RAID flags {count} {', '.join(flagged[:_MAX_SETS_IN_SUMMARY])}."
            f" A flag says that {response} differs"
            " between the set's cells, which one covariate's own effect is enough to cause."
        )
    if borderline_count := sum(bool(row.borderline) for row in rows):
        text += f" Sets within Monte Carlo error of a flag's threshold: {borderline_count}."
    return text if is_precise else f"{text} The sampler did not converge."
