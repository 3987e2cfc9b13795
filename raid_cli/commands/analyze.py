"""The options of `raid analyze`. `analyze_runner`, which is slow to import, executes it."""

import atexit
import gc
import os
from pathlib import Path
from typing import Annotated, Any

import typer


def _define_option(panel: str, help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel=panel, show_default=False, **settings)


def _define_columns_option(help: str, *flags: str) -> Any:
    return _define_option("Spec", help, *flags, metavar="A,B")


def _define_design_option(help: str, metavar: str = "COLUMN") -> Any:
    return _define_option("Study design", help, metavar=metavar)


def _define_spec_option(help: str, *flags: str, **settings: Any) -> Any:
    return _define_option("Spec", help, *flags, **settings)


def _define_reader_option(help: str, *flags: str, **settings: Any) -> Any:
    return _define_option(
        "Reading the file (each is worked out unless given)", help, *flags, **settings
    )


def _define_output_option(help: str, *flags: str, **settings: Any) -> Any:
    return _define_option("Output", help, *flags, **settings)


def _define_execution_option(help: str, **settings: Any) -> Any:
    return _define_option("Where it runs", help, **settings)


Text = str | None
Texts = list[str] | None
Number = int | None


def _configure_interpreter() -> None:
    """Avoid start-up costs that a single analysis does not need. This must precede the imports."""
    # Stages hold BLAS to one thread, and the others would spin when the library loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports allocate several hundred thousand objects that live until the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def run_analyze(
    file: Annotated[
        Path,
        typer.Argument(
            help="CSV, Excel, Parquet, JSON, SPSS, Stata, SAS or PLINK; - for standard input."
        ),
    ],
    response: Annotated[
        Text, _define_spec_option("The column to explain.", "--response", "-r")
    ] = None,
    responses: Annotated[
        Texts, _define_columns_option("Many responses at once: names, or patterns such as 'gene*'.")
    ] = None,
    method: Annotated[
        Text, _define_spec_option("discover (default), screen, raid, sensitivity or msu.")
    ] = None,
    covariates: Annotated[
        Texts, _define_columns_option("By default every other usable column.")
    ] = None,
    exclude: Annotated[Texts, _define_columns_option("Columns to leave out.")] = None,
    adjust_for: Annotated[
        Texts, _define_columns_option("Main effects only, such as a batch.")
    ] = None,
    treatment: Annotated[
        Text, _define_spec_option("A trial's column of arms; estimates effects by subgroup.")
    ] = None,
    control: Annotated[Text, _define_spec_option("The arm that others are compared with.")] = None,
    involving: Annotated[
        Texts, _define_columns_option("Report only sets with one of these.")
    ] = None,
    sets: Annotated[Texts, _define_columns_option("A set to report in any case.", "--set")] = None,
    types: Annotated[
        Texts,
        _define_spec_option(
            "continuous, binary, ordinal, nominal, identifier, or count for the response.",
            "--types",
            "--type",
            metavar="COLUMN=TYPE",
        ),
    ] = None,
    levels: Annotated[
        Texts, _define_spec_option("Categories, lowest first.", metavar="COLUMN=A,B,C")
    ] = None,
    cluster: Annotated[
        Text, _define_design_option("The column on which dependent rows agree, or false.")
    ] = None,
    frequency: Annotated[
        Text, _define_design_option("The column of observations per row, or false.")
    ] = None,
    trials: Annotated[Text, _define_design_option("The column of denominators, or false.")] = None,
    exposure: Annotated[
        Text, _define_design_option("The column of time or population at risk.")
    ] = None,
    sampling_weights: Annotated[
        Text, _define_design_option("The column of inverse inclusion probabilities.")
    ] = None,
    event: Annotated[
        Text, _define_design_option("The status column of a censored time, or false.")
    ] = None,
    event_value: Annotated[
        Texts, _define_design_option("A status that means an event: 1, true or yes.", "VALUE")
    ] = None,
    entry: Annotated[Text, _define_design_option("The column of entry times.")] = None,
    max_order: Annotated[Number, _define_spec_option("The most covariates in a set: 3.")] = None,
    alpha: Annotated[float | None, _define_spec_option("The family-wise error rate: 0.05.")] = None,
    scale: Annotated[
        Text,
        _define_spec_option(
            "Test on this scale alone: raw, log, logit, cumulative_logit or log_hazard."
        ),
    ] = None,
    bins: Annotated[Number, _define_spec_option("Bins of a continuous column.")] = None,
    seed: Annotated[Number, _define_spec_option("One seed gives one result: 0.")] = None,
    spec: Annotated[
        Text, _define_spec_option("Any fields, as JSON or its file. Options outrank it.")
    ] = None,
    as_json: Annotated[
        bool, _define_output_option("Print the whole result as JSON.", "--json")
    ] = False,
    report: Annotated[Path | None, _define_output_option("Write the HTML report here.")] = None,
    figures: Annotated[
        Path | None,
        _define_output_option("Write each figure as SVG in this directory.", metavar="DIRECTORY"),
    ] = None,
    csv: Annotated[Path | None, _define_output_option("Write every ranked row here.")] = None,
    responses_csv: Annotated[
        Path | None, _define_output_option("Write the overview of --responses by sets here.")
    ] = None,
    top: Annotated[int, _define_output_option("Rows of the table to print: 10.", min=1)] = 10,
    quiet: Annotated[
        bool, _define_output_option("Show no progress and no notes.", "--quiet", "-q")
    ] = False,
    url: Annotated[
        Text, _define_execution_option("Run on this service, not in this process.")
    ] = None,
    key: Annotated[
        Text, _define_execution_option("The service's key; by default RAID_API_KEY.")
    ] = None,
    threads: Annotated[
        Number, _define_execution_option("In this process; by default one per core.", min=1)
    ] = None,
    sheet: Annotated[Text, _define_reader_option("The workbook's sheet.")] = None,
    encoding: Annotated[Text, _define_reader_option("Such as cp1250 or shift_jis.")] = None,
    separator: Annotated[Text, _define_reader_option("A character, or tab or space.")] = None,
    decimal: Annotated[Text, _define_reader_option("point or comma.")] = None,
    header_row: Annotated[Number, _define_reader_option("The row of names; 0 for none.")] = None,
    first_row: Annotated[Number, _define_reader_option("The first row of data.")] = None,
    last_row: Annotated[Number, _define_reader_option("The last row of data.")] = None,
    pad_rows: Annotated[
        bool, _define_reader_option("Short rows lack their last cells.", "--pad-rows")
    ] = False,
    transpose: Annotated[
        bool | None,
        _define_reader_option("Whether each row is a variable.", "--transpose/--no-transpose"),
    ] = None,
    missing: Annotated[
        Texts, _define_reader_option("A further missing value, or COLUMN=VALUE.")
    ] = None,
    not_missing: Annotated[
        Texts, _define_reader_option("A real value, such as NA, or COLUMN=VALUE.")
    ] = None,
    exact_labels: Annotated[
        bool, _define_reader_option("Case parts categories.", "--exact-labels")
    ] = False,
) -> None:
    """Find the interactions in a table, and print them ranked.

    Exit codes: 0 done, 1 the run failed, 2 bad input, 3 no service or no access, 130 Ctrl-C.
    """
    options = {name: value for name, value in locals().items() if value is not None}
    _configure_interpreter()
    from raid_cli.commands.analyze_options import AnalyzeRequest
    from raid_cli.commands.analyze_runner import run_request

    raise typer.Exit(run_request(AnalyzeRequest(options)))
