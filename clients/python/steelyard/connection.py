"""The `Connection` protocol, and long polling and pagination on top of it."""

import logging
import math
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Protocol

from google.protobuf.duration_pb2 import Duration

from steelyard.cancellation import raise_if_cancelled
from steelyard.errors import DeadlineExceededError

logger = logging.getLogger("steelyard")

LONG_POLL_SECONDS = 3.0
PROGRESS_POLL_SECONDS = 1.0
PAGE_SIZE = 200


class Connection(Protocol):
    """A transport for the RPCs of `steelyard.v1.DecisionService`.

    `GrpcConnection` implements it over the network, and the HTTP gateway in process.
    """

    def call_rpc(self, method_name: str, request: Any, max_retry_seconds: float = math.inf) -> Any:
        """Return the response message of the RPC `method_name`, or raise a `steelyard.Error`.

        A connection that retries transient errors does so for at most `max_retry_seconds`. For a
        client-streaming RPC, `request` is a function that returns an iterator of messages, so that
        a retry can restart the stream. A server-streaming RPC returns a list of messages.
        """


def create_request_id() -> str:
    """Return a random idempotency key."""
    return uuid.uuid4().hex


def create_duration(seconds: float) -> Duration:
    """Return `seconds` as a protobuf `Duration`."""
    duration = Duration()
    duration.FromTimedelta(timedelta(seconds=seconds))
    return duration


def poll_until_ready(
    connection: Connection,
    method_name: str,
    request: Any,
    timeout: float | None,
    on_pending: Callable[[Any], object] | None = None,
) -> Any:
    """Long-poll an RPC, and return its first response that is not `pending`.

    Raises DeadlineExceededError after `timeout` seconds. None waits indefinitely. `on_pending`
    receives each pending response; without it, each new status is logged.
    """
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    poll_seconds = PROGRESS_POLL_SECONDS if on_pending else LONG_POLL_SECONDS
    logged_status = None
    while True:
        remaining_seconds = max(deadline - time.monotonic(), 0)
        request.wait.CopyFrom(create_duration(min(remaining_seconds, poll_seconds)))
        response = connection.call_rpc(method_name, request, remaining_seconds)
        if not response.pending:
            return response
        if time.monotonic() >= deadline:
            raise DeadlineExceededError(f"No result within {timeout:g} s. {response.pending}")
        raise_if_cancelled()
        if on_pending:
            on_pending(response)
        elif response.pending != logged_status:
            logged_status = response.pending
            logger.info("%s", logged_status)


def iterate_pages(connection: Connection, method_name: str, request: Any) -> Iterator[Any]:
    """Yield the responses of a paginated RPC. Modifies `request.page_token`."""
    while True:
        page = connection.call_rpc(method_name, request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def poll_pages(
    connection: Connection,
    method_name: str,
    request: Any,
    timeout: float | None,
    on_pending: Callable[[Any], object] | None = None,
) -> Iterator[Any]:
    """Yield the responses of a paginated RPC whose first page may be `pending`."""
    first_page = poll_until_ready(connection, method_name, request, timeout, on_pending)
    yield first_page
    if first_page.next_page_token:
        request.page_token = first_page.next_page_token
        yield from iterate_pages(connection, method_name, request)
