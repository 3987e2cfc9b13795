"""Score tests. A new `CovarianceEstimator` is a file here, selected in `registry`."""
