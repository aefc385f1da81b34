"""The page and gRPC behind a real nginx, with deploy/nginx.conf: TLS, a path prefix and a login."""

import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from steelyard import Client, errors
from steelyard.v1 import service_pb2 as pb
from tests.helpers.in_process_service import InProcessService, call_rpc
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.helpers.processes import (
    REPOSITORY_ROOT,
    find_executable,
    find_free_port,
    is_listening,
    wait_until,
)
from tests.web.page_actions import answer_by_keyboard

LOGIN_RULES = """
location = /login { add_header Set-Cookie "login=ok; Secure; HttpOnly"; return 200; }
location /steelyard/ {
    if ($cookie_login != ok) { return 401; }
"""


def write_config(directory, port, api_server, pem_directory):
    config = (REPOSITORY_ROOT / "deploy/nginx.conf").read_text()
    for original, replacement in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/steelyard/chain.pem": pem_directory / "certificate",
        "/etc/steelyard/key.pem": pem_directory / "key",
        "127.0.0.1:50051": api_server.address,
        "127.0.0.1:8765": f"127.0.0.1:{api_server.http_port}",
        "location /steelyard/ {": "default_type text/plain;" + LOGIN_RULES,
    }.items():
        assert original in config
        config = config.replace(original, str(replacement))
    modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary_paths = "".join(f"{module}_temp_path {module};" for module in modules)
    (directory / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {temporary_paths}\n{config} }}"
    )


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, pem_directory):
    executable, directory = find_executable("nginx"), tmp_path_factory.mktemp("nginx")
    port, http_port = find_free_port(), find_free_port()
    origin = f"https://127.0.0.1:{port}"
    with ExitStack() as exit_stack:
        options = {"http_port": http_port, "public_url": f"{origin}/steelyard"}
        server = exit_stack.enter_context(InProcessService(directory, **options)).api_server
        upstream = SimpleNamespace(address=server.address, http_port=http_port)
        write_config(directory, port, upstream, pem_directory)
        command = [executable, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        exit_stack.callback(exit_stack.enter_context(subprocess.Popen(command)).kill)
        wait_until(lambda: is_listening(port))
        client = Client(f"grpcs://127.0.0.1:{port}", server.owner_token, ca=pem_directory / "ca")
        yield SimpleNamespace(origin=origin, client=exit_stack.enter_context(client))


def test_grpc_passes_streams_long_polls_and_error_details(proxy, tmp_path):
    table = make_design_table(200).assign(note="x" * 9000)
    session = proxy.client.create_session(TABLE_SPEC, table)
    assert len(answer_queries(session, 2)) == 2
    proxy.client.export_session(session.id, tmp_path / "session")
    request = pb.CreateSessionRequest(request_id="r", spec={"constraints": ["é" * 900 + " <"]})
    with pytest.raises(errors.InvalidArgumentError):
        call_rpc(proxy.client, "CreateSession", request)


def test_invitation_works_after_cookie_login(proxy, open_url):
    session = proxy.client.create_session(TABLE_SPEC, make_design_table(20))
    link = proxy.client.create_token("decision_maker", [session.id]).link
    page = open_url(f"{proxy.origin}/steelyard/", ignore_https_errors=True)
    assert "401" in page.title()
    page.goto(f"{proxy.origin}/login")
    page.goto(link)
    answer_by_keyboard(page, "cost", min, [1, 2])
    wait_until(lambda: len(session.answers()) == 2)
