"""Whether this process is waiting for a kernel to compile. This module does not load numba."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_observers: list[Callable[[], None]] = []
_compiling = threading.Event()
is_compiling = _compiling.is_set


@contextmanager
def observe_compilation(observer: Callable[[], None]) -> Iterator[None]:
    """Call `observer`, on the compiling thread, whenever `is_compiling()` changes."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


@contextmanager
def announce_compilation() -> Iterator[None]:
    """The caller holds numba's compiler lock, so calls overlap only by nesting."""
    if is_compiling():
        yield
        return
    _apply_and_notify(_compiling.set)
    try:
        yield
    finally:
        _apply_and_notify(_compiling.clear)


def _apply_and_notify(change_state: Callable[[], None]) -> None:
    change_state()
    for observer in list(_observers):
        observer()
