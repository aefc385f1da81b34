"""After `kill -9` of any process, acknowledged writes exist exactly once, and work continues."""

import random
import select
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from steelyard import errors
from tests.helpers.problems import (
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    answer_queries,
    make_design_table,
)
from tests.helpers.processes import BACKENDS, ServiceProcesses, has_exited, kill_process, wait_until

RECOVERY_TIMEOUT = 90

# Blocks until the test closes its connection, so that the test knows when a run is in progress.
BLOCKING_SIMULATOR = """
import json, socket, sys
x = json.load(sys.stdin)["x"]
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).recv(1)
print(json.dumps({"f": x, "g": 1 - x}))
"""


@pytest.fixture(params=BACKENDS)
def processes(request, tmp_path):
    with ServiceProcesses(tmp_path, request.param) as processes:
        yield processes


def raises_error(error_type, function):
    """Return whether `function` raises `error_type`. Other service errors count as False."""
    try:
        function()
    except errors.Error as error:
        return isinstance(error, error_type)
    return False


def test_acknowledged_answers_survive_kills_exactly_once(processes):
    commands = [("serve",), ("worker", "--queue", "questions")]
    started_processes = {command: processes.start_command(*command) for command in commands}
    client = processes.create_client(patience=RECOVERY_TIMEOUT)
    session = client.create_session(TABLE_SPEC, make_design_table(2000))
    acknowledged_answers = []
    stop_event = threading.Event()

    def answer_continuously():
        rng = random.Random(0)
        while not stop_event.is_set():
            acknowledged_answers.append(
                session.submit_answer(session.next_query(), rng.randrange(2))
            )

    def wait_for_progress():
        # Three answers, because two queries may have been computed before the kill.
        target_count = len(acknowledged_answers) + 3
        wait_until(
            lambda: len(acknowledged_answers) >= target_count or answer_task.done(),
            RECOVERY_TIMEOUT,
        )
        assert not answer_task.done(), answer_task.exception()

    with ThreadPoolExecutor(1) as executor:
        answer_task = executor.submit(answer_continuously)
        try:
            wait_for_progress()
            for command, process in started_processes.items():
                kill_process(process)
                processes.start_command(*command)
                wait_for_progress()
            if processes.redis_server:
                processes.redis_server.kill()
                with pytest.raises(errors.UnavailableError):
                    processes.create_client(patience=0).list_sessions()
                processes.redis_server.start()
                wait_for_progress()
        finally:
            stop_event.set()
    answer_task.result()
    assert session.answers() == acknowledged_answers
    assert len({answer.query.id for answer in acknowledged_answers}) == len(acknowledged_answers)


def test_restart_preserves_queries_and_leaves_no_orphan_process(processes):
    launcher = processes.start_command("up")
    client = processes.create_client()
    reference_session, interrupted_session = (
        client.create_session(TABLE_SPEC, make_design_table()) for _ in range(2)
    )
    expected_queries = answer_queries(reference_session, 4)
    queries_before_kill = answer_queries(interrupted_session, 2)
    children = launcher.children(recursive=True)
    kill_process(launcher)
    wait_until(lambda: all(map(has_exited, children)))

    processes.start_command("serve")
    assert [answer.query for answer in interrupted_session.answers()] == queries_before_kill
    new_session = processes.create_client(patience=0).create_session(
        TABLE_SPEC, make_design_table()
    )
    wait_until(
        lambda: raises_error(errors.NoWorkerError, lambda: new_session.next_query(timeout=0.2))
    )

    processes.start_command("worker", "--queue", "questions")
    assert queries_before_kill + answer_queries(interrupted_session, 2) == expected_queries
    assert new_session.next_query() == expected_queries[0]


def test_up_restarts_killed_workers(tmp_path):
    with ServiceProcesses(tmp_path) as processes:
        workers = processes.start_command("up").children()
        assert len(workers) == 2
        for worker in workers:
            worker.kill()
        client = processes.create_client(patience=RECOVERY_TIMEOUT)
        assert len(answer_queries(client.create_session(TABLE_SPEC, make_design_table()), 1)) == 1


def test_runs_are_recorded_exactly_once_despite_kills(processes):
    launcher = processes.start_command("up")
    spec = SLOW_SIMULATOR_SPEC | {"simulator": {"speed": "slow", "budget": 12}}
    session = processes.create_client(patience=RECOVERY_TIMEOUT).create_session(spec)
    listener = processes.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(RECOVERY_TIMEOUT)
    program = (sys.executable, "-c", BLOCKING_SIMULATOR, listener.getsockname()[1])
    command = ("simulate", session.id, "--lease", 2, "--", *program)
    simulators = [processes.spawn_command(*command) for _ in range(2)]
    recorded_runs = {}

    def check_recorded_runs_are_unchanged():
        runs = {run.id: run for run in session.evaluations() if run.state == "succeeded"}
        assert recorded_runs.items() <= runs.items()
        recorded_runs.update(runs)

    def finish_blocked_run_or_exit():
        if select.select([listener], [], [], 0)[0]:
            listener.accept()[0].close()
        return all(simulator.poll() is not None for simulator in simulators)

    for target in (0, 1, "service", 0):
        # Both simulators are in the middle of a run, which ends when this block is left.
        with listener.accept()[0], listener.accept()[0]:
            check_recorded_runs_are_unchanged()
            kill_process(launcher if target == "service" else simulators[target])
        if target == "service":
            if processes.redis_server:
                processes.redis_server.kill()
                processes.redis_server.start()
            launcher = processes.start_command("up")
        else:
            simulators[target] = processes.spawn_command(*command)
    wait_until(finish_blocked_run_or_exit, RECOVERY_TIMEOUT)

    assert [simulator.returncode for simulator in simulators] == [0, 0]
    check_recorded_runs_are_unchanged()
    assert len(recorded_runs) == len(session.evaluations()) == session.progress().finished == 12
    assert all(run.outputs["f"] == run.inputs["x"] for run in recorded_runs.values())
