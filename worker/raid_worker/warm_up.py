"""Filling numba's cache in a process of its own, so that a service's first run need not wait."""

import hashlib
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import raid_engine

_SHORT_SAMPLER = {"chains": 2, "burn_in": 10, "draws": 10}


@contextmanager
def compile_in_background() -> Iterator[None]:
    """A run that needs a kernel meanwhile compiles it, or waits if this process has begun it."""
    process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.DEVNULL)
    threading.Thread(target=process.wait, name="warm-up", daemon=True).start()
    try:
        yield
    finally:
        process.kill()


def compile_kernels() -> None:
    """Fill the cache, unless that was done for this installation."""
    marker = _locate_marker()
    if not marker.exists():
        run_sample_analyses()
        marker.touch()


def _locate_marker() -> Path:
    """Return a path in numba's cache, named for everything that the cached kernels depend on."""
    import llvmlite.binding
    import numba
    from numba.core.caching import FunctionCache

    sources = sorted(Path(raid_engine.__file__).parent.rglob("*.py"))
    key = [sys.version, numba.__version__, llvmlite.binding.get_host_cpu_name()]
    key += [f"{path} {path.stat().st_mtime}" for path in sources]
    digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    return Path(FunctionCache(compile_kernels).cache_path, f"{digest}.compiled")


def run_sample_analyses() -> None:
    """Analyse small simulated tables in ways that call every kernel, the default method's first."""
    import numpy as np
    import pandas as pd

    from raid_engine.scan.tiling import MIN_WIDE_COVARIATES

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.binomial(2, 0.4, (200, MIN_WIDE_COVARIATES))).add_prefix("x")
    frame["y"] = frame.x0 * frame.x1 + rng.normal(size=len(frame))
    for data in frame[["x0", "x1", "x2", "y"]], frame:
        for method in "discover", "msu":
            spec = {"method": method, "response": "y", "max_order": 2, "sampler": _SHORT_SAMPLER}
            raid_engine.analyze(data, spec, threads=1)


if __name__ == "__main__":
    compile_kernels()
