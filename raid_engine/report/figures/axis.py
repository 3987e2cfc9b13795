"""A plot axis, its ticks, and its mapping to pixels."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from raid_engine.formatting import count_significant_digits, format_fixed, format_number

AxisKind = Literal["linear", "percent", "log"]

_MAX_TICKS = 6
_MARGIN = 0.04


class Axis(NamedTuple):
    low: float
    high: float
    kind: AxisKind = "linear"
    shift: float = 0
    """A log axis is even in log(value + `shift`), so that it can include 0."""

    @classmethod
    def from_values(
        cls, values: Sequence[float], kind: AxisKind = "linear", shift: float = 0
    ) -> Self:
        low, high = min(values, default=1), max(values, default=1)
        if kind == "log":
            low, high = low + shift, high + shift
            factor = max(1.001, (high / low) ** _MARGIN)
            return cls(low / factor - shift, high * factor - shift, kind, shift)
        margin = _MARGIN * (high - low if high - low > 1e-12 * abs(high) else abs(high) or 1)
        return cls(low - margin, high + margin, kind)

    def to_fraction(self, value: float) -> float:
        """Return the position of `value` along the axis, clipped to 0 and 1."""
        value = min(max(value, self.low), self.high)
        if self.kind == "log":
            low = self.low + self.shift
            return math.log((value + self.shift) / low, (self.high + self.shift) / low)
        return (value - self.low) / (self.high - self.low)

    def get_ticks(self) -> list[tuple[float, str]]:
        """Return round tick values with their labels."""
        if self.low < self.shift < self.high and self.shift:
            ticks = Axis(self.shift, self.high, "log").get_ticks()
            return [(0, "0")] * (self.low <= 0) + ticks
        if self.kind == "log" and self.high > 6 * self.low:
            values = [
                v for v in _list_round_values(self.low, self.high) if self.low <= v <= self.high
            ]
            if len(values) > _MAX_TICKS + 1:  # then powers of ten, of which 1 is always one
                powers = range(
                    math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1
                )
                stride = math.ceil(len(powers) / _MAX_TICKS)
                values = [10.0**power for power in powers if power % stride == 0]
            return [(value, format_number(value)) for value in values]
        min_step = (self.high - self.low) / _MAX_TICKS
        step = next(
            value for value in _list_round_values(min_step, 10 * min_step) if value >= min_step
        )
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        digits = count_significant_digits(max(-self.low, self.high), step)
        scale, unit = (100, "%") if self.kind == "percent" else (1, "")
        return [(k * step, format_number(k * step * scale, digits) + unit) for k in steps]

    def format_value(self, value: float) -> str:
        """Format `value` to about a thousandth of the axis range, so that a column aligns."""
        decimal_count = 3 - math.floor(math.log10(self.high - self.low))
        if -5 <= decimal_count <= 5:
            return format_fixed(value, max(0, decimal_count))
        return format_number(value, count_significant_digits(value, self.high - self.low) + 1)


class Scale(NamedTuple):
    axis: Axis
    start: float
    end: float
    """The pixel coordinates of `axis.low` and of `axis.high`."""

    def to_pixel(self, value: float) -> float:
        return self.start + (self.end - self.start) * self.axis.to_fraction(value)


def _list_round_values(low: float, high: float) -> list[float]:
    """Return 1, 2 and 5 times the powers of ten that cover `low` to `high`."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [factor * 10.0**power for power in powers for factor in (1, 2, 5)]
