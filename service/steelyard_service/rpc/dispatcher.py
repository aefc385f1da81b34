"""The steps of every call, on either transport: authenticate, limit, parse, authorize, handle."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from steelyard.errors import Error, UnavailableError
from steelyard.v1.operations_pb2 import Token
from steelyard_service.auth.authentication import Authenticator, parse_bearer_secret
from steelyard_service.auth.authorization import check_role, check_session
from steelyard_service.auth.rate_limits import RateLimiter
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.metrics import ServerMetrics
from steelyard_service.rpc.registry import RPCS, SERVICE_DESCRIPTOR, Rpc
from steelyard_service.rpc.request_parsing import RawRequest, parse_request
from steelyard_store import limits
from steelyard_store.auth.tokens import DECISION_MAKER
from steelyard_store.event_log.journal import SESSION_ID_PATTERN, Journal

logger = logging.getLogger(__name__)

LogFields = dict[str, object]


@dataclass(frozen=True)
class Dispatcher:
    """Runs calls. Once `shutdown_event` is set, long polls return `pending` immediately."""

    journal: Journal
    authenticator: Authenticator
    rate_limiter: RateLimiter
    metrics: ServerMetrics
    public_url: str
    shutdown_event: threading.Event = field(default_factory=threading.Event)

    def dispatch_call(
        self,
        method_name: str,
        raw_request: Any,
        authorization_header: str,
        is_connected: Callable[[], bool],
    ) -> Message:
        """Run an RPC, log it, and return its response. Every failure is raised as an `Error`.

        `raw_request` is a `RawRequest`, or an iterator of them for a client stream. It is read only
        after the caller has been authenticated.
        """
        start_time = time.perf_counter()
        reason = "OK"
        log_fields: LogFields = {"method": method_name, "request_id": uuid.uuid4().hex}
        try:
            token = self.authorize_caller(
                authorization_header, RPCS[method_name].roles, method_name
            )
            log_fields["token_id"] = token.id
            context = CallContext(
                self.journal,
                token,
                parse_bearer_secret(authorization_header),
                self.public_url,
                is_active=lambda: not self.shutdown_event.is_set() and is_connected(),
            )
            return self._run_handler(method_name, raw_request, context, log_fields)
        except Exception as exception:
            error = _convert_exception(exception, log_fields)
            reason = error.reason
            raise error from None
        finally:
            seconds = time.perf_counter() - start_time
            self.metrics.record_call(method_name, reason, seconds)
            log_fields |= {"reason": reason, "seconds": round(seconds, 4)}
            logger.info(
                "%s %s: %s", method_name, log_fields["request_id"], reason, extra=log_fields
            )

    def authorize_caller(
        self, authorization_header: str, allowed_roles: Collection[str], method_name: str
    ) -> Token:
        """Return the caller's token, after checking its call rate and its role."""
        token = self.authenticator.authenticate_secret(parse_bearer_secret(authorization_header))
        self.rate_limiter.count_call(token)
        check_role(token, allowed_roles, method_name)
        return token

    def _run_handler(
        self, method_name: str, raw_request: Any, context: CallContext, log_fields: LogFields
    ) -> Message:
        rpc = RPCS[method_name]
        method = SERVICE_DESCRIPTOR.methods_by_name[method_name]
        is_transfer = method.client_streaming or method.server_streaming
        with self.rate_limiter.limit_concurrency(context.token, is_transfer):
            if method.client_streaming:
                requests = self._parse_stream(method, raw_request, context.token)
                response = rpc.handler(requests, context)
            else:
                request = parse_request(method, raw_request)
                log_fields |= _get_loggable_ids(rpc, request)
                self._authorize_request(rpc, request, context.token)
                response = rpc.handler(request, context)
        self.metrics.record_response(response)
        return response

    def _authorize_request(self, rpc: Rpc, request: Message, token: Token) -> None:
        if rpc.get_session_id:
            check_session(self.journal, token, rpc.get_session_id(request))
        if rpc.check_scope and token.session_ids:
            rpc.check_scope(self.journal, token, request)
        if rpc.check_person and token.role == DECISION_MAKER:
            rpc.check_person(self.journal, token, request)

    def _parse_stream(
        self, method: MethodDescriptor, raw_requests: Iterator[RawRequest], token: Token
    ) -> Iterator[Message]:
        for raw_request in raw_requests:
            request = parse_request(method, raw_request)
            self.rate_limiter.count_upload(token, request.ByteSize())
            yield request


def _get_loggable_ids(rpc: Rpc, request: Message) -> LogFields:
    """Return the request's well-formed ids. A malformed one could be a misplaced secret."""
    log_fields: LogFields = {}
    request_id = getattr(request, "request_id", "")
    if request_id and request_id.isprintable():
        log_fields["request_id"] = request_id[: limits.MAX_REQUEST_ID_LENGTH]
    if rpc.get_session_id and SESSION_ID_PATTERN.fullmatch(rpc.get_session_id(request)):
        log_fields["session_id"] = rpc.get_session_id(request)
    return log_fields


def _convert_exception(exception: Exception, log_fields: LogFields) -> Error:
    """Return the error for the client. The details of an unexpected exception go to the log."""
    if isinstance(exception, Error):
        return exception
    if isinstance(exception, grpc.RpcError):
        return UnavailableError("The upload was interrupted.")
    request_id = log_fields["request_id"]
    logger.exception("%s %s failed", log_fields["method"], request_id, extra=log_fields)
    return Error(f"Internal error. The server's log has the details under {request_id}.")
