"""Export and import, backup and restore, and deletion."""

import gzip
import json
import uuid

import numpy as np
import pandas as pd
import pytest

from steelyard import errors
from steelyard.v1.operations_pb2 import ImportSessionRequest
from steelyard_store.v1.export_pb2 import Export
from steelyard_store.v1.log_pb2 import Event
from tests.helpers.in_process_service import (
    InProcessService,
    call_rpc,
    lease_evaluation,
    report_evaluation,
)
from tests.helpers.problems import (
    KNOWN_COVERAGE_SPEC,
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    answer_queries,
    evaluate_quadratics,
    make_design_table,
)
from tests.helpers.processes import run_cli
from tests.integration.test_format import UNKNOWN_EVENT


@pytest.fixture
def source_client(service):
    return service.owner_client


@pytest.fixture
def transfer_session(service, services_by_backend, tmp_path):
    """Return a function that copies a session of `service` to the other back end."""
    [target_service] = [other for other in services_by_backend.values() if other is not service]

    def export_and_import(session):
        service.owner_client.export_session(session.id, tmp_path / "export")
        return target_service.owner_client.import_session(tmp_path / "export")

    return export_and_import


@pytest.fixture(scope="module")
def exported_bytes(services_by_backend, tmp_path_factory):
    """The export of a table session with one answer, which neither store contains."""
    client = services_by_backend["sqlite"].owner_client
    path = tmp_path_factory.mktemp("export") / "export"
    session = client.create_session(TABLE_SPEC, make_design_table(10))
    answer_queries(session, 1)
    client.export_session(session.id, path)
    session.delete()
    return path.read_bytes()


def test_imported_session_has_same_queries_and_menu_as_original(source_client, transfer_session):
    original = source_client.create_session(TABLE_SPEC, make_design_table(30))
    answer_queries(original, 3)
    original.undo()
    imported = transfer_session(original)
    assert (imported.id, imported.answers()) == (original.id, original.answers())
    assert answer_queries(imported, 3) == answer_queries(original, 3)
    assert imported.get_menu() == original.get_menu()


def test_import_restarts_unfinished_initial_search(source_client, transfer_session):
    imported = transfer_session(source_client.create_session(KNOWN_COVERAGE_SPEC))
    assert len(imported.next_query(timeout=90).options) == 2


def test_import_enqueues_open_runs_again(source_client, transfer_session):
    original = source_client.create_session(SLOW_SIMULATOR_SPEC)
    report_evaluation(original, lease_evaluation(original))
    old_lease = lease_evaluation(original)
    imported = transfer_session(original)
    new_lease = lease_evaluation(imported)
    assert new_lease.evaluation_id == old_lease.evaluation_id
    assert new_lease.inputs == old_lease.inputs
    report_evaluation(imported, old_lease)
    assert imported.run_simulator(evaluate_quadratics).finished == 4


def test_session_above_grpc_message_limit_is_transferred(source_client, transfer_session):
    generator = np.random.default_rng(0)
    incompressible_columns = {
        f"note {index}": [generator.bytes(4500).hex() for _ in range(8)] for index in range(150)
    }
    table = make_design_table(8).join(pd.DataFrame(incompressible_columns))
    original = source_client.create_session(TABLE_SPEC, table)
    assert transfer_session(original).next_query().options == original.next_query().options


def test_import_is_idempotent_and_never_overwrites(service, exported_bytes):
    def send_import(request_id):
        requests = [
            ImportSessionRequest(request_id=request_id, piece=exported_bytes[:9]),
            ImportSessionRequest(piece=exported_bytes[9:]),
        ]
        return call_rpc(service.owner_client, "ImportSession", lambda: iter(requests))

    first_reply = send_import("first")
    assert send_import("first") == first_reply
    with pytest.raises(errors.AlreadyExistsError):
        send_import("second")
    service.owner_client.get_session(first_reply.id).delete()


def create_export_editor(edit_content):
    """Return a function that applies `edit_content` to the `Export` message in a file's bytes."""

    def edit_file(data):
        header, _, compressed_content = data.partition(b"\n")
        content = Export.FromString(gzip.decompress(compressed_content))
        edit_content(content)
        return header + b"\n" + gzip.compress(content.SerializeToString())

    return edit_file


def set_newer_log_format(content):
    event = Event.FromString(content.events[0])
    event.created.format = 99
    content.events[0] = event.SerializeToString()


@pytest.mark.parametrize(
    ("edit_file", "message"),
    [
        (lambda data: b"", "not a session's file"),
        (lambda data: b"name,cost\n", "not a session's file"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: data + b"more", "damaged"),
        (lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:], "damaged"),
        (create_export_editor(lambda content: content.events.pop(0)), "damaged"),
        (create_export_editor(lambda content: content.events.pop(1)), "damaged"),
        (create_export_editor(lambda content: content.ClearField("table")), "damaged"),
        (create_export_editor(lambda content: setattr(content, "session_id", "tokens")), "damaged"),
        (lambda data: data.replace(b"format 2", b"format 99"), "format 99.*Upgrade"),
        (create_export_editor(set_newer_log_format), "format 99.*Upgrade"),
        (
            create_export_editor(lambda content: content.events.insert(1, UNKNOWN_EVENT)),
            "Event 2 .* does not know. Upgrade",
        ),
    ],
)
def test_corrupt_or_newer_file_is_rejected_and_not_stored(
    services_by_backend, exported_bytes, tmp_path, edit_file, message
):
    service = services_by_backend["sqlite"]
    expected_ids = service.store.list_session_ids("", 999)
    (tmp_path / "export").write_bytes(edit_file(exported_bytes))
    with pytest.raises(errors.Error, match=message):
        service.owner_client.import_session(tmp_path / "export")
    assert service.store.list_session_ids("", 999) == expected_ids


def test_cli_backs_up_sqlite_and_restores_to_redis(services_by_backend, tmp_path, monkeypatch):
    def select_service(service):
        monkeypatch.setenv("STEELYARD_ADDRESS", service.api_server.address)
        monkeypatch.setenv("STEELYARD_TOKEN", service.api_server.owner_token)

    export_path, backup_path = tmp_path / "export", tmp_path / "backup"
    with InProcessService(tmp_path / "source") as source_service:
        first_session, second_session = (
            source_service.owner_client.create_session(TABLE_SPEC, make_design_table(8))
            for _ in range(2)
        )
        answer_queries(second_session, 2)
        select_service(source_service)
        run_cli("export", first_session.id, "-o", export_path)
        assert "2 sessions" in run_cli("backup", "-o", backup_path)
        expected_answers = second_session.answers()
    target_service = services_by_backend["redis"]
    select_service(target_service)
    assert json.loads(run_cli("import", export_path, "--json"))["id"] == first_session.id
    assert "Restored 1 session; 1 " in run_cli("restore", backup_path)
    assert target_service.owner_client.get_session(second_session.id).answers() == expected_answers
    assert "not a backup" in run_cli("restore", export_path, expected_status=1)


def test_deletion_removes_id_and_content_from_store_files(service):
    marker, client = uuid.uuid4().hex, service.owner_client
    table_session = client.create_session(
        TABLE_SPEC | {"name": marker}, make_design_table(8).assign(note=marker)
    )
    answer_queries(table_session.as_person(marker), 2)
    table_session.get_menu()
    run_session = client.create_session(SLOW_SIMULATOR_SPEC)
    run_session.import_runs(pd.DataFrame({"x": [0.5], "f": [1.0], "g": [1.0], "note": [marker]}))
    lease_evaluation(run_session)
    client.create_token("decision_maker", [table_session.id, run_session.id], marker)
    search_terms = [marker, table_session.id, run_session.id]

    def find_stored_terms():
        stored_bytes = service.read_stored_bytes()
        return [term for term in search_terms if term.encode() in stored_bytes]

    assert find_stored_terms() == search_terms
    table_session.delete()
    run_session.delete()
    assert find_stored_terms() == []
