from hypothesis import given, settings
from hypothesis import strategies as st

from raid_engine.report.figures.axis import Axis, Scale

magnitudes = st.floats(1e-30, 1e30)


@settings(derandomize=True, deadline=None)
@given(st.lists(magnitudes, min_size=1, max_size=3), st.sampled_from(["linear", "negative", "log"]))
def test_axis_contains_its_values_and_has_distinct_ticks(values, kind):
    if kind == "negative":
        values, kind = [-value for value in values], "linear"
    axis = Axis.from_values(values, kind)
    ticks = dict(axis.get_ticks())
    assert all(axis.low <= value <= axis.high for value in [*values, *ticks])
    assert 2 <= len(set(ticks.values())) == len(ticks) <= 7


def test_values_map_to_pixels_and_are_clipped():
    assert Axis(1, 100, "log").to_fraction(10) == Axis(-2, 6).to_fraction(2) == 0.5
    assert Axis(0, 99, "log", 1).to_fraction(9) == 0.5
    assert [Scale(Axis(0, 10), 100, 0).to_pixel(value) for value in (-5, 8, 11)] == [100, 20, 0]


def test_log_ticks_include_one_and_a_shifted_axis_includes_zero():
    assert 1 in dict(Axis(0.003, 4e7, "log").get_ticks())
    ticks = Axis.from_values([0, 2000], "log", 1).get_ticks()
    assert [label for _, label in ticks] == ["0", "1", "10", "100", "1,000"]
