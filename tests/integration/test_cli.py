"""The `steelyard` command, run as a subprocess."""

import json
import signal
import subprocess
import sys

import pytest

from steelyard import Client
from tests.helpers.problems import TABLE_SPEC, make_design_table
from tests.helpers.processes import (
    RedisServer,
    ServiceProcesses,
    find_free_port,
    run_cli,
    wait_until,
)

OBJECTIVE_OPTIONS = ("--min", "cost", "--max", "Comfort", "--min", "energy")


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "cabins.xlsx"
    make_design_table().to_excel(path, index=False)
    return path


def test_decide_starts_a_service_and_resumes_its_session(table_path):
    command = ("decide", table_path, *OBJECTIVE_OPTIONS)
    first_output = run_cli(*command, stdin_text="1\nwhat\n2\n1\nu\nq\n")
    assert "cost (EUR)" in first_output
    assert "is lower" in first_output
    assert "Type 1 or 2" in first_output
    assert "Your menu, after 2 answers" in first_output

    report_path = table_path.with_name("report.html")
    extra_options = ("--questions", 1, "--limit", "cost <= 1500", "--report", report_path)
    extra_options += ("--keep-row", 2, "--keep-value", -9999)
    second_output = run_cli(*command, *extra_options, stdin_text="1\n1\n")
    assert "outside the limits" in second_output
    assert "Resuming after 2 answers" in second_output
    assert "Your menu, after 3 answers" in second_output
    assert "rests on 3 answers" in report_path.read_text()


def test_demo_simulates_answers_without_a_terminal():
    output = run_cli("demo")
    assert "simulated person" in output
    assert "Your menu, after" in output


def test_session_lifecycle_commands(service_processes, table_path, tmp_path):
    run_command = service_processes.run_cli
    spec_path = tmp_path / "spec.yaml"
    spec_path.write_text(json.dumps(TABLE_SPEC))
    session_id = json.loads(run_command("create", spec_path, "--table", table_path, "--json"))["id"]

    run_command("ask", session_id, stdin_text="1\n2\n")
    sessions = {session["id"]: session for session in json.loads(run_command("sessions", "--json"))}
    assert sessions[session_id]["answer_count"] == 2

    spec_path.write_text(json.dumps(TABLE_SPEC | {"constraints": ["cost <= 1500"]}))
    assert "Updated: constraints." in run_command("update", session_id, spec_path)
    spec_path.write_text(json.dumps(TABLE_SPEC).replace("comfort", "noise"))
    error_output = run_command("update", session_id, spec_path, expected_status=1)
    assert 'no column "noise"' in error_output

    menu = json.loads(run_command("menu", session_id, "--size", 3, "--json"))
    costs = [design["outcomes"]["cost"] for design in menu["designs"]]
    assert len(costs) == 3
    assert max(costs) <= 1500

    run_command("delete", session_id, "--yes")
    assert "There is no session" in run_command("menu", session_id, expected_status=1)


def test_ask_parses_each_kind_of_reply(service_processes, client):
    spec = TABLE_SPEC | {"preferences": {"options": 3}}
    session = client.create_session(spec, make_design_table(30))
    service_processes.run_cli("ask", session.id, stdin_text="2\n3, 1, 2\n=\nskip\nq\n")
    assert [(item.best, item.ranking, item.same, item.skip) for item in session.answers()] == [
        (1, None, False, False),
        (2, [2, 0, 1], False, False),
        (None, None, True, False),
        (None, None, False, True),
    ]


def test_session_name_resolves_unless_ambiguous(service_processes, client):
    spec = TABLE_SPEC | {"name": "named session"}
    first = client.create_session(spec, make_design_table(5))
    service_processes.run_cli("ask", spec["name"], "--person", "buyer", stdin_text="1\n")
    assert dict(first.refresh().message.people) == {"buyer": 1}

    second = client.create_session(spec, make_design_table(5))
    error_output = service_processes.run_cli("delete", spec["name"], "--yes", expected_status=1)
    assert f"{first.id}, {second.id}" in error_output


def test_simulate_releases_its_lease_on_sigterm(service_processes, client, tmp_path):
    spec = {
        "variables": [{"name": "x", "low": 0, "high": 1}],
        "objectives": [{"name": "f", "goal": "minimize"}],
        "simulator": {"speed": "slow", "budget": 1},
    }
    session = client.create_session(spec)
    blocking_program = ("sh", "-c", "touch started; exec tail -f started")
    # The lease outlasts the test, so only a release can make the run available again.
    arguments = (session.id, "--parallel", 3, "--lease", 3600, "--", *blocking_program)
    process = service_processes.spawn_command("simulate", *arguments, cwd=tmp_path)
    wait_until((tmp_path / "started").exists)
    process.send_signal(signal.SIGTERM)
    process.wait()
    assert session.export_runs(tmp_path / "runs.csv", 1) == 1


def test_terminal_output_escapes_markup_and_control_characters(service_processes, tmp_path):
    path = tmp_path / "designs.csv"
    path.write_text('name,cost,fun\n"[bold]a[/x] :smile:",1,1\n"\x1b[2Jb",2,2\n')
    output = service_processes.run_cli("decide", path, "--min", "cost", "--max", "fun")
    assert "[bold]a[/x] :smile:" in output
    assert "\x1b" not in output


def test_decide_reports_invalid_arguments(table_path):
    def get_error_output(*arguments):
        return run_cli("decide", *arguments, expected_status=1)

    assert 'Did you mean "cost [EUR]"' in get_error_output(table_path, "--min", "cots")
    assert '"comfort"' in get_error_output(table_path)
    assert "absent.csv" in get_error_output("absent.csv", "--min", "cost")


def test_unreachable_service_error_suggests_starting_one(monkeypatch):
    monkeypatch.setenv("STEELYARD_ADDRESS", f"127.0.0.1:{find_free_port()}")
    assert "steelyard up" in run_cli("sessions", expected_status=1)


def test_serve_rejects_a_port_in_use(tmp_path):
    with ServiceProcesses(tmp_path) as processes:
        processes.start_command("serve")
        error_output = processes.run_cli("serve", "--port", processes.grpc_port, expected_status=1)
    assert "already running" in error_output


def test_up_rejects_redis_without_persistence(tmp_path):
    with RedisServer(tmp_path, options=()) as server:
        assert "appendonly yes" in run_cli("up", "--redis", server.url, expected_status=1)


def test_generated_token_is_private_and_read_by_local_clients(tmp_path):
    with ServiceProcesses(tmp_path) as processes:
        processes.token = ""
        processes.start_command("serve")
        assert (processes.data_directory / "token").stat().st_mode & 0o777 == 0o600
        assert Client(processes.address).list_sessions() == []


def test_cli_startup_imports_no_heavy_modules():
    heavy_modules = {"grpc", "matplotlib", "numpy", "optuna", "pandas", "rich", "yaml"}
    code = f"import sys, steelyard_service.cli; print({heavy_modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
