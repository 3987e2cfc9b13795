"""Recognizing a column of diploid genotypes: its equivalent spellings and its no-calls."""

import re
from collections import defaultdict
from collections.abc import Collection
from unicodedata import normalize

_ALLELE = r"[ACGT]+|[-+ID0-3]|ins|del|wt|ko|mut|fl(?:ox)?|[eε][2-4]"
_GENOTYPE_PATTERN = re.compile(
    rf"({_ALLELE}) ?[/|:_ ] ?({_ALLELE})|([ACGTID])([ACGTID])|([A-Z])/?(\5)", re.I
)
_NO_CALL_PATTERN = re.compile(
    r"([N0?.X-])[/|:_ ]?\1|[0N]|NC|no[ _-]?call|undetermined|undet\.?|fail(ed)?", re.I
)
_MAX_ALLELE_COUNT = 3


def find_no_calls(labels: set[str]) -> set[str]:
    """Return the labels, such as NN or 0 0, that mark failed calls among genotypes."""
    no_calls = set(filter(_NO_CALL_PATTERN.fullmatch, labels))
    if not no_calls or not (alleles := _parse_genotypes(labels - no_calls)):
        return set()
    if all(first == second for first, second in alleles.values()):
        return set()  # Without a heterozygote, PP and NN are just two labels.
    # 0/0 is a genotype beside 0/1, and -/- is one beside +/-.
    symbols = {allele for pair in alleles.values() for allele in pair}
    return {label for label in no_calls if not symbols & set(label)}


def map_genotype_spellings(labels: Collection[str]) -> dict[str, str] | None:
    """Map AG, GA and G/A to the first of them in sort order; None if these are not genotypes."""
    if not (alleles := _parse_genotypes(labels)):
        return None
    spellings = defaultdict(list)
    for label, pair in alleles.items():
        spellings[pair].append(label)
    return {label: min(spellings[pair]) for label, pair in alleles.items()}


def _parse_genotypes(labels: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Return each label's sorted alleles, or an empty dict unless all are one locus's genotypes.

    A homozygote is required, because TC and CT alone may be the sequences of a crossover trial.
    """
    alleles = {}
    for label in labels:
        if not (match := _GENOTYPE_PATTERN.fullmatch(normalize("NFKC", label).removesuffix("."))):
            return {}
        alleles[label] = [group for group in match.groups() if group]
    # In AA, Aa and aa, the case is the allele.
    if len({allele.upper() for pair in alleles.values() for allele in pair}) > 1:
        alleles = {label: [allele.upper() for allele in pair] for label, pair in alleles.items()}
    has_homozygote = any(first == second for first, second in alleles.values())
    allele_count = len({allele for pair in alleles.values() for allele in pair})
    # DD, LL and MM are no locus: any letter is an allele only if it is the only letter.
    letters = {allele.upper() for pair in alleles.values() for allele in pair}
    has_known_alleles = len(letters) == 1 or all(
        re.fullmatch(_ALLELE, letter, re.I) for letter in letters
    )
    if not has_homozygote or not has_known_alleles or allele_count > _MAX_ALLELE_COUNT:
        return {}
    return {label: tuple(sorted(pair)) for label, pair in alleles.items()}
