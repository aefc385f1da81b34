"""The gRPC transport: authentication, TLS, retries, and conversion of statuses to exceptions."""

import math
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from steelyard import environment
from steelyard.backoff import iterate_retry_delays
from steelyard.cancellation import sleep_unless_cancelled
from steelyard.errors import (
    Error,
    InvalidArgumentError,
    RateLimitedError,
    UnavailableError,
    convert_file_errors,
    get_error_class,
)
from steelyard.proxies import describe_proxy_failure
from steelyard.v1.service_pb2_grpc import DecisionServiceStub

DEFAULT_RETRY_TIMEOUT = 15.0
RPC_TIMEOUT_SECONDS = 120.0
CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 256 * 2**20),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
]


class ParsedAddress(NamedTuple):
    """A service address. `target` is HOST:PORT, and `is_local` says that HOST is loopback."""

    target: str
    is_local: bool
    uses_tls: bool


def parse_address(address: str) -> ParsedAddress:
    """Parse `[grpc:// | grpcs://]HOST:PORT`. Without a scheme, only a remote host uses TLS."""
    scheme, _, target = address.rpartition("://")
    if scheme not in ("", "grpc", "grpcs"):
        raise InvalidArgumentError(
            "address must be HOST:PORT of the gRPC port, alone or after grpcs:// or grpc://, "
            f'got the scheme "{scheme}".'
        )
    is_local = environment.is_loopback(target.rpartition(":")[0])
    return ParsedAddress(target, is_local, scheme == "grpcs" if scheme else not is_local)


class GrpcConnection:
    """A thread-safe `Connection` that retries transient errors for `retry_timeout` seconds.

    Retrying is safe because every RPC is idempotent. The delays grow exponentially, with jitter,
    and start after the `retry_after` of a rate limit. `clock` and `sleep` measure and spend them.
    """

    def __init__(
        self,
        address: str,
        token: str | None,
        retry_timeout: float,
        ca_path: Path | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = sleep_unless_cancelled,
    ) -> None:
        self._clock, self._sleep = clock, sleep
        self.address, self.retry_timeout = address, retry_timeout
        self.initial_retry_timeout = math.inf
        """An upper bound on `retry_timeout` that applies until the first call succeeds."""
        target, self._is_local, self._uses_tls = parse_address(address)
        self._target = target
        self._token = token or os.environ.get(environment.TOKEN_VARIABLE, "")
        if not (self._token.isascii() and self._token.isprintable()):
            raise InvalidArgumentError("token must be printable ASCII, on one line.")
        options = CHANNEL_OPTIONS + ([("grpc.enable_http_proxy", 0)] if self._is_local else [])
        if self._uses_tls:
            self.channel = grpc.secure_channel(target, _load_tls_credentials(ca_path), options)
        else:
            self.channel = grpc.insecure_channel(target, options)
        self.stub = DecisionServiceStub(self.channel)

    def call_rpc(self, method_name: str, request: Any, max_retry_seconds: float = math.inf) -> Any:
        """See `Connection.call_rpc`."""
        return self.call_with_retry(getattr(self.stub, method_name), request, max_retry_seconds)

    def call_with_retry(
        self, method: Callable[..., Any], request: Any, max_retry_seconds: float = math.inf
    ) -> Any:
        """Like `call_rpc`, for any gRPC multi-callable of `channel`."""
        retry_timeout = min(self.retry_timeout, self.initial_retry_timeout, max_retry_seconds)
        deadline, delays = math.inf, iterate_retry_delays()
        while True:
            try:
                return self._call_once(method, request() if callable(request) else request)
            except grpc.RpcError as rpc_error:
                error = self._convert_rpc_error(rpc_error)
            # The retry timeout starts at the first failure, since a long poll may fail late.
            now = self._clock()
            deadline = min(deadline, now + retry_timeout)
            min_delay = error.retry_after or 0.0
            is_transient = isinstance(error, UnavailableError | RateLimitedError)
            if not is_transient or now + min_delay >= deadline:
                raise error
            self._sleep(min(min_delay + next(delays), deadline - now))

    def _call_once(self, method: Callable[..., Any], request: Any) -> Any:
        # The token file is read for loopback addresses only, so its token never leaves the host.
        if not self._token and self._is_local:
            self._token = environment.read_stored_token(environment.get_data_directory()) or ""
        metadata = (("authorization", f"Bearer {self._token}"),)
        response = method(request, timeout=RPC_TIMEOUT_SECONDS, metadata=metadata)
        if isinstance(response, Iterator):
            # A stream can fail midway, so it is consumed inside the retry loop.
            response = list(response)
        self.initial_retry_timeout = math.inf
        return response

    def _convert_rpc_error(self, rpc_error: grpc.RpcError) -> Error:
        if error := _decode_status_details(rpc_error):
            return error
        code = rpc_error.code().name
        details = rpc_error.details() or code
        is_tls_error = self._uses_tls and re.search("(?i)handshake|peer name", details)
        if code == "UNAVAILABLE" and is_tls_error:
            return UnavailableError(
                f"The TLS handshake with {self.address} failed. For a private certificate "
                f"authority, set {environment.CA_VARIABLE}; for a service without TLS, start the "
                f"address with grpc://. ({details})"
            )
        if code == "UNAVAILABLE" and not self._is_local:
            proxy_failure = describe_proxy_failure(self._target, details)
            if proxy_failure:
                return UnavailableError(proxy_failure)
        if code in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED"):
            return UnavailableError(
                f"No Steelyard service answers at {self.address}. Start one with `steelyard up`, "
                f"or set {environment.ADDRESS_VARIABLE}, with grpcs:// if the service uses TLS."
            )
        return get_error_class(code)(details)


def _decode_status_details(rpc_error: grpc.RpcError) -> Error | None:
    """Return the exception that the service encoded, or None for an error of the transport."""
    # Imported lazily, because a successful command never needs them.
    from google.rpc.error_details_pb2 import BadRequest, ErrorInfo, RetryInfo
    from grpc_status import rpc_status

    status = rpc_status.from_call(rpc_error)  # type: ignore[arg-type]
    if status is None:
        return None
    error_info, bad_request, retry_info = ErrorInfo(), BadRequest(), RetryInfo()
    for detail in status.details:
        # `Unpack` leaves a message of another type unchanged.
        detail.Unpack(error_info)
        detail.Unpack(bad_request)
        detail.Unpack(retry_info)
    field = bad_request.field_violations[0].field if bad_request.field_violations else ""
    retry_after = retry_info.retry_delay.ToTimedelta().total_seconds() or None
    return get_error_class(error_info.reason)(status.message, field=field, retry_after=retry_after)


def _load_tls_credentials(ca_path: Path | None) -> grpc.ChannelCredentials:
    path = ca_path or os.environ.get(environment.CA_VARIABLE)
    with convert_file_errors("read", path):
        return grpc.ssl_channel_credentials(Path(path).read_bytes() if path else None)
