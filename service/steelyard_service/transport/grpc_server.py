"""The gRPC transport, with the standard health and reflection services."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from operator import methodcaller
from typing import Any

import grpc
from google.protobuf.message import Message
from google.rpc import code_pb2, error_details_pb2, status_pb2
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection
from grpc_status import rpc_status

from steelyard.errors import Error
from steelyard.v1.operations_pb2 import ExportSessionResponse
from steelyard_service.rpc.dispatcher import Dispatcher
from steelyard_service.rpc.registry import RPCS, SERVICE_DESCRIPTOR
from steelyard_service.transport.health import get_health_error

# Each long poll holds a thread, which is cheap while it is blocked.
MAX_CONCURRENT_CALLS = 1024
# The trailers hold the error message twice, and clients reject metadata over 8 KiB.
MAX_ERROR_MESSAGE_BYTES = 1500
MAX_VIOLATION_LENGTH = 200
EXPORT_CHUNK_BYTES = 2**20
HEALTH_INTERVAL_SECONDS = 2
SERVER_OPTIONS = [
    # By default, a second server on the same port would silently share it.
    ("grpc.so_reuseport", 0),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]


def create_grpc_server(dispatcher: Dispatcher) -> grpc.Server:
    """Return a server that is not yet bound to a port."""
    server = grpc.server(
        ThreadPoolExecutor(MAX_CONCURRENT_CALLS, "call"),
        options=SERVER_OPTIONS,
        maximum_concurrent_rpcs=MAX_CONCURRENT_CALLS,
    )
    method_handlers = {name: _create_method_handler(dispatcher, name) for name in RPCS}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(SERVICE_DESCRIPTOR.full_name, method_handlers)]
    )
    health_pb2_grpc.add_HealthServicer_to_server(_HealthServicer(dispatcher), server)
    service_names = [SERVICE_DESCRIPTOR.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(service_names, server)
    return server


class _HealthServicer(health.HealthServicer):
    """Updates the statuses for each `Check` call, and periodically for `Watch` streams."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self._statuses: dict[str, int] = {}
        self._update_statuses()
        threading.Thread(target=self._update_until_shutdown, name="health", daemon=True).start()

    def Check(
        self, request: HealthCheckRequest, context: grpc.ServicerContext
    ) -> HealthCheckResponse:
        self._update_statuses()
        return super().Check(request, context)

    def _update_until_shutdown(self) -> None:
        while not self._dispatcher.shutdown_event.wait(HEALTH_INTERVAL_SECONDS):
            self._update_statuses()
        self.enter_graceful_shutdown()

    def _update_statuses(self) -> None:
        for service_name, requires_worker in (("", False), (SERVICE_DESCRIPTOR.full_name, True)):
            is_serving = get_health_error(self._dispatcher, requires_worker) is None
            status = HealthCheckResponse.SERVING if is_serving else HealthCheckResponse.NOT_SERVING
            # `set` notifies every watcher, even of an unchanged status.
            if status != self._statuses.get(service_name):
                self._statuses[service_name] = status
                self.set(service_name, status)


def _create_method_handler(
    dispatcher: Dispatcher, method_name: str
) -> "grpc.RpcMethodHandler[Any, Any]":
    """Return a handler without a deserializer: the dispatcher parses after it authenticates."""

    def handle_call(request: Any, context: grpc.ServicerContext) -> Any:
        authorization = str(dict(context.invocation_metadata()).get("authorization", ""))
        try:
            return dispatcher.dispatch_call(method_name, request, authorization, context.is_active)
        except Error as error:
            return context.abort_with_status(rpc_status.to_status(_error_to_status(error)))

    def stream_export(request: Any, context: grpc.ServicerContext) -> Iterator[Message]:
        content = handle_call(request, context).piece
        for start in range(0, len(content), EXPORT_CHUNK_BYTES):
            yield ExportSessionResponse(piece=content[start : start + EXPORT_CHUNK_BYTES])

    method = SERVICE_DESCRIPTOR.methods_by_name[method_name]
    serializer = methodcaller("SerializeToString")
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream_export, None, serializer)
    if method.client_streaming:
        return grpc.stream_unary_rpc_method_handler(handle_call, None, serializer)
    return grpc.unary_unary_rpc_method_handler(handle_call, None, serializer)


def _error_to_status(error: Error) -> status_pb2.Status:
    message = str(error).encode()[:MAX_ERROR_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code_pb2.Code.Value(error.code), message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain="steelyard"))
    if error.field:
        bad_request = error_details_pb2.BadRequest()
        description = message[:MAX_VIOLATION_LENGTH]
        bad_request.field_violations.add(field=error.field, description=description)
        status.details.add().Pack(bad_request)
    if error.retry_after is not None:
        retry_info = error_details_pb2.RetryInfo()
        retry_info.retry_delay.FromTimedelta(timedelta(seconds=error.retry_after))
        status.details.add().Pack(retry_info)
    return status
