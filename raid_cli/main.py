"""The `raid` command. Each command imports what it needs when it runs, so `--help` is quick."""

from typing import Annotated

import typer

from raid_cli.commands import keys, service
from raid_cli.commands.analyze import run_analyze

app = typer.Typer(
    help="Find which covariates act together on a response's mean, spread or shape.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("analyze")(run_analyze)
app.command("serve")(service.run_serve)
app.command("worker")(service.run_worker)
app.command("migrate")(service.run_migrate)
app.command("prune")(service.run_prune)
app.add_typer(keys.app, name="keys", no_args_is_help=True)


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        from raid_engine import __version__

        typer.echo(__version__)
        raise typer.Exit
