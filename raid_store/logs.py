"""Logging to standard error, for libraries too: JSON lines, or plain text on a terminal."""

import logging
import sys
import traceback
import warnings

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from raid_store.database_errors import get_sqlstate


def configure_logs() -> None:
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _redact_exception,
    ]
    renderer: Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer()
    structlog.configure(
        processors=[*processors, renderer],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(foreign_pre_chain=processors, processor=renderer)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    warnings.formatwarning = _format_redacted_warning


def _format_redacted_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    line: str | None = None,
) -> str:
    """Format a warning without its message, which may quote a cell of a user's table."""
    return f"{category.__name__} at {filename}:{lineno}"


def _redact_exception(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    """Log an exception's type and frames, but not its message, which may quote a cell."""
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    if error:
        event["error"] = f"{type(error).__module__}.{type(error).__qualname__}"
        if sqlstate := get_sqlstate(error):
            event["sqlstate"] = sqlstate
        frames = traceback.extract_tb(error.__traceback__)
        event["traceback"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return event
