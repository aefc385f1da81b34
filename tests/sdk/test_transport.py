"""Retries, proxies, and the progress and cancellation of operations."""

import socketserver
import threading
from contextlib import closing

import pytest

from steelyard import Client, Session
from steelyard.errors import RateLimitedError, UnavailableError
from steelyard.grpc_connection import GrpcConnection
from steelyard.v1.analysis_pb2 import Operation
from steelyard.v1.service_pb2 import ListSessionsRequest
from steelyard.v1.session_pb2 import Session as SessionMessage
from tests.helpers.clock import ManualClock
from tests.helpers.in_process_service import InProcessService
from tests.helpers.processes import find_free_port

# With a proxy, gRPC does not resolve this name. It only sends it to the test's own proxy.
PROXIED_ADDRESS = "steelyard.invalid:443"


def connect_with_clock(address, token, retry_timeout, clock):
    """Return a connection whose waits only advance `clock`, and the list of their lengths."""
    delays = []

    def record_delay(seconds):
        delays.append(seconds)
        clock.advance(seconds)

    return GrpcConnection(address, token, retry_timeout, clock=clock, sleep=record_delay), delays


def test_retry_delays_grow_with_jitter_until_the_timeout():
    address, sequences = f"127.0.0.1:{find_free_port()}", []
    for _ in range(2):
        connection, delays = connect_with_clock(address, "token", 15, ManualClock())
        with closing(connection.channel), pytest.raises(UnavailableError, match="steelyard up"):
            connection.call_rpc("ListSessions", ListSessionsRequest())
        assert sum(delays) == pytest.approx(15)
        for index, delay in enumerate(delays[:-1]):
            assert min(0.1 * 2**index, 2) / 2 <= delay <= min(0.1 * 2**index, 2)
        sequences.append(delays)
    assert sequences[0] != sequences[1]


def test_rate_limited_call_waits_for_as_long_as_the_service_says(tmp_path):
    clock = ManualClock()
    with InProcessService(tmp_path, worker_roles=(), clock=clock, rate_limit=1) as service:
        server = service.api_server
        connection, delays = connect_with_clock(server.address, server.owner_token, 15, clock)
        with closing(connection.channel):
            while not delays:
                connection.call_rpc("ListSessions", ListSessionsRequest())
            [delay] = delays
            assert 1 < delay <= 1.2
            with pytest.raises(RateLimitedError) as error_info:
                connection.call_rpc("ListSessions", ListSessionsRequest(), max_retry_seconds=0.5)
            assert error_info.value.retry_after > 0.5
            assert delays == [delay]


class RefusingProxyHandler(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")


def call_through_proxy(monkeypatch, port):
    for name in ("grpc_proxy", "no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("https_proxy", f"http://user:secret@127.0.0.1:{port}")
    client = Client(PROXIED_ADDRESS, "token", patience=0)
    with client, pytest.raises(UnavailableError) as error_info:
        client.list_sessions()
    message = str(error_info.value)
    assert "add steelyard.invalid to no_proxy" in message
    assert "steelyard up" not in message
    assert "secret" not in message
    return message


def test_refusal_by_a_proxy_is_named(monkeypatch):
    with socketserver.TCPServer(("127.0.0.1", 0), RefusingProxyHandler) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        message = call_through_proxy(monkeypatch, proxy.server_address[1])
    assert message.startswith("The proxy in https_proxy refused")
    assert "403" in message


def test_unreachable_proxy_is_named(monkeypatch):
    assert "https_proxy is unreachable" in call_through_proxy(monkeypatch, find_free_port())


class SlowAnalysisConnection:
    """Answers each GetOperation with the next of `fractions`, and then with a result."""

    def __init__(self, fractions):
        self.fractions, self.cancelled_ids = list(fractions), []

    def call_rpc(self, method_name, request, max_retry_seconds=None):
        if method_name == "CancelOperation":
            self.cancelled_ids.append(request.operation_id)
        elif method_name == "GetOperation" and self.fractions:
            return Operation(pending="Analyzing.", completed_fraction=self.fractions.pop(0))
        return Operation(id="operation-1", analysis={"scenario_count": 7})


def test_analysis_reports_its_progress_to_a_callback():
    fractions, session = [], Session(SlowAnalysisConnection([0.25, 0.5]), SessionMessage())
    assert session.robust_analysis(progress=fractions.append).scenario_count == 7
    assert fractions == [0.25, 0.5]


def test_analysis_shows_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    Session(SlowAnalysisConnection([0.25]), SessionMessage()).robust_analysis(progress=True)
    assert "25%" in capsys.readouterr().err


def test_keyboard_interrupt_cancels_the_analysis():
    def interrupt(_fraction):
        raise KeyboardInterrupt

    connection = SlowAnalysisConnection([0.25])
    with pytest.raises(KeyboardInterrupt):
        Session(connection, SessionMessage()).robust_analysis(progress=interrupt)
    assert connection.cancelled_ids == ["operation-1"]
