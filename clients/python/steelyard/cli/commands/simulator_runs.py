"""The commands `progress` and `confirm`, and the group `runs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steelyard.cli import options
from steelyard.cli.app import app
from steelyard.cli.json_output import print_json
from steelyard.cli.lookup import resolve_session
from steelyard.cli.options import create_float_option, create_int_option
from steelyard.formatting import format_count, sanitize_text

if TYPE_CHECKING:
    from steelyard.types import EvaluationList

required_runs_argument = click.argument(
    "run_ids", metavar="RUN...", nargs=-1, required=True, help="Ids from `steelyard runs list`."
)
optional_runs_argument = click.argument(
    "run_ids", metavar="[RUN]...", nargs=-1, help="Ids from `steelyard runs list`. Default: all."
)


@app.register_command("Simulate", "progress")
@options.session_argument
@options.json_option
def show_progress(session_reference: str, as_json: bool) -> None:
    """Say which runs are queued, running or abandoned."""
    from steelyard.labels import format_progress, format_run_states

    progress = resolve_session(session_reference).progress()
    if as_json:
        print_json(progress)
    else:
        print(format_progress(progress), *format_run_states(progress), sep="\n")


@app.register_command("Simulate", "confirm")
@options.session_argument
@options.size_option
@create_int_option("--scenarios", "scenario_count", minimum=1, default=8, help="Runs per design.")
@options.person_option
def confirm_menu(session_reference: str, menu_size: int, scenario_count: int, person: str) -> None:
    """Queue the runs that confirm the menu's predictions, on top of the budget."""
    session = resolve_session(session_reference, person)
    menu = session.get_menu(menu_size)
    session.confirm_menu(menu, scenario_count)
    runs = format_count(len(menu) * scenario_count, "run")
    print(f"Queued up to {runs}. `steelyard simulate` takes them.")


runs_group = app.register_group("Simulate", "runs", "List, queue, correct, export and import runs.")


@runs_group.command("list")
@options.session_argument
@options.json_option
def list_runs(session_reference: str, as_json: bool) -> None:
    """Show the runs, and how well the surrogate predicts them."""
    session = resolve_session(session_reference)
    if as_json:
        print_json(session.evaluations())
    else:
        from steelyard.cli import study_display

        study_display.print_runs(session, session.evaluations())


@runs_group.command("export")
@options.session_argument
@options.output_option
@create_int_option("--count", "-n", "run_count", minimum=1, default=32, help="How many runs.")
@create_float_option(
    "--days", type=click.FloatRange(max=30), default=30, help="The lease's length."
)
def export_runs(session_reference: str, output_path: Path, run_count: int, days: float) -> None:
    """Write the next runs to a new CSV file, to simulate elsewhere."""
    session = resolve_session(session_reference)
    runs = format_count(session.export_runs(output_path, run_count, days), "run")
    next_command = f"steelyard runs import {session.id} {output_path}"
    print(f"Wrote {runs}. Fill in the outputs, then: {next_command}")


@runs_group.command("import")
@options.session_argument
@click.argument("table", type=options.PATH, help="An exported file, or a table of earlier runs.")
@options.table_format_options
def import_runs(session_reference: str, table: Path, **table_format: Any) -> None:
    """Import the results in an exported file, or earlier runs."""
    from steelyard.labels import format_progress
    from steelyard.tables import read_table

    session = resolve_session(session_reference)
    runs = read_table(table, session.numeric_inputs, **table_format)
    print(format_progress(session.import_runs(runs)))


@runs_group.command("enqueue")
@options.session_argument
@options.design_options
def enqueue_runs(
    session_reference: str,
    assignments: list[str],
    table_path: Path | None,
    **table_format: Any,
) -> None:
    """Queue runs of your own designs, ahead of the proposed runs."""
    from steelyard.cli.assignments import read_designs

    session = resolve_session(session_reference)
    designs = read_designs(session, assignments, table_path, table_format)
    _print_changed_runs("Queued", session.enqueue_runs(designs))


@runs_group.command("cancel")
@options.session_argument
@optional_runs_argument
def cancel_runs(session_reference: str, run_ids: list[str]) -> None:
    """Withdraw queued runs."""
    _print_changed_runs("Canceled", resolve_session(session_reference).cancel_runs(run_ids or None))


@runs_group.command("retry")
@options.session_argument
@optional_runs_argument
def retry_runs(session_reference: str, run_ids: list[str]) -> None:
    """Queue failed runs again."""
    _print_changed_runs("Queued", resolve_session(session_reference).retry_runs(run_ids or None))


@runs_group.command("exclude")
@options.session_argument
@required_runs_argument
@click.option("--reason", default="", help="Recorded in the history and the report.")
def exclude_runs(session_reference: str, run_ids: list[str], reason: str) -> None:
    """Leave runs out of the surrogate and the menus."""
    session = resolve_session(session_reference)
    _print_changed_runs("Excluded", session.exclude_runs(run_ids, reason))


@runs_group.command("include")
@options.session_argument
@required_runs_argument
def include_runs(session_reference: str, run_ids: list[str]) -> None:
    """Use excluded runs again."""
    _print_changed_runs("Included", resolve_session(session_reference).include_runs(run_ids))


@runs_group.command("correct")
@options.session_argument
@click.argument("run_id", metavar="RUN", help="An id from `steelyard runs list`.")
@click.argument(
    "assignments", metavar="NAME=VALUE...", nargs=-1, required=True, help="Outputs or inputs."
)
def correct_run(session_reference: str, run_id: str, assignments: list[str]) -> None:
    """Replace values of a run. It keeps its other values."""
    from steelyard.cli.assignments import parse_values

    session = resolve_session(session_reference)
    outputs = parse_values(session, assignments)
    inputs = {name: outputs.pop(name) for name in session.decoder.input_names if name in outputs}
    run = session.correct_run(run_id, outputs, inputs)
    print(sanitize_text(f"Corrected {run.id}. Its state is {run.state}. {run.failure}".rstrip()))


def _print_changed_runs(verb: str, runs: "EvaluationList") -> None:
    from steelyard.labels import format_run_ids

    suffix = f": {format_run_ids([run.id for run in runs])}" if runs else ""
    print(f"{verb} {format_count(len(runs), 'run')}{suffix}.")
