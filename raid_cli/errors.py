"""The client's exceptions, apart from it so that a local analysis does not import httpx."""


class ServiceError(Exception):
    """The service rejected the request or failed. `status` is None if there was no response."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code, self.detail, self.status = code, detail, status

    def __str__(self) -> str:
        return self.detail


class RunError(ServiceError):
    """A run failed or was cancelled. If `users_fault` is true, resubmission would fail too."""

    users_fault = False
