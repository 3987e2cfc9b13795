"""numba's disk cache, with a lock so that of several processes only one compiles a kernel."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from raid_engine.compute.compilation import announce_compilation

_LOCK_TIMEOUT_SECONDS = 120
"""After this, the lock's holder is presumed suspended, and the kernel is compiled again."""


def enable_shared_cache(dispatcher: Any) -> None:
    """On a cache miss, wait for any process that is compiling the kernel, and look again."""
    function, compile_signature = dispatcher.py_func, dispatcher.compile
    cache, compilation_scope = FunctionCache(function), ExitStack()
    load_overload = cache.load_overload

    def load_or_lock(*arguments: Any) -> Any:
        if (overload := load_overload(*arguments)) is not None:
            return overload
        lock_path = Path(cache.cache_path, f"{function.__module__}.{function.__name__}.lock")
        compilation_scope.enter_context(announce_compilation())
        compilation_scope.enter_context(_lock_file(lock_path))
        return load_overload(*arguments)

    def compile_and_unlock(signature: Any) -> Any:
        with global_compiler_lock, compilation_scope:
            return compile_signature(signature)

    cache.load_overload = load_or_lock
    dispatcher._cache, dispatcher.compile = cache, compile_and_unlock


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    """SQLite's is the standard library's only portable file lock. It ends with its process."""
    with ExitStack() as stack:
        with suppress(sqlite3.Error):
            connection = stack.enter_context(
                closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS))
            )
            connection.execute("BEGIN EXCLUSIVE")
        yield
