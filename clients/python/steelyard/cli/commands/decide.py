"""The commands `decide`, `ask`, `menu` and `why`."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steelyard import environment
from steelyard.cli import options
from steelyard.cli.app import app
from steelyard.cli.commands.share import write_report
from steelyard.cli.json_output import print_json
from steelyard.cli.lookup import connect_client, resolve_session
from steelyard.errors import InvalidArgumentError

if TYPE_CHECKING:
    from steelyard.client import Client

ServiceStarter = Callable[[Path], AbstractContextManager["Client"]]
"""Runs a service on a data directory for the duration of a `with` block."""


@app.register_command("Decide", "decide")
@click.argument("table", type=options.PATH, help="A CSV, TSV or xlsx file, one design a row.")
@options.create_repeated_option("--min", "minimized", metavar="COLUMN", help="Less is better.")
@options.create_repeated_option("--max", "maximized", metavar="COLUMN", help="More is better.")
@options.create_assignment_option("--target", "targets", help="Nearer is better.")
@options.create_repeated_option("--limit", "limits", metavar="RULE", help='Such as "cost <= 2000".')
@options.create_repeated_option(
    "--keep-row", "keep_rows", type=click.IntRange(1), metavar="ROW", help="This row is a design."
)
@options.create_repeated_option(
    "--keep-value", "keep_values", type=float, metavar="X", help="This number is a real value."
)
@click.option("--baseline", "baseline_row", type=int, metavar="ROW", help="Compare with this row.")
@options.create_int_option(
    "--options", "option_count", minimum=2, maximum=4, help="Designs in a question."
)
@options.questions_option
@options.size_option
@options.person_option
@click.option("--report", "report_path", type=options.PATH, help="Write the report to this file.")
@options.create_int_option("--seed", minimum=0, default=0, help="Another seed starts afresh.")
@click.option("--data", "data_directory", type=options.PATH, help="The data directory.")
@options.terminal_option
@options.table_format_options
@click.pass_obj
def decide_from_table(
    start_service: ServiceStarter | None,
    /,
    table: Path,
    minimized: list[str],
    maximized: list[str],
    targets: dict[str, float | str],
    limits: list[str],
    keep_rows: list[int],
    keep_values: list[float],
    baseline_row: int | None,
    option_count: int | None,
    question_count: int,
    menu_size: int,
    person: str,
    report_path: Path | None,
    seed: int,
    data_directory: Path | None,
    terminal: bool,
    **table_format: Any,
) -> None:
    """Choose a row of a table. Starts what it needs; run it again to resume."""
    from steelyard.cli import display, elicitation
    from steelyard.specs import read_spec
    from steelyard.tables import read_table
    from steelyard.updates import list_changed_fields

    objectives: list[dict[str, Any]] = [
        *({"name": name, "goal": "minimize"} for name in minimized),
        *({"name": name, "goal": "maximize"} for name in maximized),
        *({"name": name, "target": value} for name, value in targets.items()),
    ]
    read_designs = partial(read_table, table, [x["name"] for x in objectives], **table_format)
    designs = read_designs()
    if not objectives:
        names = ", ".join(f'"{column.name}"' for column in designs.columns if column.numbers)
        raise InvalidArgumentError(f"Name objectives with --min and --max, out of: {names}.")
    spec = {"name": table.stem[:200], "seed": seed, "objectives": objectives}
    # `resume` hashes the spec. These fields are applied as an update, so they can change between
    # invocations without starting a new session.
    updatable_fields = {
        "constraints": limits,
        "keep_rows": keep_rows,
        "keep_values": keep_values,
        "baseline": {} if baseline_row is None else {"row": baseline_row},
        "preferences": {"options": option_count},
    }
    with _open_client(start_service, data_directory) as client:
        session = client.create_session(spec, designs, resume=True).as_person(person)
        edited_spec = read_spec(spec | updatable_fields)
        changed_fields = list_changed_fields(session.message, edited_spec)
        if "keep_rows" in changed_fields:
            session.update_spec(edited_spec, read_designs(keep_rows=keep_rows))
        elif changed_fields:
            session.update_spec(edited_spec)
        display.print_session(session)
        elicitation.elicit_preferences(client, session, terminal, question_count, menu_size)
        if report_path:
            write_report(session.refresh(), report_path, menu_size)
        if not session.finished:
            display.print_message("Your answers are saved. Run the same command to go on.", "dim")


@app.register_command("Decide", "ask")
@options.session_argument
@options.questions_option
@options.size_option
@options.person_option
def ask_questions(session_reference: str, question_count: int, menu_size: int, person: str) -> None:
    """Answer a session's questions, then see its menu."""
    from steelyard.cli.elicitation import elicit_in_terminal

    session = resolve_session(session_reference, person)
    elicit_in_terminal(session, question_count, menu_size=menu_size)


@app.register_command("Decide", "menu")
@options.session_argument
@options.size_option
@options.person_option
@options.joint_option
@options.json_option
def show_menu(
    session_reference: str, menu_size: int, person: str, joint: str, as_json: bool
) -> None:
    """Show the best designs, given the answers so far."""
    session = resolve_session(session_reference, person)
    menu = session.get_menu(menu_size, joint=joint)
    if as_json:
        print_json({"designs": menu, **vars(menu)})
    else:
        from steelyard.cli import display

        display.print_menu(session, menu, joint)


@app.register_command("Decide", "why")
@options.session_argument
@click.option("--currency", default="", help="The objective to count in. Default: the first.")
@options.person_option
@options.joint_option
@options.json_option
def show_explanation(
    session_reference: str, currency: str, person: str, joint: str, as_json: bool
) -> None:
    """Say what matters to a person, and what one thing is worth in another."""
    session = resolve_session(session_reference, person)
    explanation = session.explain(currency, joint=joint)
    if as_json:
        print_json(explanation)
    else:
        from steelyard.cli import preference_display

        preference_display.print_explanation(session, explanation)


def _open_client(
    start_service: ServiceStarter | None, data_directory: Path | None
) -> AbstractContextManager["Client"]:
    """Connect to `STEELYARD_ADDRESS` if it is set and `--data` is not. Else start a service."""
    uses_external_service = data_directory is None and os.environ.get(environment.ADDRESS_VARIABLE)
    if start_service is None or uses_external_service:
        return connect_client()
    return start_service(data_directory or environment.get_data_directory())
