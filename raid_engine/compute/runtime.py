"""What a method gets from its caller: threads, a clock, and a way to report and be stopped."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from raid_engine.compute.compilation import is_compiling, observe_compilation
from raid_engine.compute.resources import count_usable_cores

Progress = Callable[[str, float], None]
"""Called with the stage and its completed fraction. Any exception it raises stops the run."""


class Runtime:
    """Stages call `report` at least once a second, from any thread."""

    def __init__(self, progress: Progress | None = None, threads: int | None = None) -> None:
        self.threads = threads or count_usable_cores()
        self.timings: dict[str, float] = {}
        self._progress = progress
        self._stage = "prepare"
        self._fraction = 0.0
        self._failure: BaseException | None = None

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Name and time a stage."""
        self._stage, self._fraction = name, 0.0
        self.report()
        started = time.perf_counter()
        with _limit_blas_threads(), observe_compilation(self._report_compilation):
            yield
        elapsed = time.perf_counter() - started
        self.timings[name] = round(self.timings.get(name, 0.0) + elapsed, 4)

    def report(self, fraction: float = 0.0) -> None:
        """Report progress, which is monotonic within a stage, and let the caller stop the run."""
        if self._failure is not None:
            raise self._failure
        self._fraction = min(1.0, max(self._fraction, fraction))
        if self._progress is not None:
            self._progress(*(("compile", 0.0) if is_compiling() else (self._stage, self._fraction)))

    def _report_compilation(self) -> None:
        """The compiler may be in another run's thread, so an exception waits for `report`."""
        try:
            self.report()
        except Exception as failure:
            self._failure = failure

    def create_nested(self) -> Runtime:
        """Return a runtime that stops with this one, but whose progress is not the run's."""
        return Runtime(lambda *_: self.report(), self.threads)

    def map[Item, Value](self, work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Return `work(item)` for each item, in order, computed on the run's threads.

        Cut work into items without regard to `threads`, so that results don't depend on it.
        """

        def run_item(item: Item) -> Value:
            self.report()
            return work(item)

        if self.threads == 1:
            return [run_item(item) for item in items]
        with ThreadPoolExecutor(self.threads, thread_name_prefix="raid") as pool:
            try:
                return list(pool.map(run_item, items))
            except BaseException as failure:
                self._failure = failure  # stops the items under way, on Ctrl-C too
                raise


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def _get_blas_controller() -> Any:
    import scipy.linalg  # noqa: F401  (scipy brings a second BLAS, which must be loaded to be seen)

    return ThreadpoolController()


@contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """BLAS sums in another order on another number of threads, which would change results.

    The limit is the whole process's, so overlapping runs undo it last in, first out.
    """
    with _blas_lock:
        _blas_limits.append(_get_blas_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
