"""The `raid` command and the HTTP client."""
