import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raid_engine import InputError
from raid_engine.msu import (
    discretize,
    entropy,
    gain,
    interaction,
    joint_entropy,
    pattern,
    symmetrical_uncertainty,
)
from tests.engine.msu import reference
from tests.support.shared_data import get_shared_file

# The paper's Tables 6 and 9, a word for each row: low, medium or high st, mc and bf.
TABLE_6 = "lhl mmh hhl hhm lhl mlm hmh mhh llm mlm hhh hmh lll lml lll hhh mlm hlh lml mmm"
TABLE_9 = "lhl mmm hhh hhl lhl mlm hmh mhh llm mll hhh hmm llh lml llh hhh mlm hll lml mmm"
# Table 11's frequencies, for the distinct records from low to high.
FREQUENCIES_1 = [7, 7, 2, 6, 4, 2, 2, 6, 12, 5, 20, 86, 100]
FREQUENCIES_2 = [4, 6, 8, 13, 6, 3, 3, 5, 11, 6, 7, 18, 10]


def parse_rows(table):
    return [tuple(map("lmh".index, encoded_row)) for encoded_row in table.split()]


def list_distinct_rows(table):
    return sorted(set(parse_rows(table)))


def build_truth_table(function, inputs):
    return [(*bits, int(function(bits))) for bits in product([0, 1], repeat=inputs)]


def xor(bits):
    return sum(bits) % 2


def approx_six_decimals(value):
    return pytest.approx(value, abs=5e-7)


@pytest.mark.parametrize(
    ("rows", "weights", "full_msu", "first", "second"),
    [
        (build_truth_table(xor, 2), None, 0.5, 0, 0),
        (build_truth_table(xor, 3), None, 0.333333, 0, 0),
        (build_truth_table(all, 2), None, 0.432870, 0.343711, 0.343711),
        (build_truth_table(any, 2), None, 0.432870, 0.343711, 0.343711),
        (build_truth_table(all, 3), None, 0.204526, 0.178710, 0.178710),
        (build_truth_table(any, 3), None, 0.204526, 0.178710, 0.178710),
        (parse_rows(TABLE_6), None, 0.366691, 0.440542, 0.097317),
        (parse_rows(TABLE_9), None, 0.366691, 0.152188, 0.160557),
        (list_distinct_rows(TABLE_6), None, 0.326465, 0.312070, 0.043249),
        (list_distinct_rows(TABLE_6), FREQUENCIES_1, 0.236828, 0.142243, 0.012268),
        (list_distinct_rows(TABLE_9), None, 0.326465, 0.043249, 0.140829),
        (list_distinct_rows(TABLE_9), FREQUENCIES_2, 0.300573, 0.037369, 0.124312),
    ],
)
def test_msu_and_gain_match_the_paper(rows, weights, full_msu, first, second):
    frame = pd.DataFrame(rows)
    response = frame.columns[-1]
    assert symmetrical_uncertainty(rows, weights) == approx_six_decimals(full_msu)
    assert symmetrical_uncertainty(frame[[0, response]], weights) == approx_six_decimals(first)
    assert symmetrical_uncertainty(frame[[1, response]], weights) == approx_six_decimals(second)
    assert gain(rows, [0, response], weights) == pytest.approx(full_msu - first, abs=1e-6)
    minimum = interaction(rows, weights, on_top_of=2, response=response)
    assert minimum.value == pytest.approx(full_msu - max(first, second), abs=1e-6)
    assert minimum.subset == (int(second > first), response)


def test_tiny_probabilities_of_tables_1_and_2():
    assert symmetrical_uncertainty(
        build_truth_table(xor, 2), [0.25, 1e-80, 1e-80, 0.75]
    ) == approx_six_decimals(0.75)
    assert round(symmetrical_uncertainty(build_truth_table(xor, 3), [1] + [1e-80] * 7), 2) == 0.75


@pytest.mark.parametrize(("response", "table"), [("bf", TABLE_6), ("bf_mod", TABLE_9)])
def test_tables_6_and_9_cell_for_cell(response, table):
    frame = pd.read_csv(get_shared_file("reference/bodyfat.csv"))[["st", "mc", response]]
    encoded_rows = ["".join(cell[0] for cell in row) for row in discretize(frame).to_numpy()]
    assert encoded_rows == table.split()


def test_discretize_uses_cut_points_and_preserves_missing_values_and_text():
    frame = pd.DataFrame({"x": [1, 2, 3, 4, None], "word": list("abcde")})
    binned = discretize(frame, cut_points={"x": [3]})
    assert binned["x"].cat.codes.tolist() == [0, 0, 0, 1, -1]
    assert binned["word"].tolist() == list("abcde")
    assert frame["x"].dtype == float


def test_entropies():
    assert entropy(list("aabc")) == 1.5
    assert entropy(["a", "b", None, "c"], [2, 2, 9, 0]) == 1
    assert joint_entropy(build_truth_table(xor, 3)) == 3


def test_the_gain_can_change_sign_with_a_response():
    rows = [(x, x, y) for x, y in product([0, 1], repeat=2)]
    assert interaction(rows, response=2).value == 0.5
    assert interaction(rows) == (-0.5, (0, 1))


def test_many_levels_need_no_table_of_their_product():
    identifiers = np.arange(20_000)
    assert symmetrical_uncertainty(dict.fromkeys(range(12), identifiers)) == pytest.approx(1)


tables = st.integers(2, 4).flatmap(
    lambda width: st.lists(st.tuples(*[st.integers(0, 3)] * width), min_size=1, max_size=30)
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(tables, st.randoms())
def test_msu_bounds_and_invariances(rows, random):
    value = symmetrical_uncertainty(rows)
    assert 0 <= value <= 1
    expected = pytest.approx(value, abs=1e-12)
    assert reference.compute_msu(rows) == expected
    labels = [random.sample("wxyz", 4) for _ in rows[0]]
    assert (
        symmetrical_uncertainty([[labels[i][c] for i, c in enumerate(r)] for r in rows]) == expected
    )
    assert symmetrical_uncertainty(np.array(rows)[:, ::-1]) == expected
    assert symmetrical_uncertainty(rows * 3) == expected
    records = sorted(set(rows))
    assert symmetrical_uncertainty(records, list(map(rows.count, records))) == expected
    copies = [[row[0]] * len(row) for row in rows]
    varies = len({row[0] for row in rows}) > 1
    assert symmetrical_uncertainty(copies) == pytest.approx(float(varies))


@pytest.mark.parametrize(
    ("rows", "minimum"),
    [
        (parse_rows(TABLE_6), 0.0746),
        (parse_rows(TABLE_9), 0.1712),
        (build_truth_table(xor, 2), 0.5),
    ],
)
def test_the_range_of_a_pattern(rows, minimum):
    actual = pattern(rows, response=2)
    assert actual.counts == [rows.count(record) for record in sorted(set(rows))]
    assert round(actual.lower.value, 4) <= minimum
    for extreme in actual.lower, actual.upper:
        assert max(extreme.frequencies) <= 100.000001 * min(extreme.frequencies)
        assert symmetrical_uncertainty(actual.records, extreme.frequencies) == pytest.approx(
            extreme.value
        )
        least_gain = interaction(actual.records, extreme.frequencies, response=2)
        assert least_gain.value == pytest.approx(extreme.gain)


@pytest.mark.parametrize("function", [xor, all])
def test_no_point_of_a_grid_is_outside_the_range(function):
    rows = build_truth_table(function, 2)
    actual = pattern(rows, max_ratio=9)
    grid = product([1, 3, 9], repeat=4)
    values = [reference.compute_msu(np.repeat(rows, counts, axis=0).tolist()) for counts in grid]
    assert actual.lower.value <= min(values) + 1e-9
    assert actual.upper.value >= max(values) - 1e-9


def test_intrinsic_interaction_requires_minimal_gain_at_the_lower_bound():
    rows = build_truth_table(xor, 2)
    assert pattern(rows, max_ratio=1).intrinsic == 0.5
    assert pattern([(0, 0, 0), (1, 1, 1)]).intrinsic == pytest.approx(1)
    unconstrained = pattern(rows)
    assert interaction(rows, [100, 1, 1, 100]).value < unconstrained.lower.gain
    assert unconstrained.intrinsic is None


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda: symmetrical_uncertainty({"a": [1, 2]}), "too_few_columns"),
        (lambda: symmetrical_uncertainty([(1, None)]), "too_few_rows"),
        (lambda: entropy([1, 2], [1, -1]), "invalid_weights"),
        (lambda: entropy([1, 2], [1]), "invalid_weights"),
        (lambda: gain(build_truth_table(xor, 2), [0, 7]), "unknown_column"),
        (lambda: interaction(build_truth_table(xor, 2), on_top_of=3), "invalid_subset_size"),
        (lambda: pattern(build_truth_table(xor, 2), max_ratio=0.5), "invalid_ratio"),
        (lambda: pattern(np.arange(20_000).reshape(-1, 2)), "too_many_records"),
    ],
)
def test_invalid_input_has_an_error_code(call, code):
    with pytest.raises(InputError) as raised:
        call()
    assert raised.value.code == code


def test_importing_loads_no_numba():
    script = "import sys, raid_engine.msu; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_cut_points_of_an_unknown_column_are_rejected():
    with pytest.raises(InputError, match="did you mean 'dose'"):
        discretize({"dose": [1, 2, 3, 4]}, cut_points={"dos": [2]})


def test_a_weight_that_underflows_adds_no_entropy():
    assert entropy(["a", "b", "c"], [1e300, 1e300, 1e-300]) == 1
