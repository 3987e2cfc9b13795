"""Findings in words: what changes, where, and by how much."""

from collections.abc import Sequence

from raid_engine.formatting import (
    format_arm,
    format_change,
    format_measure,
    format_percent,
    format_set,
    join_names,
    pluralize_noun,
)
from raid_engine.result import Interaction
from raid_engine.result.effects import FittedCurves, TreatmentEffect
from raid_engine.result.verdict import Comparison, Contrast, Coverage, MainEffect
from raid_engine.study import Study
from raid_engine.verdict.summary.moments import MomentDifference

_MAX_NAMES_IN_SUMMARY = 3
_SMALL_SAMPLE_SIZE = 100


def describe_row(
    row: Interaction,
    study: Study,
    active_names: Sequence[str],
    scale_phrase: str,
    detail: str | None,
) -> str:
    names, response = join_names(row.variables), study.y
    if row.too_sparse:
        units = "rows in common" if study.observations.cluster is None else "clusters"
        return f"{names} have too few {units}, or overlap too much, to be tested."
    qualifier = {2: "", 3: " beyond their pairs"}.get(len(row.variables), " beyond their subsets")
    if row.verdict == "main_effects":
        verb = "matters" if len(active_names) == 1 else "matter"
        lead = f"{join_names(active_names)} {verb} for {response.name}"
        subject = "they" if active_names == row.variables else names
        return f"{lead}, with no evidence that {subject} interact{qualifier}."
    if row.verdict == "none":
        return f"There is no evidence that {names} interact{qualifier}."
    target = (
        response.name
        if response.is_categorical or study.observations.event is not None
        else f"the {join_names(row.affects or [])} of {response.name}"
    )
    claim = {
        "interaction": f"{names} act together on {target}",
        "suggestive": f"{names} may act together on {target}, though the evidence falls short",
        "scale_dependent": f"{names} act together on {target} when it is taken {scale_phrase}",
    }[str(row.verdict)]
    proxies = (
        f"; the data cannot rule out {join_names(row.proxies)} in place of one"
        if row.proxies
        else ""
    )
    return f"{claim}: {detail}{proxies}." if detail else f"{claim}{proxies}."


def includes_null(contrast: Contrast) -> bool:
    """Return whether the interval includes a difference of 0, or a ratio of 1."""
    return contrast.interval[0] <= (contrast.measure != "mean_difference") <= contrast.interval[1]


def describe_contrast(contrast: Contrast, subject: str) -> str:
    first, *middle, last = contrast.comparisons
    is_ratio = contrast.measure != "mean_difference"
    verb = "is multiplied by" if is_ratio else "changes by"
    if middle:
        lead = f"when {join_names(list(map(_describe_comparison, middle)))},"
        lead += f" the effect of {first.variable}"
        lead += f" ({first.other} against {first.baseline}) on {subject} {verb}"
    else:
        verb = verb.replace("is", "are") if contrast.measure == "odds_ratio" else verb
        lead = f"when {_describe_comparison(first)}, {subject} {verb}"
    before, after = ("+" * (e > 0 and not is_ratio) + _format_value(e) for e in contrast.effects)
    low, high = map(_format_value, contrast.interval)
    caveat = ", though no one comparison shows it clearly" if includes_null(contrast) else ""
    return (
        f"{lead} {before} where {last.variable} is {last.baseline}, but by {after} where it is"
        f" {last.other} (a {'ratio' if is_ratio else 'difference'} of"
        f" {_format_value(contrast.estimate)}, 95% interval {low} to {high}){caveat}"
    )


def describe_slopes(curves: FittedCurves) -> str | None:
    """Return None unless lines fit, and the interval of their contrast excludes no difference."""
    contrast, is_ratio = curves.slope_contrast, curves.measure != "mean_difference"
    if contrast is None or contrast.interval[0] <= is_ratio <= contrast.interval[1]:
        return None
    slopes = {curve.levels[0]: curve.slope.estimate for curve in curves.series if curve.slope}
    before, after, estimate, low, high = map(
        format_change if is_ratio else _format_value,
        [slopes[contrast.baseline], slopes[contrast.other], contrast.estimate, *contrast.interval],
    )
    quantity = "odds" if curves.measure == "odds_ratio" else curves.quantity.rpartition("_")[2]
    return (
        f"each unit of {curves.variable} changes the {quantity} by {before} where {curves.by[0]} is"
        f" {contrast.baseline}, but by {after} where it is {contrast.other} (a difference of"
        f" {estimate}, 95% interval {low} to {high})"
    )


def describe_moment_difference(difference: MomentDifference) -> str:
    is_greater = difference.inside > difference.outside
    if difference.moment == "skewness":
        predicate = f"leans more to {'high' if is_greater else 'low'} values"
    else:
        predicate = "has heavier tails" if is_greater else "is flatter or more two-peaked"
    values = f"{difference.moment} {difference.inside:.1f} against {difference.outside:.1f}"
    cell = join_names([f"{variable} is {label}" for variable, label in difference.conditions])
    return f"where {cell}, its distribution {predicate} than elsewhere ({values})"


def describe_screen(
    rows: Sequence[Interaction],
    main_effects: Sequence[MainEffect],
    coverage: Coverage,
    study: Study,
    searched_counts: tuple[int, int],
) -> str:
    """`searched_counts` are the testable pairs and the searched triples that may be reported."""
    name, alpha, sparse_count = study.y.name, study.spec.alpha, coverage.pairs_too_sparse

    def list_sets(verdict: str) -> list[str]:
        return [format_set(row.variables) for row in rows if row.verdict == verdict]

    other_sections = {
        "Depending on the response's scale": list_sets("scale_dependent"),
        "Suggestive only": list_sets("suggestive"),
    }
    significant = [
        row for row in rows if row.verdict == "suggestive" and (row.p_adjusted or 1) <= alpha
    ]
    is_empty = not (significant or list_sets("interaction") or list_sets("scale_dependent"))
    if interactions := list_sets("interaction"):
        count = pluralize_noun(len(interactions), "interaction")
        parts = [f"Found {count} for {name}: {_join_first_names(interactions)}."]
    elif dependent := other_sections.pop("Depending on the response's scale"):
        count = pluralize_noun(len(dependent), "scale-dependent interaction")
        parts = [
            f"Found {count} for {name}: {_join_first_names(dependent)}.",
            "No set interacts clearly on every scale.",
        ]
    elif significant:
        parts = [
            f"{format_set(significant[0].variables)} is significant for {name},"
            " but a correlated set may be the one that interacts."
        ]
    elif searched_counts[0] <= 0:
        parts = [f"Nothing can be said about interactions for {name}."]
    else:
        parts = _describe_absence(study, coverage, *searched_counts)
    if sparse_count:
        units = "rows" if study.observations.cluster is None else "clusters or rows"
        parts.append(
            f"{pluralize_noun(sparse_count, 'pair')} had too few {units},"
            " or overlapped too much, to test."
        )
    if is_empty and (size := coverage.detectable_effect_size):
        parts.append(
            f"A pair would need to explain about {format_percent(max(size, 0.001))} of the"
            " remaining variation to be found 4 times in 5."
        )
    other_sections["Main effects"] = [effect.variable for effect in main_effects]
    parts += [
        f"{heading}: {_join_first_names(names)}."
        for heading, names in other_sections.items()
        if names
    ]
    return " ".join(parts)


def _describe_absence(
    study: Study, coverage: Coverage, pair_count: int, triple_count: int
) -> list[str]:
    searched, data = pluralize_noun(pair_count, "pair"), study.observations
    if triple_count and not coverage.pairs_too_sparse:
        searched += f" and {pluralize_noun(triple_count, 'triple')}"
    parts = [f"No interaction was found for {study.y.name} in {searched} of covariates."]
    if data.unit_count < _SMALL_SAMPLE_SIZE:
        units = pluralize_noun(data.unit_count, "row" if data.cluster is None else "cluster")
        parts.append(f"With only {units}, even a strong one could be missed.")
    return parts


def describe_overall_effects(
    effects: Sequence[TreatmentEffect], treatment: str, control: str
) -> list[str]:
    """Return the first few arms' overall effects, and the scope of the search."""
    clauses = [
        f"{format_arm(treatment, effect.arm)} against {format_arm(treatment, control)},"
        f" {format_measure(effect.measure)}"
        f"{f' (of {effect.outcome})' if effect.outcome else ''} {_format_value(effect.estimate)}"
        f" (95% interval {' to '.join(map(_format_value, effect.interval))})"
        for effect in effects
        if effect.variable is None and effect.estimate is not None and effect.interval
    ]
    if len(clauses) > _MAX_NAMES_IN_SUMMARY:
        clauses[_MAX_NAMES_IN_SUMMARY:] = [f"and {len(clauses) - _MAX_NAMES_IN_SUMMARY} more"]
    sentences = [f"Overall treatment effect: {'; '.join(clauses)}."] if clauses else []
    return [*sentences, f"Only interactions with {treatment} are reported."]


def _format_value(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def _describe_comparison(comparison: Comparison) -> str:
    return f"{comparison.variable} is {comparison.other} rather than {comparison.baseline}"


def _join_first_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_NAMES_IN_SUMMARY
    return join_names(
        [*names[:_MAX_NAMES_IN_SUMMARY], f"{omitted_count:,} more"] if omitted_count > 1 else names
    )
