"""Posterior predictive distributions, and the test that they differ (RAID 4)."""
