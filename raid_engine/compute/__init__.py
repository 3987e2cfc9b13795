"""Array types, threads and the JIT compiler. Importing this package does not load numba."""
