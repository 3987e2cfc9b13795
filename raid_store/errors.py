"""The store's errors. An invalid table or spec raises the engine's InputError instead."""


class StoreError(Exception):
    """`code` is a stable identifier; `detail` states the cause and the remedy."""

    def __init__(self, code: str, detail: str, **extensions: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.extensions = extensions


class NotFound(StoreError):
    """The resource is absent or belongs to another owner; callers cannot tell which."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f"{kind}_not_found", f"there is no {kind} {name!r}")


class Conflict(StoreError):
    """The resource exists, but its state does not allow the operation."""


class QueueFull(StoreError):
    """The owner's queue is at its limit; the same request may succeed later."""


class QuotaExceeded(StoreError):
    """The write would take the owner past the storage quota."""


class StorageFull(StoreError):
    """The database's disk has too little space for a write of `size` bytes."""

    def __init__(self, size: int = 0) -> None:
        detail = (
            "the service's disk is too full to store this; delete datasets or runs, "
            "or have its operator run `raid prune` or add space"
        )
        super().__init__("storage_full", detail)
        self.size = size


class NotReady(StoreError):
    """The database is unavailable, or incompatible with this version of the service."""
