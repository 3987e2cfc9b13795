"""The subcommands of `raid`."""
