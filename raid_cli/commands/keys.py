"""`raid keys`."""

from typing import Annotated

import typer

from raid_cli.commands.database import DataDir, open_store

app = typer.Typer(help="Manage API keys. Once one exists, every request needs one.")


def _check_single_line(text: str) -> str:
    if not text or not text.isprintable():
        raise typer.BadParameter("give one line of text")
    return text


@app.command("create")
def run_create(
    name: Annotated[str, typer.Argument(help="What the key is for.", callback=_check_single_line)],
    owner: Annotated[
        str, typer.Option(help="Keys of one owner share its data.", callback=_check_single_line)
    ] = "default",
    read_only: Annotated[bool, typer.Option("--read-only", help="Allow GET only.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Print a new key. It cannot be shown again."""
    from raid_store.keys import create_key

    with open_store(data_dir=data_dir) as (database, settings):
        typer.echo(create_key(database, name, owner, read_only))
    if not settings.database_url:
        typer.echo(f"The key is for the data in {settings.data_dir.resolve()}.", err=True)


@app.command("list")
def run_list(data_dir: DataDir = None) -> None:
    """List the keys, as tab-separated lines."""
    from raid_store.keys import list_keys

    with open_store(data_dir=data_dir) as (database, _):
        keys = list_keys(database)
    typer.echo("id\tname\towner\taccess\tcreated")
    for key in keys:
        access = "revoked" if key.revoked_at else "read-only" if key.read_only else "read-write"
        typer.echo(f"{key.id}\t{key.name}\t{key.owner}\t{access}\t{key.created_at:%Y-%m-%d}")


@app.command("revoke")
def run_revoke(
    key: Annotated[str, typer.Argument(help="The key's name or id, or the key itself.")],
    data_dir: DataDir = None,
) -> None:
    """Refuse a key from now on. Its owner's data stays."""
    from raid_store.keys import revoke_key

    with open_store(data_dir=data_dir) as (database, _):
        revoke_key(database, key)
