"""A regular package, so that an installed library's `tests` package cannot shadow it."""
