"""Simulate for a session of a running service: python -m examples.building.simulate SESSION"""

import sys
from pathlib import Path

import click

from examples.building.simulator import MODEL_PATH
from steelyard import Error
from steelyard.cli import options
from steelyard.cli.lookup import resolve_session
from steelyard.integrations.building_energy import BuildingSimulator

simulator_options = options.combine_options(
    click.option(
        "--model",
        "model_path",
        type=options.PATH,
        default=MODEL_PATH,
        help="Names the template, weather and outputs.",
    ),
    click.option("--energyplus", "executable", metavar="PATH", help="Your own EnergyPlus program."),
)


@click.command("simulate")
@options.session_argument
@simulator_options
@options.create_int_option("--parallel", minimum=1, default=1, help="Simulations at once.")
def simulate_session(
    session_reference: str, model_path: Path, executable: str | None, parallel: int
) -> None:
    """Run the designs that the session chooses, until its budget is spent."""
    simulator = BuildingSimulator.load(model_path, executable)
    session = resolve_session(session_reference)
    simulator.bind_spec(session.message.spec)
    session.run_simulator(simulator, parallel=parallel)


def run_command(command: click.Command) -> None:
    """Run `command`, and report a Steelyard error as a message without a traceback."""
    try:
        command(standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        print("Stopped. Runs and answers are saved; the same command resumes.", file=sys.stderr)
        sys.exit(130)
    except Error as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    run_command(simulate_session)
