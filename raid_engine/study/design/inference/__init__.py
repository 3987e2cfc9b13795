"""Inferring the design fields that a spec leaves unset. No rule depends on the order of rows."""
