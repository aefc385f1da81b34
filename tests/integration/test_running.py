"""TLS, Redis passwords, logging, readiness and shutdown."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException
from urllib.parse import quote

import pytest
import torch
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from kombu.exceptions import OperationalError

from steelyard import Client, errors
from steelyard.grpc_connection import parse_address
from steelyard.v1 import service_pb2 as pb
from steelyard_service.rpc.registry import SERVICE_DESCRIPTOR
from steelyard_service.runtime.api_server import run_api_server
from steelyard_service.runtime.config import ListenerConfig, StorageConfig
from steelyard_store.backends import open_store
from steelyard_store.backends.redis_server import REQUIRED_ACL
from steelyard_store.runtime.broker import create_celery_app
from tests.helpers.clock import ManualClock
from tests.helpers.in_process_service import InProcessService, call_rpc, fetch_url
from tests.helpers.problems import SLOW_SIMULATOR_SPEC, TABLE_SPEC, make_design_table
from tests.helpers.processes import (
    DURABLE_REDIS_OPTIONS,
    RedisServer,
    ServiceProcesses,
    find_free_port,
    has_exited,
    run_cli,
    wait_until,
)

REDIS_PASSWORD = "s3cret/with;odd#signs"


@pytest.fixture
def tls_options(pem_directory):
    return {"tls_certificate": pem_directory / "certificate", "tls_key": pem_directory / "key"}


@pytest.fixture
def build_secure_redis_url(pem_directory, tmp_path):
    """Start a Redis server with TLS and a password, and return a function that builds its URL."""
    port = find_free_port()
    options = [*DURABLE_REDIS_OPTIONS, "--tls-port", str(port), "--tls-auth-clients", "no"]
    options += ["--tls-cert-file", pem_directory / "certificate"]
    options += ["--tls-key-file", pem_directory / "key"]

    def build_url(password=REDIS_PASSWORD, host="127.0.0.1", ca="ca"):
        encoded_password = quote(password, safe="")
        return f"rediss://:{encoded_password}@{host}:{port}/1?ssl_ca_certs={pem_directory / ca}"

    with RedisServer(tmp_path, options) as server:
        server.connection.config_set("requirepass", REDIS_PASSWORD)
        yield build_url


def test_both_ports_accept_only_tls(pem_directory, tls_options, tmp_path):
    with InProcessService(tmp_path, worker_roles=(), **tls_options) as service:
        server = service.api_server
        client = service.create_client(server.owner_token, ca=pem_directory / "ca")
        token = client.create_token("metrics")
        assert token.link.startswith("https://127.0.0.1:")
        ssl_context = ssl.create_default_context(cafile=pem_directory / "ca")
        assert service.fetch_path("/metrics", token.secret, ssl_context=ssl_context)[0] == 200

        client = service.create_client(server.owner_token, ca=pem_directory / "unrelated_ca")
        with pytest.raises(errors.UnavailableError, match="STEELYARD_CA"):
            client.list_sessions()
        plaintext_address = server.address.removeprefix("grpcs://")
        with pytest.raises(errors.UnavailableError, match="grpcs://"):
            Client(plaintext_address, server.owner_token, patience=0).list_sessions()
        with pytest.raises((OSError, HTTPException)):
            fetch_url(server.http_url.replace("https", "http") + "/livez")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_non_loopback_host_requires_tls_or_proxy(tls_options, host):
    with pytest.raises(errors.InvalidArgumentError, match="unencrypted"):
        ListenerConfig(host)
    # Neither of these raises.
    ListenerConfig(host, behind_proxy=True)
    ListenerConfig(host, **tls_options)


def test_up_validates_listener_options(pem_directory):
    command = ("up", "--port", 0, "--http-port", 0)
    assert "--behind-proxy" in run_cli(*command, "--host", "0.0.0.0", expected_status=1)
    mismatched_pair = ("--tls-cert", pem_directory / "ca", "--tls-key", pem_directory / "key")
    assert "not a certificate and its" in run_cli(*command, *mismatched_pair, expected_status=1)


@pytest.mark.parametrize(
    ("address", "uses_tls"),
    [
        ("localhost:1", False),
        ("[::1]:1", False),
        ("a.invalid:1", True),
        ("grpc://a.invalid:1", False),
    ],
)
def test_client_defaults_to_tls_for_remote_addresses(address, uses_tls):
    assert parse_address(address).uses_tls == uses_tls


@pytest.mark.parametrize(
    "invalid_part", [{"password": "guess"}, {"ca": "unrelated_ca"}, {"host": "localhost"}]
)
def test_store_and_broker_verify_redis(build_secure_redis_url, tmp_path, invalid_part):
    def ping_broker(url):
        with create_celery_app(url).connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()

    assert ping_broker(build_secure_redis_url())
    with pytest.raises(OperationalError, match=r"certificate|password"):
        ping_broker(build_secure_redis_url(**invalid_part))
    with pytest.raises(errors.UnavailableError, match=r"certificate|password") as raised:
        open_store(build_secure_redis_url(**invalid_part), tmp_path, check_durability=True)
    assert "guess" not in str(raised.value)


def test_up_on_secure_redis_exposes_no_secret_and_exits_cleanly(build_secure_redis_url, tmp_path):
    log_path = tmp_path / "log"
    with ServiceProcesses(tmp_path) as processes, log_path.open("w") as log_file:
        options = ("--redis", build_secure_redis_url(), "--log-format", "json")
        launcher = processes.start_command("up", *options, "--log-level", "info", stderr=log_file)
        session = processes.create_client().create_session(TABLE_SPEC, make_design_table(10))
        request = pb.SubmitAnswerRequest(
            session_id=session.id,
            request_id="find-me",
            query_id=session.next_query().id,
            verdict={"best": 0},
        )
        call_rpc(session, "SubmitAnswer", request)
        assert session.get_menu()
        children = launcher.children(recursive=True)
        command_lines = [" ".join(child.cmdline()) for child in children]
        launcher.terminate()
        assert launcher.wait(30) == 0
        wait_until(lambda: all(map(has_exited, children)))

    log_text = log_path.read_text()
    records = [json.loads(line) for line in log_text.splitlines()]
    assert {record["level"] for record in records} == {"INFO"}
    [submit_record] = [record for record in records if record.get("request_id") == "find-me"]
    assert (submit_record["session_id"], submit_record["reason"]) == (session.id, "OK")
    assert any(record.get("job") == "ask" for record in records)
    assert any("steelyard_worker" in command_line for command_line in command_lines)
    for text in (log_text, *command_lines):
        assert "s3cret" not in text
        assert processes.token not in text


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_worker_reports_startup_failure_and_exits(redis_server):
    options = ("--redis", redis_server.url, "--queue", "heavy", "--device", "cuda")
    assert "no CUDA device" in run_cli("worker", *options, expected_status=1)


def test_worker_on_restricted_redis_receives_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    with ServiceProcesses(tmp_path, "redis") as processes:
        server = processes.redis_server
        server.connection.execute_command("ACL SETUSER app on >secret", *REQUIRED_ACL.split())
        processes.redis_url = f"redis://127.0.0.1:{server.port}?username=app&password=secret&db=2"
        processes.start_command("worker", "--queue", "questions")
        # An API server without a notifier: only the worker's own polling can find the job.
        store = processes.enter_context(closing(open_store(processes.redis_url, tmp_path)))
        with run_api_server(store, StorageConfig(tmp_path), ListenerConfig()) as api_server:
            client = processes.enter_context(Client(api_server.address, api_server.owner_token))
            assert client.create_session(TABLE_SPEC, make_design_table(9)).next_query(timeout=60)

        def has_consumer():
            return any(client["cmd"] == "brpop" for client in server.connection.client_list())

        wait_until(has_consumer)
        denials = {entry["object"] for entry in server.connection.acl_log()}
        assert denials <= {"config|get"}


def get_probe_statuses(service):
    """Return the statuses of /livez, /healthz and /readyz, with which gRPC health must agree."""
    stub = HealthStub(service.owner_client.connection.channel)
    grpc_results = [
        stub.Check(HealthCheckRequest(service=name)).status == HealthCheckResponse.SERVING
        for name in ("", SERVICE_DESCRIPTOR.full_name)
    ]
    statuses = [service.fetch_path(path)[0] for path in ("/livez", "/healthz", "/readyz")]
    assert grpc_results == [status == 200 for status in statuses[1:]]
    return statuses


def test_probes_follow_worker_heartbeats_and_store(tmp_path):
    clock = ManualClock()
    with InProcessService(tmp_path, "redis", worker_roles=(), clock=clock) as service:
        metrics_secret = service.owner_client.create_token("metrics").secret
        assert get_probe_statuses(service) == [200, 200, 503]
        service.store.record_heartbeat("questions", "worker", 4)
        assert get_probe_statuses(service) == [200, 200, 200]
        clock.advance(5)
        assert get_probe_statuses(service) == [200, 200, 503]
        service.start_worker("questions")
        assert get_probe_statuses(service) == [200, 200, 200]
        service.redis_server.kill()
        assert get_probe_statuses(service) == [200, 503, 503]
        for secret in (metrics_secret, service.api_server.owner_token):
            assert "steelyard_store_up 0" in service.fetch_path("/metrics", secret)[1]


def test_shutdown_completes_long_polls(tmp_path):
    with ThreadPoolExecutor() as executor:
        with InProcessService(tmp_path, worker_roles=()) as service:
            service.store.record_heartbeat("heavy", "busy worker", 60)
            client = Client(service.api_server.address, service.api_server.owner_token, patience=0)
            session = client.create_session(SLOW_SIMULATOR_SPEC)
            request = pb.LeaseEvaluationsRequest(session_id=session.id, request_id="r")
            long_poll = executor.submit(call_rpc, client, "LeaseEvaluations", request)
            wait_until(lambda: service.store.get_backlog("heavy").job_count)
        assert long_poll.result().progress.budget == 4
