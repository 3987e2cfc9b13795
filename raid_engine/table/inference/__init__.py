"""Inferring the type, the missing values and the role of each column."""
