"""The commands `create`, `sessions`, `update`, `fork`, `history` and `delete`."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steelyard.cli import options
from steelyard.cli.app import app
from steelyard.cli.json_output import print_json
from steelyard.cli.lookup import connect_client, resolve_session
from steelyard.formatting import format_count, sanitize_text

if TYPE_CHECKING:
    from steelyard.tables import Table
    from steelyard.v1.spec_pb2 import Spec

edited_spec_argument = click.argument(
    "spec_path", metavar="[SPEC]", type=options.PATH, required=False, help="The spec, edited."
)


@app.register_command("Manage sessions", "create")
@click.argument("spec_path", metavar="SPEC", type=options.PATH, help="A YAML or JSON file.")
@options.table_options
@options.json_option
def create_session(
    spec_path: Path, table_path: Path | None, as_json: bool, **table_format: Any
) -> None:
    """Create a session from a spec."""
    from steelyard.specs import read_spec

    spec = read_spec(spec_path)
    session = connect_client().create_session(spec, _read_designs(table_path, spec, table_format))
    if as_json:
        print_json(session.message)
        return
    from steelyard.cli import display

    display.print_session(session)
    if session.kind.has_simulator:
        next_command = f"simulate {session.id} -- COMMAND"
    else:
        next_command = f"{'menu' if spec.preferences.mode == 'a_priori' else 'ask'} {session.id}"
    display.print_message(f"Next: steelyard {next_command}", "dim")


@app.register_command("Manage sessions", "sessions")
@options.json_option
def list_sessions(as_json: bool) -> None:
    """List the sessions."""
    sessions = connect_client().list_sessions()
    if as_json:
        print_json([session.message for session in sessions])
    else:
        from steelyard.cli import display

        display.print_session_list(sessions)


@app.register_command("Manage sessions", "update")
@options.session_argument
@edited_spec_argument
@options.create_int_option("--budget", minimum=0, help="The simulator's new budget.")
@options.table_options
def update_session(
    session_reference: str,
    spec_path: Path | None,
    budget: int | None,
    table_path: Path | None,
    **table_format: Any,
) -> None:
    """Change the spec or the table. Answers and runs stay wherever they still apply."""
    from steelyard.cli.display import print_change
    from steelyard.specs import read_spec
    from steelyard.updates import list_changed_fields

    session = resolve_session(session_reference)
    spec = read_spec(spec_path) if spec_path else deepcopy(session.message.spec)
    if budget is not None:
        spec.simulator.budget = budget
    table = _read_designs(table_path, spec, table_format)
    changed_fields = list_changed_fields(session.message, spec)
    if not (changed_fields or table):
        print("Nothing has changed.")
        return
    change = session.update_spec(spec, table)
    if table:
        changed_fields.append("table")
    print(f"Updated: {', '.join(path.rpartition('.')[2] for path in changed_fields)}.")
    print_change(change)


@app.register_command("Manage sessions", "fork")
@options.session_argument
@edited_spec_argument
@click.option("--name", default="", help="The name of the new session.")
@options.table_options
@options.json_option
def fork_session(
    session_reference: str,
    spec_path: Path | None,
    name: str,
    table_path: Path | None,
    as_json: bool,
    **table_format: Any,
) -> None:
    """Copy a session with its answers and runs, to try a change."""
    from steelyard.cli import display
    from steelyard.specs import read_spec

    client = connect_client()
    original = client.get_session(session_reference)
    spec = read_spec(spec_path) if spec_path else deepcopy(original.message.spec)
    if name:
        spec.name = name
    elif spec.name and spec.name == original.name:
        # With the same name, neither session could be selected by name.
        spec.name = f"{spec.name[:190]}-fork"
    fork = client.fork_session(original.id, spec, _read_designs(table_path, spec, table_format))
    if as_json:
        print_json({"session": fork.message, "change": fork.last_change})
    elif fork.last_change:
        display.print_message(f"Session {fork.id}{f': {fork.name}' if fork.name else ''}", "bold")
        display.print_change(fork.last_change)


@app.register_command("Manage sessions", "history")
@options.session_argument
@options.json_option
def list_history(session_reference: str, as_json: bool) -> None:
    """List the changes to the spec, the table and the runs."""
    from steelyard.labels import TIME_FORMAT

    entries = resolve_session(session_reference).list_history()
    if as_json:
        print_json(entries)
        return
    for entry in entries:
        print(sanitize_text(f"{entry.time:{TIME_FORMAT}}  {entry.description}"))


@app.register_command("Manage sessions", "delete")
@options.session_argument
@options.create_flag("--yes", "Do not ask for confirmation.")
def delete_session(session_reference: str, yes: bool) -> None:
    """Delete a session permanently, with its answers and runs."""
    session = resolve_session(session_reference)
    if not yes:
        answers = format_count(session.message.answer_count, "answer")
        click.confirm(f"Delete {session.id} and its {answers}?", abort=True)
    session.delete()
    print(f"Deleted {session.id}.")


def _read_designs(
    table_path: Path | None, spec: "Spec", table_format: Mapping[str, Any]
) -> "Table | None":
    if table_path is None:
        return None
    from steelyard.specs import get_measured_objectives
    from steelyard.tables import read_table

    numeric_columns = get_measured_objectives(spec)
    return read_table(table_path, numeric_columns, keep_rows=spec.keep_rows, **table_format)
