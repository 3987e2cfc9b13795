"""Each chain's trace of one statistic."""

from raid_engine.formatting import format_count, format_fixed
from raid_engine.report.figures.axis import Axis
from raid_engine.report.figures.canvas import Figure
from raid_engine.report.figures.chart import Chart, Panel, Series, draw_chart
from raid_engine.result.partition import Mixing


def draw_trace_plot(name: str, title: str, statistics: Mixing) -> Figure:
    series = [
        Series(index, [(k / max(1, len(chain) - 1), v) for k, v in enumerate(chain)], line_width=1)
        for index, chain in enumerate(statistics.trace)
    ]
    chart = Chart(
        [Panel("", series)],
        Axis(0, 1, "percent"),
        Axis.from_values([value for chain in statistics.trace for value in chain]),
        "Kept draws",
        title,
        panel_height=130,
    )
    caption = f"R-hat {format_fixed(statistics.r_hat, 3)}, and {format_count(statistics.ess)}"
    caption += " effective draws"
    if statistics.tail_ess is not None:
        caption += f" ({format_count(statistics.tail_ess)} in the tails)"
    caption += ". Chains that agree overlap, with no drift and an R-hat under 1.01."
    return Figure(name, f"{title} of each chain", caption, draw_chart(chart))
