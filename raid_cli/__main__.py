"""The entry point of the `raid` command."""

import sys

from raid_engine import __version__


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # importing typer would take five times as long
        print(__version__)
    else:
        from raid_cli.main import app

        app(prog_name="raid")


if __name__ == "__main__":
    main()
