"""Nominating the covariates of a table that is too wide for the stepwise search to hold.

Memory is linear in the table. Nothing here decides a verdict: the search tests the nominated
covariates exactly, and adjusts for all sets of the whole table.
"""
