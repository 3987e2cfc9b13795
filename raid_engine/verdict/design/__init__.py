"""Covariates as columns, and the rows that a test uses."""
