"""The startup time of commands, and the recovery time of a session after a crash."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count

from benchmarks.service.harness import Harness
from benchmarks.service.problems import make_pareto_table
from benchmarks.service.steps import answer_query
from tests.helpers.processes import kill_process


def measure_startup(harness: Harness, _size: int) -> None:
    """Measure `--help`, `decide`, `up` and two short commands."""
    spec, table = make_pareto_table(harness.rng, 1000, 3)
    path = harness.prepare_path("table.csv", table)
    if not harness.service.redis_server:  # These steps do not depend on the backend.
        harness.measure_cli("--help", repeat_count=5)
        command = [sys.executable, "-c", "import steelyard_engine.preference"]
        harness.measure_program("Python: import the engine", command, repeat_count=3)
        _measure_decide(harness, path, *(f"--max={item['name']}" for item in spec["objectives"]))
    harness.measure_step("CLI: up, until it is ready", partial(harness.start_process, "up"))
    session = harness.client.create_session(spec, path)
    session.get_menu()
    harness.measure_cli("sessions", repeat_count=5)
    harness.measure_cli("menu, already made", session.id, repeat_count=5)


def _measure_decide(harness: Harness, *arguments: object) -> None:
    """Use a new seed, and so a new session, per repetition. Shutdown is not timed."""
    seeds, pipes = count(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    data_directory = harness.service.directory / "decide"
    with ExitStack() as cleanup:

        def wait_for_first_query() -> None:
            options = ["--data", data_directory, "--seed", next(seeds), "--terminal"]
            process = harness.service.spawn_command("decide", *arguments, *options, **pipes)
            harness.processes = [process]
            cleanup.callback(process.communicate, b"q\n")
            next(line for line in process.stdout if b"Question 1" in line)

        step = "CLI: decide, to its first question"
        harness.measure_step(step, wait_for_first_query, repeat_count=3, setup=cleanup.close)


def measure_recovery(harness: Harness, _size: int) -> None:
    """Measure from restarting a killed component until three more queries are answered."""
    commands = {"the API server": ["serve"], "the worker": ["worker", "--queue", "questions"]}
    kill_and_restart = {}
    for component, command in commands.items():
        kill = partial(kill_process, harness.start_process(*command))
        kill_and_restart[component] = kill, partial(harness.start_process, *command)
    if redis_server := harness.service.redis_server:
        kill_and_restart["Redis"] = redis_server.kill, redis_server.start
    session = harness.client.create_session(*make_pareto_table(harness.rng, 3000, 6))

    def resume_session(restart: Callable[[], object]) -> None:
        restart()
        for _ in range(3):
            answer_query(harness, session)

    for component, (kill, restart) in kill_and_restart.items():
        answer_query(harness, session)
        step = f"resume after `kill -9` of {component}"
        harness.measure_sdk(step, partial(resume_session, restart), setup=kill)
