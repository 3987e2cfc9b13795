"""Null models of the response. A new one is a `Family` here, selected in `registry`."""
