"""Cooperative cancellation of a blocking call that runs in a thread on behalf of a task."""

import threading
import time
from concurrent.futures import CancelledError
from contextvars import ContextVar

cancellation_event: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)
"""Set by `AsyncClient` for each call. The event is set when the awaiting task is cancelled."""


def raise_if_cancelled() -> None:
    """Raise CancelledError if the task that awaits the current call has been cancelled."""
    event = cancellation_event.get()
    if event is not None and event.is_set():
        raise CancelledError


def sleep_unless_cancelled(seconds: float) -> None:
    """Like `time.sleep`, but raises CancelledError as soon as the current call is cancelled."""
    event = cancellation_event.get()
    if event is None:
        time.sleep(seconds)
    elif event.wait(seconds):
        raise CancelledError
