"""The study design, from a spec's fields to `Observations`. `docs/designs.md` is the reference."""
