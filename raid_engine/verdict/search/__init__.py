"""Forward selection of the null model, the scan of candidate sets, and the stepwise search."""
