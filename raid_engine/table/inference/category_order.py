"""Merging the spellings of a categorical level, and ordering the levels."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from raid_engine.table.inference.genotypes import map_genotype_spellings
from raid_engine.table.text import normalize_label

# Each scale is in ascending order; a slash separates synonyms of one rank.
_ORDINAL_SCALES = (
    "none/no/zero/absent/control/placebo, very low, low/lo, medium/med/mid/middle/moderate"
    "/intermediate/normal/average, high/hi/elevated, very high",
    "none/no/absent/normal/healthy/asymptomatic, minimal/trace, slight, mild, moderate, marked,"
    " severe, very severe/critical/extreme/profound",
    "none/negative/absent, weak, moderate/medium, strong, very strong",
    "never, rarely/seldom, occasionally, sometimes, often/frequently, usually/very often, always",
    "never, yearly, monthly, weekly, daily",
    "strongly disagree, disagree, somewhat disagree, neutral/undecided/neither"
    "/neither agree nor disagree, somewhat agree, agree, strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "very poor/very bad, poor/bad, fair, average/medium/ok, good, very good, excellent",
    "xs/tiny, small/s, medium/m, large/l/big, xl/very large/extra large, xxl",
    "short, medium, long/tall",
    "young, middle/middle-aged/adult, old/elderly",
    "early, mid/middle/intermediate, late/advanced",
    "cold, cool, mild, warm, hot",
    "underweight, normal/normal weight/healthy, overweight, obese",
    "worse, same/unchanged/no change/stable, better/improved",
    "first, second, third, fourth, fifth",
    "-/neg/negative, +-/±/trace, +/1+, ++/2+, +++/3+, ++++/4+",
)
_BINARY_SCALES = (
    "negative/neg/control/placebo/absent/untreated/before/pre/baseline/none/off,"
    " positive/pos/case/active/drug/present/treated/treatment/after/post/on",
)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_CALENDAR_SCALES = [
    ", ".join(f"{name}/{name[:3]}" for name in names.split()) for names in (_MONTHS, _WEEKDAYS)
]
_ROMAN_NUMERALS = ("0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")

_ABBREVIATED_LEVEL_SETS = ({"yes", "no"}, {"female", "male"}, {"true", "false"})
_HOMOZYGOUS_PATTERN = re.compile(r"(([^\W\d]\d*)[/|]?\2 ?)+|(\w+)[/|]\3|[^\W\d]")

_MAX_RANGE_COUNT = 30
_NUMBER_PATTERN = r"\d+(?:\.\d+)?"
_ROMAN_STAGE_PATTERN = re.compile(r"(?:stage|grade|class|level|phase|nyha)?(0|[ivx]+)([abc]?)")
_NUMBERED_STAGE_PATTERN = re.compile(
    rf"(?:stage|grade|level|dose|week|day|month|visit)({_NUMBER_PATTERN})([abc]?)"
)
_ORDINAL_NUMBER_PATTERN = re.compile(r"(\d+)(?:st|nd|rd|th)[a-z]*")
_ANCHORED_POINT_PATTERN = re.compile(
    r"(-?\d\d?)(?:[-–=:.)(]*([^\W\d]{2}.*))?|([^\W\d]{2}\D*?)\(?(-?\d\d?)\)?"
)
_TITRE_PATTERN = re.compile(r"([<>]?)1:([1-9]\d*)")
_RANGE_PATTERN = re.compile(
    rf"(?P<below><=?|≤|under|below)?(?P<above>>=?|≥|over|above)?[(\[]?(?P<start>-?{_NUMBER_PATTERN})"
    rf"(?P<end>(?:-|–|to|,)-?{_NUMBER_PATTERN}[)\]]?|\+|ormore)?(?:%|[a-z]*)"
)


def map_to_canonical_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label to its most frequent variant in case, spacing or abbreviation (Y, yes)."""
    if genotype_spellings := map_genotype_spellings(counts):
        return genotype_spellings
    groups = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        groups[normalize_label(label)].append(label)
    for words in _ABBREVIATED_LEVEL_SETS:
        if set(groups) <= {*words, *(word[0] for word in words)}:
            for word in words & set(groups):
                groups[word] += groups.pop(word[0], [])
    if set(groups) <= {"true", "false"}:
        return {label: key.title() for key, labels in groups.items() for label in labels}
    return {
        label: label if _is_case_coded_genotype(key, labels, len(groups) == 1) else labels[0]
        for key, labels in groups.items()
        for label in labels
    }


def sort_labels(labels: Sequence[str]) -> tuple[list[str], bool]:
    """Return the sorted labels, and whether that order is ordinal rather than conventional."""
    keys = [re.sub(r"(?<=[a-z])[-_]", "", normalize_label(label)) for label in labels]
    rankers: list[tuple[Callable[[Sequence[str]], list[Any] | None], bool]] = [
        *(
            (ranker, True)
            for ranker in (
                *_SCALE_RANKERS,
                _rank_roman_stages,
                _rank_numbered_stages,
                _rank_titres,
                _rank_ranges,
                _rank_anchored_scale,
            )
        ),
        *((ranker, False) for ranker in _CALENDAR_RANKERS),
    ]
    for ranker, is_ordinal in rankers:
        ranks = ranker(keys)
        if ranks is not None and len(set(ranks)) == len(labels):
            return [label for _, label in sorted(zip(ranks, labels, strict=True))], is_ordinal
    return sorted(labels, key=_build_natural_sort_key), False


def _is_case_coded_genotype(key: str, spellings: Sequence[str], is_only_group: bool) -> bool:
    """Return whether case distinguishes alleles, as in AA, Aa, aa but not in CC, cc, CT."""
    if not _HOMOZYGOUS_PATTERN.fullmatch(key):
        return False
    return is_only_group or not all(map(_HOMOZYGOUS_PATTERN.fullmatch, spellings))


def _build_natural_sort_key(label: str) -> tuple[list[str | float], str]:
    """Return a key that sorts site 2 before site 10."""
    parts = re.split(rf"((?:^-)?{_NUMBER_PATTERN})", label.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)], label


def _build_scale_ranker(scale: str) -> Callable[[Sequence[str]], list[int] | None]:
    ranks = {
        re.sub(r" |(?<=[a-z])-", "", word): rank
        for rank, words in enumerate(scale.split(", "))
        for word in words.split("/")
    }
    return lambda keys: [ranks[key] for key in keys] if set(keys) <= set(ranks) else None


_SCALE_RANKERS = [_build_scale_ranker(scale) for scale in (*_ORDINAL_SCALES, *_BINARY_SCALES)]
_CALENDAR_RANKERS = [_build_scale_ranker(scale) for scale in _CALENDAR_SCALES]


def _match_all(pattern: re.Pattern[str], keys: Sequence[str]) -> list[re.Match[str]]:
    matches = [match for key in keys if (match := pattern.fullmatch(key))]
    return matches if len(matches) == len(keys) else []


def _rank_roman_stages(keys: Sequence[str]) -> list[tuple[int, str]] | None:
    return [
        (_ROMAN_NUMERALS.index(match[1]), match[2])
        for match in _match_all(_ROMAN_STAGE_PATTERN, keys)
        if match[1] in _ROMAN_NUMERALS
    ] or None


def _rank_numbered_stages(keys: Sequence[str]) -> list[tuple[float, str]] | None:
    ranks = [(float(match[1]), match[2]) for match in _match_all(_NUMBERED_STAGE_PATTERN, keys)]
    return (
        ranks
        or [(float(match[1]), "") for match in _match_all(_ORDINAL_NUMBER_PATTERN, keys)]
        or None
    )


def _rank_titres(keys: Sequence[str]) -> list[tuple[int, int]] | None:
    censoring_signs = {"<": -1, "": 0, ">": 1}
    return [
        (int(match[2]), censoring_signs[match[1]]) for match in _match_all(_TITRE_PATTERN, keys)
    ] or None


def _rank_ranges(keys: Sequence[str]) -> list[tuple[float, int]] | None:
    """Rank <18, 18-65, >65 or 0, 1, 2, 3+, but not measurements with some censored values."""
    matches = _match_all(_RANGE_PATTERN, keys)
    interval_count = sum(bool(match["end"]) for match in matches)
    point_values = [
        match["start"]
        for match in matches
        if not (match["end"] or match["below"] or match["above"])
    ]
    has_only_counts = all(start.isdecimal() and len(start) == 1 for start in point_values)
    if (
        not matches
        or (point_values and not (interval_count and has_only_counts))
        or len(matches) > _MAX_RANGE_COUNT
    ):
        return None
    return [
        (float(match["start"]), bool(match["above"]) - bool(match["below"])) for match in matches
    ]


def _rank_anchored_scale(keys: Sequence[str]) -> list[int] | None:
    """Rank a rating scale with labels at its ends only: 1 - Not at all, 2, ..., Very much (7)."""
    matches = _match_all(_ANCHORED_POINT_PATTERN, keys)
    ranks = [int(match[1] or match[4]) for match in matches]
    labelled = {rank for rank, match in zip(ranks, matches, strict=True) if match[2] or match[3]}
    if not 0 < len(labelled) < len(ranks) or not labelled & {min(ranks), max(ranks)}:
        return None
    # A wider step suggests a code, as in 1, 2, 3, 9 - Unknown.
    return ranks if all(high - low <= 2 for low, high in pairwise(sorted(ranks))) else None
