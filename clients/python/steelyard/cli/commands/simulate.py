"""The command `simulate`."""

import signal
from pathlib import Path

import click

from steelyard.cli import options
from steelyard.cli.app import app
from steelyard.cli.lookup import resolve_session
from steelyard.cli.options import create_float_option, create_int_option
from steelyard.simulators.errors import DEFAULT_MAX_CONSECUTIVE_FAILURES


@app.register_command("Simulate", "simulate")
@options.session_argument
@click.argument("command", nargs=-1, help="After --. Reads JSON, and prints JSON.")
@click.option(
    "--energyplus",
    "model_path",
    type=options.PATH,
    metavar="MODEL",
    help="Run EnergyPlus on this model file, instead of a command.",
)
@click.option("--energyplus-program", metavar="PATH", help="Your own EnergyPlus program.")
@create_int_option("--parallel", minimum=1, default=1, help="Runs at once.")
@create_float_option("--timeout", type=click.FloatRange(0), help="Seconds until a run fails.")
@create_float_option(
    "--lease", type=click.FloatRange(1), default=30, help="Seconds until a crash is noticed."
)
@click.option("--model-tag", default="", help="The model's version, recorded with each run.")
@click.option(
    "--output-directory",
    "output_root",
    type=options.PATH,
    help="Holds the runs' directories. Default: runs/ in the data directory.",
)
@create_int_option(
    "--max-failures",
    minimum=0,
    default=DEFAULT_MAX_CONSECUTIVE_FAILURES,
    help="Consecutive failures until the simulator is checked. 0 never checks.",
)
def run_simulator(
    session_reference: str,
    command: list[str],
    model_path: Path | None,
    energyplus_program: str | None,
    parallel: int,
    timeout: float | None,
    lease: float,
    model_tag: str,
    output_root: Path | None,
    max_failures: int,
) -> None:
    """Run a program on the designs that the session chooses, until its budget is spent."""
    if bool(command) == bool(model_path) or (energyplus_program and not model_path):
        raise click.UsageError("Give either a command after --, or --energyplus MODEL.")
    from steelyard.client import Client
    from steelyard.labels import format_progress
    from steelyard.simulators.commands import CommandSimulator
    from steelyard.simulators.factory import create_runner
    from steelyard.simulators.processes import kill_active_processes
    from steelyard.types import SimulatorFunction

    simulator: SimulatorFunction
    # This command runs unattended, so the full retry timeout applies from the first call.
    session = resolve_session(session_reference, client=Client())
    if model_path is None:
        simulator = CommandSimulator(command, timeout)
    else:
        from steelyard.integrations.building_energy import BuildingSimulator

        simulator = BuildingSimulator.load(model_path, energyplus_program, timeout)
        simulator.bind_spec(session.message.spec)
    runner = create_runner(
        session.connection,
        session.message,
        simulator,
        parallel=parallel,
        lease_seconds=lease,
        model_tag=model_tag,
        output_directory=output_root,
        max_consecutive_failures=max_failures,
    )
    _convert_termination_signals()
    try:
        stop_reason = runner.run_until_finished()
    finally:
        kill_active_processes()
    print(stop_reason, format_progress(session.progress()))


def _convert_termination_signals() -> None:
    """Handle each like Ctrl-C, which releases the leases, unless it is ignored, as under nohup."""
    for number in signal.Signals:
        is_termination = number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")
        if is_termination and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
