"""Startup and shutdown of the API server: gRPC and HTTP over one store."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import uvicorn
from prometheus_client import disable_created_metrics

from steelyard.environment import TOKEN_VARIABLE, is_loopback
from steelyard.errors import FailedPreconditionError, InvalidArgumentError
from steelyard_service.auth.authentication import Authenticator, load_owner_token
from steelyard_service.auth.rate_limits import Clock, RateLimiter
from steelyard_service.rpc.dispatcher import Dispatcher
from steelyard_service.rpc.metrics import ServerMetrics
from steelyard_service.runtime.config import ListenerConfig, StorageConfig
from steelyard_service.transport.grpc_server import create_grpc_server
from steelyard_service.transport.http_app import create_http_app
from steelyard_store.backends.contract import Store
from steelyard_store.event_log.journal import Journal
from steelyard_store.jobs.queues import get_worker_role

logger = logging.getLogger(__name__)

DEFAULT_HTTP_PORT = 8765
HTTP_PORT_FILE = "http-port"
SHUTDOWN_GRACE_SECONDS = 10
MIN_PUBLIC_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class ApiServer:
    """The gRPC address, the HTTP URL and the owner's token of a running API server."""

    address: str
    http_url: str
    owner_token: str = field(repr=False)


@contextmanager
def run_api_server(
    store: Store, storage: StorageConfig, listener: ListenerConfig, clock: Clock = time.monotonic
) -> Iterator[ApiServer]:
    """Serve in background threads. On exit, running calls get `SHUTDOWN_GRACE_SECONDS` to finish.

    `clock` measures time for the rate limits.
    """
    owner_token = load_owner_token(storage.data_directory)
    if len(owner_token) < MIN_PUBLIC_TOKEN_LENGTH and not is_loopback(listener.host):
        raise InvalidArgumentError(
            f"{TOKEN_VARIABLE} must have at least {MIN_PUBLIC_TOKEN_LENGTH} characters when --host "
            "is not a loopback address."
        )
    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics = ServerMetrics(store)
    journal = Journal(store, on_events_committed=metrics.record_events)
    with ExitStack() as exit_stack:
        if storage.redis_url:
            # Deferred, because Celery is slow to import.
            from steelyard_store.runtime.notifier import WorkerNotifier

            notifier = WorkerNotifier(storage.redis_url)
            exit_stack.callback(notifier.stop_thread)
            journal.on_job_enqueued = lambda job: notifier.notify_role(get_worker_role(job.queue))
        http_socket = exit_stack.enter_context(_bind_http_socket(listener, storage.data_directory))
        http_scheme = "https" if listener.tls_certificate else "http"
        bound_url = f"{http_scheme}://{listener.url_host}:{http_socket.getsockname()[1]}"
        dispatcher = Dispatcher(
            journal,
            Authenticator(journal, owner_token, clock),
            RateLimiter(listener.rate_limit, clock),
            metrics,
            public_url=listener.public_url.rstrip("/") or bound_url,
        )
        grpc_address = exit_stack.enter_context(_run_grpc_server(dispatcher, listener))
        exit_stack.enter_context(_run_http_server(dispatcher, http_socket, listener))
        # Registered last, so that long polls end before the servers wait for running calls.
        exit_stack.callback(dispatcher.shutdown_event.set)
        yield ApiServer(grpc_address, dispatcher.public_url, owner_token)


@contextmanager
def _run_grpc_server(dispatcher: Dispatcher, listener: ListenerConfig) -> Iterator[str]:
    """Yield the address for clients."""
    server = create_grpc_server(dispatcher)
    bind_address = f"{listener.url_host}:{listener.port}"
    try:
        if listener.tls_certificate and listener.tls_key:
            key_pair = (listener.tls_key.read_bytes(), listener.tls_certificate.read_bytes())
            port = server.add_secure_port(bind_address, grpc.ssl_server_credentials([key_pair]))
        else:
            port = server.add_insecure_port(bind_address)
    except RuntimeError:
        raise _create_bind_error(listener.host, listener.port, "--port") from None
    server.start()
    try:
        scheme_prefix = "grpcs://" if listener.tls_certificate else ""
        yield f"{scheme_prefix}{listener.url_host}:{port}"
    finally:
        server.stop(SHUTDOWN_GRACE_SECONDS).wait()


@contextmanager
def _run_http_server(
    dispatcher: Dispatcher, http_socket: socket.socket, listener: ListenerConfig
) -> Iterator[None]:
    config = uvicorn.Config(
        create_http_app(dispatcher),
        log_config=None,
        access_log=False,
        lifespan="off",
        server_header=False,
        ssl_certfile=listener.tls_certificate,
        ssl_keyfile=listener.tls_key,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([http_socket],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(SHUTDOWN_GRACE_SECONDS)


def _bind_http_socket(listener: ListenerConfig, data_directory: Path) -> socket.socket:
    """Bind the HTTP port. Links contain it, so a port that was selected is recorded for reuse."""
    if listener.http_port is not None and not listener.reuses_http_port:
        return _bind_first_free_port(listener.host, [listener.http_port])
    port_path = data_directory / HTTP_PORT_FILE
    recorded_ports = []
    with suppress(OSError, ValueError):
        recorded_ports.append(int(port_path.read_text(encoding="ascii")))
    default_ports = [] if listener.reuses_http_port else [DEFAULT_HTTP_PORT]
    http_socket = _bind_first_free_port(listener.host, [*default_ports, *recorded_ports, 0])
    port = http_socket.getsockname()[1]
    if not recorded_ports:
        with suppress(OSError):  # With Redis, the data directory need not exist.
            port_path.write_text(str(port), encoding="ascii")
    elif port not in (*default_ports, *recorded_ports):
        logger.warning(
            "Port %s is in use, so the page is on port %s. Earlier links need that port instead.",
            *recorded_ports,
            port,
        )
    return http_socket


def _bind_first_free_port(host: str, ports: list[int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        with suppress(OSError, OverflowError):
            return socket.create_server((host, port), family=family)
    raise _create_bind_error(host, ports[0], "--http-port")


def _create_bind_error(host: str, port: int, option_name: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"Cannot listen on port {port} of {host}. Is Steelyard already running? Choose another "
        f"port with {option_name}."
    )
