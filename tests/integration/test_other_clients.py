"""The Node example, the grpcurl guide, and installations without PyTorch."""

import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from steelyard import Client
from tests.helpers.in_process_service import fetch_url
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.helpers.processes import (
    REPOSITORY_ROOT,
    find_executable,
    find_free_port,
    kill_process,
    run_command,
)

CLIENT_SCRIPT = """
import importlib.util, sys, steelyard
assert not any(map(importlib.util.find_spec, ["torch", "steelyard_service", "steelyard_store"]))
session = steelyard.Client().create_session(sys.argv[1], sys.argv[2])
session.submit_answer(session.next_query(), best=0)
print(session.id, len(session.get_menu(2)))
"""


@pytest.fixture
def owner_client(services_by_backend, monkeypatch):
    """A client of a service whose address and token are in the environment of subprocesses."""
    service = services_by_backend["sqlite"]
    monkeypatch.setenv("STEELYARD_ADDRESS", service.api_server.address)
    monkeypatch.setenv("STEELYARD_TOKEN", service.api_server.owner_token)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return service.owner_client


def test_node_example_finds_optimal_design(owner_client):
    directory = REPOSITORY_ROOT / "examples/node"
    find_executable(str(directory / "node_modules/.bin/protoc-gen-es"))
    run_command(find_executable("npm"), "run", "generate", cwd=directory)
    output = json.loads(run_command("node", "decide.js", cwd=directory))
    answers = owner_client.get_session(output["sessionId"]).answers()
    assert len(answers) == output["menu"]["answerCount"] > 1
    # The simulated person minimizes 4000 t + 150 / (0.03 + t), whose minimum is at t = 0.164.
    thicknesses = [design["inputs"]["thickness"] for design in output["menu"]["designs"]]
    assert min(abs(thickness - 0.164) for thickness in thicknesses) < 0.05


@pytest.mark.usefixtures("owner_client")
def test_grpcurl_guide_runs_as_written(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(find_executable("grpcurl")).parent), prepend=os.pathsep)
    find_executable("jq")
    guide = (REPOSITORY_ROOT / "docs/guides/other-languages.md").read_text()
    script = "".join(re.findall(r"```bash\n(.*?)```", guide, re.DOTALL))
    output_lines = run_command("bash", "-euo", "pipefail", "-c", script).splitlines()
    assert "steelyard.v1.DecisionService.NextQuery" in output_lines
    menu = json.loads(output_lines[-1])
    assert menu["answer_count"] == 1
    assert len({"hut", "cabin", "lodge", "villa"} & set(menu["models"])) == 2


def install_in_new_environment(directory, project_directory, requirements=None):
    """Install the project's wheel in a new virtual environment, and return its `bin` directory.

    `requirements` replace the wheel's own dependencies.
    """
    build_command = (sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory)
    run_command(*build_command, cwd=project_directory)
    [wheel_path] = directory.glob("*.whl")
    run_command(sys.executable, "-m", "venv", "--without-pip", directory / "venv")
    python = directory / "venv/bin/python"
    install_command = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    install_command += ["--quiet", "--constraint", REPOSITORY_ROOT / "constraints.txt"]
    if requirements is None:
        run_command(*install_command, wheel_path)
    else:
        run_command(*install_command, *requirements)
        run_command(*install_command, "--no-deps", wheel_path)
    assert not list(directory.glob("venv/lib/*/site-packages/torch"))
    return python.parent


@pytest.mark.timeout(600)
def test_client_wheel_works_without_torch(owner_client, tmp_path):
    bin_directory = install_in_new_environment(tmp_path, REPOSITORY_ROOT / "clients/python")
    (tmp_path / "spec.json").write_text(json.dumps(TABLE_SPEC))
    make_design_table(10).to_excel(tmp_path / "table.xlsx", index=False)
    output = run_command(
        bin_directory / "python", "-c", CLIENT_SCRIPT, "spec.json", "table.xlsx", cwd=tmp_path
    )
    session_id, menu_size = output.split()
    assert len(owner_client.get_session(session_id).answers()) == 1
    assert menu_size == "2"

    run_installed_cli = partial(run_command, bin_directory / "steelyard")
    assert "cabin" in run_installed_cli("menu", session_id)
    secret = run_installed_cli("token", "create", "simulator", "--session", session_id)
    [token] = owner_client.list_tokens(session_id)
    assert token.id in secret
    assert token.id in run_installed_cli("token", "list")
    run_installed_cli("token", "revoke", token.id)
    assert owner_client.list_tokens(session_id) == []


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("owner_client")
def test_api_server_works_with_image_requirements_without_torch(services_by_backend, tmp_path):
    script_path = REPOSITORY_ROOT / "deploy/api_server_requirements.py"
    requirements = run_command(sys.executable, script_path).splitlines()
    bin_directory = install_in_new_environment(tmp_path, REPOSITORY_ROOT, requirements)
    grpc_port, http_port = find_free_port(), find_free_port()
    redis_url = services_by_backend["redis"].redis_server.url
    arguments = f"serve --port {grpc_port} --http-port {http_port} --redis {redis_url}".split()
    api_server = psutil.Popen([bin_directory / "steelyard", *arguments], stdout=subprocess.PIPE)
    try:
        assert b"ready" in api_server.stdout.readline()
        with Client(f"127.0.0.1:{grpc_port}") as client:
            session = client.create_session(TABLE_SPEC, make_design_table(10))
            assert len(answer_queries(session, 2)) == 2
        assert fetch_url(f"http://127.0.0.1:{http_port}/")[0] == 200
    finally:
        kill_process(api_server)
