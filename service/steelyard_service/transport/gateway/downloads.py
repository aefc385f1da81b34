"""`GET /v1/sessions/ID/FILE`: the report and the CSV files, rendered by the SDK."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from steelyard.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
)
from steelyard.report import RENDERERS, ReportData
from steelyard.session import Session
from steelyard.v1.service_pb2 import GetSessionRequest
from steelyard_service.rpc.handlers.results import DEFAULT_MENU_SIZE
from steelyard_service.transport.gateway.http_call import DISCONNECTED_MESSAGE, HttpCall

DEFAULT_TIMEOUT_SECONDS = 600
MAX_INTEGER_DIGITS = 9


@dataclass(frozen=True)
class InProcessConnection:
    """The SDK's `Connection` protocol on the dispatcher, with the HTTP caller's token.

    No call starts after `deadline`, a time of the monotonic clock.
    """

    http_call: HttpCall
    deadline: float

    def call_rpc(self, method_name: str, request: Any, max_retry_seconds: float = math.inf) -> Any:
        """Run an RPC once. Retries are left to the HTTP client."""
        if not self.http_call.is_connected():
            raise UnavailableError(DISCONNECTED_MESSAGE)
        if time.monotonic() > self.deadline:
            raise DeadlineExceededError("The file is still being computed. Request it again.")
        return self.http_call.dispatch_call(method_name, request)


def download_file(http_call: HttpCall) -> Response:
    """Return one of a session's files as an attachment."""
    session_id = http_call.request.path_params["session_id"]
    file_name = http_call.request.path_params["file_name"]
    query = http_call.request.query_params
    if file_name not in RENDERERS:
        raise NotFoundError(f"There is no such file. The files are: {', '.join(RENDERERS)}.")
    menu_size = _read_integer(query, "size", DEFAULT_MENU_SIZE)
    deadline = time.monotonic() + _read_integer(query, "timeout", DEFAULT_TIMEOUT_SECONDS)
    connection = InProcessConnection(http_call, deadline)
    message = connection.call_rpc("GetSession", GetSessionRequest(session_id=session_id))
    session = Session(connection, message, query.get("person", ""))
    data = ReportData(session, menu_size, query.get("joint", ""))
    return Response(
        RENDERERS[file_name](data),
        headers={"Content-Disposition": f'attachment; filename="{file_name}"'},
        media_type="text/csv" if file_name.endswith(".csv") else "text/html",
    )


def _read_integer(query: Mapping[str, str], name: str, default: int) -> int:
    text = query.get(name, str(default))
    if not text.isdecimal() or len(text) > MAX_INTEGER_DIGITS:
        raise InvalidArgumentError(
            f'{name} must be a small positive integer, got "{text[:80]}".', field=name
        )
    return int(text)
