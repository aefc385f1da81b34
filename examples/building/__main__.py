"""Run the whole study with one command: python -m examples.building"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from examples.building.confirmation import get_confirmed_menu
from examples.building.simulate import run_command, simulator_options
from examples.building.simulated_person import answer_query_if_due
from examples.building.simulator import SPEC_PATH
from examples.building.study import open_study, run_initial_designs
from steelyard import Client, Error, Session
from steelyard.cli import options
from steelyard.cli.display import print_menu, print_message, print_session
from steelyard.cli.elicitation import elicit_preferences
from steelyard.cli.options import create_int_option
from steelyard.environment import get_data_directory
from steelyard.integrations.building_energy import BuildingSimulator
from steelyard.labels import format_progress
from steelyard.types import Progress
from steelyard_service.runtime.config import (
    ListenerConfig,
    LoggingConfig,
    StorageConfig,
    WorkerConfig,
)
from steelyard_service.runtime.lifecycle import run_service

QUESTION_COUNT = 8
POLL_INTERVAL_SECONDS = 0.5


@click.command("study")
@click.option(
    "--spec",
    "spec_path",
    type=options.PATH,
    default=SPEC_PATH,
    help="Variables, objectives and budget.",
)
@simulator_options
@create_int_option("--parallel", minimum=1, default=2, help="Simulations at once.")
@create_int_option("--budget", minimum=1, help="Runs, instead of the spec's budget.")
@create_int_option(
    "--size", "menu_size", minimum=1, maximum=32, default=3, help="Designs on the menu."
)
@create_int_option(
    "--scenarios", "scenario_count", minimum=1, default=8, help="Runs that confirm each of them."
)
@options.terminal_option
@click.option("--data", "data_directory", type=options.PATH, help="The study's data directory.")
def run_study(
    spec_path: Path,
    model_path: Path,
    executable: str | None,
    parallel: int,
    budget: int | None,
    menu_size: int,
    scenario_count: int,
    terminal: bool,
    data_directory: Path | None,
) -> None:
    """Simulate, ask and confirm a menu. Starts its own service; run it again to resume."""
    simulator = BuildingSimulator.load(model_path, executable)
    storage_config = StorageConfig(data_directory or get_data_directory())
    worker_config = WorkerConfig(("questions", "heavy"))
    with (
        run_service(storage_config, ListenerConfig(), worker_config, LoggingConfig()) as server,
        Client(server.address, server.owner_token) as client,
    ):
        session = open_study(client, spec_path, simulator, budget)
        print_session(session)
        print_message(format_progress(session.progress()))
        run_options = {
            "parallel": parallel,
            "output_directory": storage_config.data_directory / "runs",
        }
        run_initial_designs(session, simulator, **run_options)
        elicit = partial(elicit_preferences, client, session, terminal, QUESTION_COUNT, menu_size)
        with session.simulating(simulator, **run_options) as wait_for_runs:
            if sys.stdin.isatty():
                _elicit_during_and_after_runs(session, elicit, wait_for_runs)
            elif spec_path.resolve() == SPEC_PATH.resolve():
                print_message("There is no terminal, so a simulated person answers.")
                _answer_until_budget_is_spent(session, wait_for_runs)
            else:
                print_message("There is no terminal, so nobody is asked.")
            wait_for_runs()
            print_message("Confirming the menu with further runs.", "bold")
            menu = get_confirmed_menu(session, menu_size, scenario_count, wait_for_runs)
        print_menu(session, menu)
        print_message(format_progress(session.progress()))


def _elicit_during_and_after_runs(
    session: Session, elicit: Callable[[], object], wait_for_runs: Callable[[], Progress]
) -> None:
    print_message("The runs go on while you answer, and follow your answers.", "bold")
    elicit()
    finished_count = session.progress().finished
    if wait_for_runs().finished > finished_count:
        print_message("The runs are done. Now choose among what they found.", "bold")
        elicit()


def _answer_until_budget_is_spent(session: Session, wait_for_runs: Callable[[], Progress]) -> None:
    # The thread also ends if the simulator breaks; the next `wait_for_runs` then raises its error.
    def wait_for_end() -> None:
        with suppress(Error):
            wait_for_runs()

    waiter = threading.Thread(target=wait_for_end, daemon=True)
    waiter.start()
    while waiter.is_alive():
        progress = session.progress()
        answer_query_if_due(session, progress.finished - progress.failed)
        waiter.join(POLL_INTERVAL_SECONDS)


if __name__ == "__main__":
    run_command(run_study)
