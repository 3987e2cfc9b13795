"""The last module that the fork server preloads, so that its warning filter takes precedence."""

import warnings

# The server's only other threads are those of BLAS and jemalloc, which handle forks themselves.
warnings.filterwarnings("ignore", category=DeprecationWarning, module="multiprocessing.forkserver")
