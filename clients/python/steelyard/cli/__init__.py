"""The `steelyard` command.

Each command imports gRPC, NumPy and Rich inside its function, so that startup stays fast.
"""

import atexit
import gc
import logging
import sys

from steelyard.cli.app import app
from steelyard.cli.commands import (
    analyze,
    decide,
    manage,
    operate,
    preferences,
    share,
    simulate,
    simulator_runs,
)
from steelyard.cli.streams import configure_streams
from steelyard.errors import Error
from steelyard.formatting import sanitize_text

__all__ = [
    "analyze",
    "app",
    "decide",
    "main",
    "manage",
    "operate",
    "preferences",
    "share",
    "simulate",
    "simulator_runs",
]


def main(start_service: decide.ServiceStarter | None = None) -> None:
    """Run the command line. The full package passes `start_service`, which `decide` uses."""
    # The garbage collection at interpreter exit takes a tenth of a short command's time.
    atexit.register(gc.freeze)
    configure_streams()
    logger = logging.getLogger("steelyard")
    logger.addHandler(_SanitizingHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app(obj=start_service, prog_name="steelyard")
    except Error as error:
        logger.error("Error: %s", error)
        sys.exit(1)


class _SanitizingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(sanitize_text(record.getMessage(), keep_newlines=True), file=sys.stderr)
