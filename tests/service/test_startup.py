"""The choice of the HTTP port, the page's media types, and the supervision of a worker's start."""

import mimetypes
import socket
import sys
import urllib.request

import psutil
import pytest

from steelyard import errors
from steelyard_service.cli import start_temporary_service
from steelyard_service.runtime import worker_processes
from steelyard_store.runtime.launch import WorkerLaunchConfig
from tests.helpers.in_process_service import InProcessService
from tests.helpers.problems import KNOWN_COVERAGE_SPEC


def get_http_port(directory):
    with InProcessService(directory, worker_roles=(), reuses_http_port=True) as service:
        return int(service.api_server.http_url.rpartition(":")[2])


def test_local_service_keeps_http_port_of_its_links(tmp_path, caplog):
    port = get_http_port(tmp_path)
    assert get_http_port(tmp_path) == port
    with socket.create_server(("127.0.0.1", port)):
        assert get_http_port(tmp_path) != port
    assert f"Port {port} is in use" in caplog.text
    assert get_http_port(tmp_path) == port


def test_scripts_are_served_as_javascript_despite_system_table(tmp_path):
    mimetypes.add_type("text/plain", ".js")
    with (
        InProcessService(tmp_path, worker_roles=()) as service,
        urllib.request.urlopen(f"{service.api_server.http_url}/static/main.js") as response,
    ):
        assert response.headers.get_content_type() == "text/javascript"


@pytest.mark.skipif(sys.platform == "win32", reason="runs a shell script")
@pytest.mark.parametrize(
    ("script", "expected_message"),
    [("echo loading; read line", "did not start within"), ("echo loading", "could not start")],
)
def test_launcher_reports_worker_that_never_becomes_ready(
    tmp_path, monkeypatch, script, expected_message
):
    interpreter = tmp_path / "python"
    interpreter.write_text(f"#!/bin/sh\n{script}\n")
    interpreter.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(interpreter))
    if "within" in expected_message:
        monkeypatch.setattr(worker_processes, "STARTUP_TIMEOUT_SECONDS", 0.3)
    configs = [WorkerLaunchConfig("questions", None, tmp_path)]
    with (
        pytest.raises(errors.FailedPreconditionError, match=expected_message),
        worker_processes.run_worker_processes(configs, lambda: None),
    ):
        pass


def test_temporary_service_runs_analyses_in_its_one_worker(tmp_path):
    known_children = set(psutil.Process().children())
    with start_temporary_service(tmp_path) as client:
        assert len(set(psutil.Process().children()) - known_children) == 1
        session = client.create_session(KNOWN_COVERAGE_SPEC)
        assert session.robust_analysis(design_count=8, scenario_count=4).designs
