"""The commands `link` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steelyard.cli import options
from steelyard.cli.app import app
from steelyard.cli.lookup import connect_client, resolve_session
from steelyard.errors import InvalidArgumentError, convert_file_errors

if TYPE_CHECKING:
    from steelyard.session import Session


@app.register_command("Share", "link")
@click.argument("session", default="", help="Without one, the link is an owner's.")
@options.person_option
def create_link(session: str, person: str) -> None:
    """Print a link to the decision page. With a session, it opens only that, as one person."""
    if person and not session:
        raise InvalidArgumentError("--person requires SESSION: a person's link opens one session.")
    client = connect_client()
    if session:
        session_id = resolve_session(session, client=client).id
        print(client.create_token("decision_maker", [session_id], person).link)
    else:
        print(client.create_token("owner").link)


@app.register_command("Share", "report")
@options.session_argument
@options.output_option
@click.option(
    "--csv",
    "csv_name",
    type=click.Choice(["menu", "designs", "answers", "runs"]),
    help="Write this as CSV instead. A .csv file gets the menu by default.",
)
@options.size_option
@options.person_option
@options.joint_option
def export_report(session_reference: str, person: str, **report_options: Any) -> None:
    """Record the decision and its reasons in one self-contained HTML file."""
    write_report(resolve_session(session_reference, person), **report_options)


def write_report(
    session: "Session",
    output_path: Path,
    menu_size: int,
    joint: str = "",
    csv_name: str | None = None,
) -> None:
    """Write the HTML report, or a CSV export if `csv_name` or the file's suffix asks for one."""
    from steelyard.report import RENDERERS, ReportData

    is_csv = csv_name is not None or output_path.suffix.lower() == ".csv"
    render = RENDERERS[f"{csv_name or 'menu'}.csv" if is_csv else "report.html"]
    text = render(ReportData(session, menu_size, joint))
    with convert_file_errors("write", output_path):
        output_path.write_text(text, encoding="utf-8", newline="")
    print(f"Wrote {output_path}.")
