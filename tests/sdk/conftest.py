"""Fixtures for the SDK's tests against an in-process service."""

import pytest
from click.testing import CliRunner

from steelyard.cli import app
from tests.helpers.problems import TABLE_SPEC, make_design_table
from tests.sdk.wall_study import create_wall_session


@pytest.fixture(scope="module")
def sqlite_service(tmp_path_factory):
    from tests.helpers.in_process_service import InProcessService

    with InProcessService(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def client(sqlite_service):
    """An owner's client. The test's sessions are deleted, so that their names can be reused."""
    client = sqlite_service.owner_client
    existing_ids = {session.id for session in client.list_sessions()}
    yield client
    for session in client.list_sessions():
        if session.id not in existing_ids:
            session.delete()


@pytest.fixture
def table_session(client):
    return client.create_session(TABLE_SPEC, make_design_table(12))


@pytest.fixture
def wall_session(client):
    return create_wall_session(client)


@pytest.fixture
def run_command(sqlite_service, monkeypatch):
    """Return a function that runs a `steelyard` command in this process, and returns its output."""
    monkeypatch.setenv("STEELYARD_ADDRESS", sqlite_service.api_server.address)
    monkeypatch.setenv("STEELYARD_TOKEN", sqlite_service.api_server.owner_token)

    def invoke_command(*arguments, expected_status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == expected_status, result.output
        return result.output

    return invoke_command
