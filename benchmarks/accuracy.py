"""Power and false alarms of `screen`, and of `raid`, a linear model and InterpretML's FAST.

python -m benchmarks.accuracy [--datasets 200] [--groups GROUP ...] [--only WORD ...] [--by METHOD]
"""

import argparse
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from benchmarks.design_scenarios import CENSORED, DEPENDENT
from benchmarks.genotypes import GENOTYPES
from benchmarks.scale_scenarios import OTHER_SCALE, SMALL
from benchmarks.scenarios import ADDITIVE, PAPER, PLANTED, Scenario
from benchmarks.tables import print_header, print_row
from raid_engine import analyze

ALPHA = 0.05
GROUPS = {
    "paper": PAPER,
    "additive": ADDITIVE,
    "planted": PLANTED,
    "dependent": DEPENDENT,
    "censored": CENSORED,
    "scale": OTHER_SCALE,
    "small": SMALL,
    "genotypes": GENOTYPES,
}
SCENARIOS = {name: scenario for group in GROUPS.values() for name, scenario in group.items()}
Sets = dict[frozenset[str], str]
"""The verdict of each set that a method reports."""


class Rates(NamedTuple):
    """Proportions of data sets."""

    power: float
    """In which the true set is an `interaction`."""
    found: float
    """In which it is that or `scale_dependent`."""
    false_alarms: float
    """With any other `interaction`."""
    other_findings: float
    """With any other `interaction` or `scale_dependent`."""


def find_by_screen(frame: pd.DataFrame, scenario: Scenario) -> Sets:
    result = analyze(frame, {"response": "y", "method": "screen", **scenario.spec}, threads=1)
    rows = (row for row in result.interactions if row.verdict in ("interaction", "scale_dependent"))
    return {frozenset(row.variables): row.verdict for row in rows}


def find_by_raid(frame: pd.DataFrame, scenario: Scenario) -> Sets:
    """The pairs that the published procedure flags."""
    result = analyze(frame, {"response": "y", "method": "raid", "max_order": 2, **scenario.spec})
    return {frozenset(row.variables): "interaction" for row in result.interactions if row.flagged}


def find_by_linear_model(frame: pd.DataFrame, _scenario: Scenario) -> Sets:
    """Linear main effects and one product at a time: t tests, Bonferroni, mean imputation."""
    table = pd.get_dummies(frame, drop_first=True, dtype=float)
    table = (table - table.mean()).fillna(0)
    y = table.pop(table.columns[table.columns.str.startswith("y")][0]).to_numpy()
    table = table.loc[:, table.columns.str.startswith("X")]
    names, x = np.array([name.split("_")[0] for name in table]), table.to_numpy()
    first, second = np.nonzero(names[:, None] < names)
    mains = np.linalg.qr(np.column_stack([np.ones(len(y)), x]))[0]
    z = x[:, first] * x[:, second]
    z, y = z - mains @ (mains.T @ z), y - mains @ (mains.T @ y)
    explained = np.square(y @ z) / (np.square(z).sum(axis=0) + 1e-9)
    df = len(y) - mains.shape[1] - 1
    reported = 2 * stdtr(df, -np.sqrt(df * explained / (y @ y - explained))) < ALPHA / len(first)
    pairs = zip(names[first[reported]], names[second[reported]], strict=True)
    return dict.fromkeys(map(frozenset, pairs), "interaction")


def find_by_fast(frame: pd.DataFrame, _scenario: Scenario) -> Sets:
    """FAST makes no decision, so this is the pair that it ranks first."""
    from interpret.utils import measure_interactions

    x = frame.drop(columns="y")
    pair, _ = measure_interactions(x, frame["y"])[0]
    return {frozenset(x.columns[list(pair)]): "interaction"}


FINDERS = {
    "screen": find_by_screen,
    "raid": find_by_raid,
    "linear": find_by_linear_model,
    "fast": find_by_fast,
}


def draw_dataset(name: str, scenario: Scenario, seed: int, index: int) -> pd.DataFrame:
    return scenario.draw(np.random.default_rng([seed, zlib.crc32(name.encode()), index]))


def _run_finder(find, name: str, seed: int, index: int) -> Sets:
    return find(draw_dataset(name, SCENARIOS[name], seed, index), SCENARIOS[name])


def measure_rates(find, name: str, count: int, seed: int = 0, map_function=map) -> Rates:
    outcomes = []
    for sets in map_function(partial(_run_finder, find, name, seed), range(count)):
        verdict = sets.pop(SCENARIOS[name].truth, None)
        outcomes.append(
            [verdict == "interaction", bool(verdict), "interaction" in sets.values(), bool(sets)]
        )
    return Rates(*np.mean(outcomes, axis=0).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=20, help="of each scenario")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--only", nargs="+", default=[""], help="scenarios with one of these words")
    parser.add_argument("--by", choices=FINDERS, default="screen")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        for group in options.groups:
            print_header(
                group, "Data sets", "Power", "Found", "False alarms", "With `scale_dependent`"
            )
            for name, scenario in GROUPS[group].items():
                if any(word in name for word in options.only) and (
                    count := options.datasets // scenario.cost
                ):
                    rates = measure_rates(
                        FINDERS[options.by],
                        name,
                        count,
                        options.seed,
                        partial(pool.map, chunksize=5),
                    )
                    cells = [f"{rate:.3f}" for rate in rates]
                    print_row(name, count, *(cells if scenario.truth else ["", "", *cells[2:]]))


if __name__ == "__main__":
    main()
