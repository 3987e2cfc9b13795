"""`raid serve`, `worker`, `migrate` and `prune`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from raid_cli.commands.database import DataDir, open_store

Concurrency = Annotated[
    int | None, typer.Option(min=1, help="Runs at a time.", show_default="one per core")
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="Threads of each run.", show_default="one per core")
]


def run_serve(
    host: Annotated[
        str | None, typer.Option(help="Beyond loopback, needs a key.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    data_dir: DataDir = None,
) -> None:
    """Serve the API. Without RAID_BROKER_URL, also run the analyses."""
    from raid_store.processes import start_fork_server

    # Started first, so that its imports overlap with those below.
    analysis_modules = ["raid_worker.task", "raid_engine.methods.discover"]
    has_broker = bool(os.environ.get("RAID_BROKER_URL"))
    start_fork_server(
        ["raid_api.uploads", "raid_store.logs", *([] if has_broker else analysis_modules)]
    )

    from raid_api import server
    from raid_store.logs import configure_logs
    from raid_worker.pools import run_embedded_pool

    configure_logs()
    with open_store(may_create=True, host=host, port=port, data_dir=data_dir) as store:
        database, settings = store
        worker = None if settings.broker_url else run_embedded_pool(settings)
        server.run_server(database, settings, worker)


def run_worker(
    concurrency: Concurrency = None,
    threads: Threads = None,
    heartbeat_file: Annotated[
        Path | None, typer.Option(help="Touched while the worker can be woken, for health checks.")
    ] = None,
) -> None:
    """Run the analyses of a service on Postgres and Redis."""
    from raid_store.logs import configure_logs
    from raid_worker.pools import run_process_pool

    configure_logs()
    with open_store(needs_broker=True, concurrency=concurrency, threads=threads) as store:
        database, settings = store
        raise typer.Exit(run_process_pool(database, settings, heartbeat_file))


def run_migrate(data_dir: DataDir = None) -> None:
    """Bring the database's schema up to date."""
    from raid_store import migration

    with open_store(may_create=True, data_dir=data_dir) as (database, _):
        migration.migrate_schema(database)
        typer.echo(f"The schema is at {migration.check_schema(database)}.")


def run_prune(
    older_than: Annotated[float, typer.Option(min=0, max=36_500, help="Days since the run ended.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Delete the draws of old runs. Their results and reports stay."""
    from raid_store.deletion import prune_draws

    with open_store(data_dir=data_dir) as (database, _):
        sizes = prune_draws(database, older_than, dry_run)
    verb = "Would prune" if dry_run else "Pruned"
    typer.echo(f"{verb} the draws of {len(sizes)} run(s), {sum(sizes):,} bytes.")
