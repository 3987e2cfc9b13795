"""Many responses in one run, with one error rate. `docs/panels.md` gives the method.

1. Resolve the names and patterns of `responses` (`matching`), and the shared design (`study`).
2. Fit approximate null models to a batch of responses at a time (`null_fits`, `regression`).
3. Score the shared test columns (`set_columns`) against each batch (`scores`, `scan`).
4. Search the leading responses exactly, at alpha over the number of responses (`search`).
5. Join their rows into one result (`summary`).

`matching`, `study` and `cost` run at submission, and do not import the verdict stage.
"""
