"""Logging to standard error, configured identically for API servers and workers."""

import logging
import threading

from cachetools import TTLCache
from pythonjsonlogger.json import JsonFormatter

PROJECT_LOGGER_NAMES = ("steelyard_service", "steelyard_store", "steelyard_worker")
DUPLICATE_WINDOW_SECONDS = 10


def configure_logging(log_format: str, level: str) -> None:
    """Log as "text" or "json", with `level` applied to Steelyard's own loggers.

    Libraries stay at WARNING, because below that level some log URLs and whole messages.
    """
    handler = logging.StreamHandler()
    if log_format == "json":
        renamed_fields = {"levelname": "level", "name": "logger"}
        fields = [*renamed_fields, "message"]
        handler.setFormatter(JsonFormatter(fields, rename_fields=renamed_fields, timestamp=True))
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    handler.addFilter(_DuplicateWarningFilter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in PROJECT_LOGGER_NAMES:
        logging.getLogger(name).setLevel(level.upper())


class _DuplicateWarningFilter(logging.Filter):
    """Drops repeated warnings, which retry loops emit several times a second in a store outage."""

    def __init__(self) -> None:
        super().__init__()
        self._recent_messages: TTLCache[str, bool] = TTLCache(64, DUPLICATE_WINDOW_SECONDS)
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        record.exc_info = None  # Celery attaches a traceback to each lost connection.
        message = record.getMessage()
        with self._lock:
            if message in self._recent_messages:
                return False
            self._recent_messages[message] = True
        return True
