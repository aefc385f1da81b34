"""External programs as simulators: their environment, exit statuses and child processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from steelyard.environment import ADDRESS_VARIABLE, TOKEN_VARIABLE
from steelyard.simulators import BrokenSimulatorError, RunContext, TransientRunError
from steelyard.simulators.commands import CommandSimulator
from steelyard.simulators.errors import RunFailedError
from tests.helpers.in_process_service import InProcessService
from tests.helpers.processes import STEELYARD_EXECUTABLE, run_cli, wait_until
from tests.helpers.studies import make_study_spec

# Starts one child in its own process group and one in its own session, and writes the ids of all.
PARENT_PROGRAM = """
import os, pathlib, subprocess, sys
children = [
    subprocess.Popen(["sleep", "600"], process_group=0),
    subprocess.Popen(["sleep", "600"], start_new_session=True),
]
pathlib.Path(sys.argv[1]).write_text(f"{os.getpid()} {children[0].pid} {children[1].pid}")
children[0].wait()
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with InProcessService(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def environment(service):
    server = service.api_server
    return os.environ | {ADDRESS_VARIABLE: server.address, TOKEN_VARIABLE: server.owner_token}


def run_program(*arguments, timeout=None):
    with RunContext(is_temporary=True).activate():
        return CommandSimulator(list(map(str, arguments)), timeout)({"x": 1})


def write_script(directory, content):
    path = directory / "script"
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def is_running(process_id):
    try:
        return psutil.Process(int(process_id)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("signal_name", ["KILL", "TERM"])
def test_signal_to_child_of_wrapper_shell_is_transient(signal_name):
    with pytest.raises(TransientRunError, match=r"status (137|143)"):
        run_program("sh", "-c", f"sh -c 'kill -{signal_name} $$'; exit $?")


def test_crash_in_wrapper_shell_is_a_failure():
    with pytest.raises(RunFailedError, match="status 139"):
        run_program("sh", "-c", "exit 139")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"#!/usr/bin/env sh\r\necho {}\r\n", "CRLF"),
        (b"#!/absent/interpreter\n", "Cannot start"),
        (b"\0\1\2", "Cannot start"),
    ],
)
def test_program_that_cannot_start_is_broken(tmp_path, content, expected_message):
    with pytest.raises(BrokenSimulatorError, match=expected_message):
        run_program(write_script(tmp_path, content))


def test_large_result_after_a_log_is_parsed():
    program = "import json; print('log'); print(json.dumps({'series': [0.125] * 500_000}))"
    assert len(run_program(sys.executable, "-c", program)["series"]) == 500_000


def test_timeout_kills_descendants(tmp_path):
    script = 'sleep 600 & echo $! > "$0"; wait'
    with pytest.raises(RunFailedError, match="longer than 2 s"):
        run_program("sh", "-c", script, tmp_path / "id", timeout=2)
    wait_until(lambda: not is_running((tmp_path / "id").read_text()))


def test_misspelt_script_exits_with_its_error_and_spends_nothing(service, environment):
    session = service.owner_client.create_session(make_study_spec(30))
    arguments = ["simulate", session.id, "--", sys.executable, "misspelt.py"]
    assert "can't open file" in run_cli(*arguments, expected_status=1, environment=environment)
    assert session.progress().finished == 0


def test_program_gets_its_run_id_attempt_and_directory(service, environment, tmp_path):
    session = service.owner_client.create_session(make_study_spec(2))
    script = (
        'cat > "$STEELYARD_OUTPUT_DIRECTORY/$STEELYARD_RUN_ID.$STEELYARD_ATTEMPT$STEELYARD_TOKEN"; '
        '[ "$STEELYARD_ATTEMPT" = 2 ] || exit 143; echo \'{"f": 1, "g": 2}\''
    )
    options = ["--model-tag", "v1", "--output-directory", tmp_path]
    run_cli("simulate", session.id, *options, "--", "sh", "-c", script, environment=environment)
    runs = session.evaluations()
    assert [(run.state, run.metadata.model_tag) for run in runs] == [("succeeded", "v1")] * 2
    for run in runs:
        [path] = Path(run.metadata.output_directory).iterdir()
        assert path == tmp_path / session.id / run.id / "attempt-2" / f"{run.id}.2"
        assert json.loads(path.read_text()) == run.inputs


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGHUP])
def test_terminated_runner_leaves_no_process(service, environment, tmp_path, signal_number):
    session, id_path = service.owner_client.create_session(make_study_spec(1)), tmp_path / "ids"
    command = [STEELYARD_EXECUTABLE, "simulate", session.id, "--"]
    # A shell that ignores SIGHUP, as under nohup, would pass that on to the runner.
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    runner = subprocess.Popen(
        [*command, sys.executable, "-c", PARENT_PROGRAM, id_path], env=environment
    )
    signal.signal(signal.SIGHUP, previous_handler)
    process_ids = wait_until(lambda: id_path.exists() and id_path.read_text().split())
    assert all(map(is_running, process_ids))
    runner.send_signal(signal_number)
    assert runner.wait() != 0
    wait_until(lambda: not any(map(is_running, process_ids)))
    assert session.progress().finished == 0
