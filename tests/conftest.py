"""Fixtures for real components: Redis servers, and services in subprocesses or in this process."""

import os
from contextlib import ExitStack
from functools import cache

import pytest
import trustme

from tests.helpers.processes import BACKENDS, RedisServer, ServiceProcesses

# On small matrices, torch's thread synchronization makes a loaded machine up to ten times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    """Remove the developer's STEELYARD_* variables, and use a temporary data directory."""
    for name in list(os.environ):
        if name.startswith("STEELYARD_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STEELYARD_DATA", str(tmp_path / "data"))


@pytest.fixture(scope="session")
def pem_directory(tmp_path_factory):
    """Holds `certificate` and `key` for 127.0.0.1, their authority `ca`, and `unrelated_ca`."""
    directory = tmp_path_factory.mktemp("pem")
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(directory / "certificate")
    certificate.private_key_pem.write_to_path(directory / "key")
    authority.cert_pem.write_to_path(directory / "ca")
    trustme.CA().cert_pem.write_to_path(directory / "unrelated_ca")
    return directory


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def get_service_processes(tmp_path_factory):
    """Returns a backend's `steelyard up`, which starts on first use and serves all later tests."""
    with ExitStack() as stack:

        @cache
        def start_service(backend):
            directory = tmp_path_factory.mktemp(backend)
            processes = stack.enter_context(ServiceProcesses(directory, backend))
            processes.start_command("up")
            return processes

        yield start_service


@pytest.fixture(scope="session", params=BACKENDS)
def service_processes(request, get_service_processes):
    """One `steelyard up` per backend. It is shared, so tests must leave it running."""
    return get_service_processes(request.param)


@pytest.fixture
def client(service_processes):
    """A client of `service_processes` with the owner's token."""
    with service_processes.create_client() as client:
        yield client


@pytest.fixture(scope="module")
def services_by_backend(tmp_path_factory):
    # Deferred import: it loads torch, which reads OMP_NUM_THREADS at import time.
    from tests.helpers.in_process_service import InProcessService

    with (
        InProcessService(tmp_path_factory.mktemp("sqlite"), "sqlite") as sqlite_service,
        InProcessService(tmp_path_factory.mktemp("redis"), "redis") as redis_service,
    ):
        yield {"sqlite": sqlite_service, "redis": redis_service}


@pytest.fixture(params=BACKENDS)
def service(request, services_by_backend):
    """An `InProcessService` per backend, shared by the tests of one module."""
    return services_by_backend[request.param]
