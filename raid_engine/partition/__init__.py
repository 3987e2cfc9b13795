"""The random partition model and its sampler."""
