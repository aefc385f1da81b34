"""The commands `export`, `import`, `backup`, `restore` and `token`."""

from pathlib import Path

import click

from steelyard.cli import options
from steelyard.cli.app import app
from steelyard.cli.json_output import print_json
from steelyard.cli.lookup import connect_client, resolve_session
from steelyard.formatting import format_count, sanitize_text


@app.register_command("Operate", "export")
@options.session_argument
@options.output_option
def export_session(session_reference: str, output_path: Path) -> None:
    """Write a whole session to a file."""
    client = connect_client()
    client.export_session(resolve_session(session_reference, client=client).id, output_path)
    print(f"Wrote {output_path}.")


@app.register_command("Operate", "import")
@click.argument("file", type=options.PATH)
@options.json_option
def import_session(file: Path, as_json: bool) -> None:
    """Import an exported session. It keeps its id."""
    message = connect_client().import_session(file).message
    if as_json:
        print_json(message)
    else:
        print(f"Imported {message.id}, with {format_count(message.answer_count, 'answer')}.")


@app.register_command("Operate", "backup")
@options.output_option
def write_backup(output_path: Path) -> None:
    """Write every session to one file, while the service runs."""
    session_count = connect_client().back_up(output_path)
    print(f"Wrote {format_count(session_count, 'session')} to {output_path}.")


@app.register_command("Operate", "restore")
@click.argument("file", type=options.PATH)
def restore_backup(file: Path) -> None:
    """Import a backup's sessions. Existing sessions are not changed."""
    imported, kept = connect_client().restore(file)
    print(f"Restored {format_count(len(imported), 'session')}; {len(kept)} already here.")


token_group = app.register_group("Operate", "token", "Create, list and revoke access tokens.")


@token_group.command("create")
@click.argument("role", type=click.Choice(["owner", "decision_maker", "simulator", "metrics"]))
@options.create_repeated_option(
    "--session", "references", metavar="SESSION", help="Restrict the token to this session."
)
@click.option("--person", default="", help="As whom a decision-maker answers.")
@options.create_flag("--link", "Print a link to the page instead.")
@options.json_option
def create_token(role: str, references: list[str], person: str, link: bool, as_json: bool) -> None:
    """Print a new token. It cannot be shown again."""
    client = connect_client()
    session_ids = [resolve_session(reference, client=client).id for reference in references]
    token = client.create_token(role, session_ids, person)
    if as_json:
        print_json(token)
    else:
        print(token.link if link else token.secret)


@token_group.command("list")
@click.option("--session", "reference", default="", help="Only those restricted to this session.")
@options.json_option
def list_tokens(reference: str, as_json: bool) -> None:
    """List the tokens, without their secrets."""
    client = connect_client()
    tokens = client.list_tokens(resolve_session(reference, client=client).id if reference else "")
    if as_json:
        print_json(tokens)
        return
    for token in tokens:
        created, scope = token.create_time.ToDatetime(), ",".join(token.session_ids) or "all"
        line = f"{token.id}  {created:%Y-%m-%d}  {token.role:14}  {scope:12}  {token.person}"
        print(sanitize_text(line.rstrip()))


@token_group.command("revoke")
@click.argument("token_id", metavar="ID")
def revoke_token(token_id: str) -> None:
    """Revoke a token on every API server, from its next call."""
    connect_client().revoke_token(token_id)
    print(f"Revoked {token_id}.")
