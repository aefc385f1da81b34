"""Blocking access to one HTTP request, and the conversion of errors to HTTP responses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from anyio import from_thread
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from steelyard.errors import Error, InvalidArgumentError, UnavailableError
from steelyard_service.rpc.dispatcher import Dispatcher

HTTP_STATUS_BY_CODE = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
DISCONNECTED_MESSAGE = "The client disconnected."


@dataclass(frozen=True)
class HttpCall:
    """An HTTP request that is handled in a worker thread, as a gRPC call is."""

    dispatcher: Dispatcher
    request: Request

    def dispatch_call(self, method_name: str, raw_request: Any) -> Any:
        """Run an RPC with this request's token, and return its response."""
        authorization = self.request.headers.get("authorization", "")
        return self.dispatcher.dispatch_call(
            method_name, raw_request, authorization, self.is_connected
        )

    def is_connected(self) -> bool:
        return not from_thread.run(self.request.is_disconnected)

    def iterate_body(self, content_type: str, max_bytes: int) -> Iterator[bytes]:
        """Yield the chunks of the body, which must have `content_type`.

        That prevents cross-site request forgery: an HTML form cannot send the gateway's content
        types, and a script on another site would need CORS.
        """
        actual_type = self.request.headers.get("content-type", "").partition(";")[0]
        if actual_type.strip().lower() != content_type:
            raise InvalidArgumentError(f"The content type must be {content_type}.")
        stream = self.request.stream()
        byte_count = 0
        try:
            while chunk := from_thread.run(stream.__anext__):
                byte_count += len(chunk)
                if byte_count > max_bytes:
                    raise InvalidArgumentError(f"The request is larger than {max_bytes >> 20} MiB.")
                yield chunk
        except ClientDisconnect:
            raise UnavailableError(DISCONNECTED_MESSAGE) from None


def get_http_status(error: Error) -> int:
    return HTTP_STATUS_BY_CODE.get(error.code, 500)


def create_error_response(error: Error, **extra_fields: object) -> Response:
    """Return the JSON response for `error`, whose error object also has `extra_fields`."""
    body = {"code": error.code, "reason": error.reason, "message": str(error), "field": error.field}
    headers = {"Retry-After": str(math.ceil(error.retry_after))} if error.retry_after else None
    return JSONResponse({"error": body | extra_fields}, get_http_status(error), headers)
