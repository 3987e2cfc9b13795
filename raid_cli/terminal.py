"""Terminal output of `raid analyze`. Markup and control characters in users' text are escaped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from raid_engine import Result
from raid_engine.compute import runtime
from raid_engine.formatting import format_measure
from raid_engine.result.columns import format_headline_table
from raid_engine.result.effects import TreatmentEffect

_FINDING_VERDICTS = ("interaction", "scale_dependent")
_PIPE_WIDTH = 200
_MAX_EFFECT_ROWS = 60


def escape_text(text: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), style)


def print_message(text: str) -> None:
    """Print to standard error; standard output holds only the result."""
    Console(stderr=True).print(escape_text(text), soft_wrap=True)


@contextmanager
def show_progress(quiet: bool) -> Iterator[runtime.Progress]:
    """Yield a progress callback that draws a bar on a terminal, or else logs each stage."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    is_hidden = quiet or not console.is_terminal
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=is_hidden
    ) as bar:
        task, stages = bar.add_task("starting", total=None), set()

        def report_progress(stage: str, fraction: float) -> None:
            # The total exceeds 1 because rich stops the timer of a completed task.
            bar.update(task, description=escape_text(stage).plain, completed=fraction, total=1.001)
            if is_hidden and not quiet and stage not in stages:
                stages.add(stage)
                print_message(f"stage: {stage}")

        yield report_progress


def show_result(result: Result, top: int) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, _PIPE_WIDTH)
    console.print(escape_text(result.summary), soft_wrap=True)
    if result.treatment_effects:
        _show_treatment_effects(console, result.treatment_effects)
    headings, rows = format_headline_table(result.interactions[:top])
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in "#", *headings:
        is_text = heading in ("Response", "Variables", "Verdict", "Affects", "Flagged")
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    findings = []
    for rank, (interaction, cells) in enumerate(zip(result.interactions, rows, strict=False), 1):
        is_finding = (
            interaction.verdict in _FINDING_VERDICTS if interaction.verdict else interaction.flagged
        )
        table.add_row(str(rank), *map(escape_text, cells), style="bold" if is_finding else None)
        if is_finding and interaction.summary and interaction.summary not in result.summary:
            findings.append(f"{rank}. {interaction.summary}")
    console.print(table)
    if omitted_count := len(result.interactions) - len(rows):
        findings.append(f"{omitted_count:,} more rows: see --top, --csv or --json.")
    for line in findings:
        console.print(escape_text(line), soft_wrap=True)


def _show_treatment_effects(console: Console, effects: Sequence[TreatmentEffect]) -> None:
    table = Table("Arm", "Subgroup", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in "Rows", format_measure(effects[0].measure).capitalize(), "95% interval":
        table.add_column(heading, justify="right")
    has_outcomes = len({effect.outcome for effect in effects}) > 1
    for effect in effects[:_MAX_EFFECT_ROWS]:
        cells = (
            f"{effect.arm}, {effect.outcome}" if has_outcomes else effect.arm,
            "overall" if effect.variable is None else f"{effect.variable}: {effect.level}",
            f"{effect.rows:,}",
            "" if effect.estimate is None else f"{effect.estimate:.3g}",
            " to ".join(f"{limit:.3g}" for limit in effect.interval or []) or "not estimable",
        )
        table.add_row(*map(escape_text, cells))
    console.print(table)
    if len(effects) > _MAX_EFFECT_ROWS:
        console.print(f"{len(effects) - _MAX_EFFECT_ROWS:,} more effects: see --report or --json.")
    console.print("A subgroup's interval is not a test of interaction; the adjusted p-value is.")
