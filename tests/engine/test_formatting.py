import pytest

from raid_engine.formatting import format_number, format_p_value, format_percent


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (format_number(41785.2), "41,785"),
        (format_number(999.7), "1,000"),
        (format_number(-0.012345), "−0.0123"),
        (format_number(None), "–"),
        (format_p_value(0.0432), "0.043"),
        (format_p_value(3.14e-5), "3.1e−5"),
        (format_p_value(0.0), "< 1e−300"),
        (format_percent(0.0004), "< 0.1%"),
        (format_percent(0.033), "3.3%"),
    ],
)
def test_numbers_are_formatted_for_readers(actual, expected):
    assert actual == expected
