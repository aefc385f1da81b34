"""Oversized requests and full stores give clear errors, within a bound on the server's memory."""

import gzip
import io
import sys
import zipfile
from pathlib import Path

import pytest

from steelyard import errors
from steelyard.specs import read_spec
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.operations_pb2 import ImportSessionRequest
from tests.helpers.in_process_service import InProcessService, call_rpc, fetch_url
from tests.helpers.problems import (
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    answer_queries,
    make_design_table,
)
from tests.helpers.processes import BACKENDS, ServiceProcesses

MAX_RESIDENT_BYTES = 2**30

requires_procfs = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


class MonitoredApiServer(ServiceProcesses):
    """`steelyard serve`, with access to its peak resident memory."""

    def __init__(self, directory):
        super().__init__(directory)
        self._status_path = Path(f"/proc/{self.start_command('serve').pid}/status")

    def read_peak_resident_bytes(self):
        return 1024 * int(self._status_path.read_text().split("VmHWM:")[1].split()[0])


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    with MonitoredApiServer(tmp_path_factory.mktemp("api_server")) as server:
        yield server


def send_spec(client, spec):
    call_rpc(client, "CreateSession", pb.CreateSessionRequest(request_id="r", spec=spec))


def send_nested_spec(client, depth):
    request = pb.CreateSessionRequest(request_id="r", spec=read_spec(SLOW_SIMULATOR_SPEC))
    value = request.spec.baseline["x"]
    for _ in range(depth):
        value = value.list_value.values.add()
    call_rpc(client, "CreateSession", request)


def send_spec_with_entries(client, section, entry_count, **fields):
    entries = [{"name": f"n{index}", **fields} for index in range(entry_count)]
    send_spec(client, SLOW_SIMULATOR_SPEC | {section: entries})


def upload_chunks(client, chunk_count, column_values, column_count=1):
    columns = [{"name": str(index)} | column_values for index in range(column_count)]
    request = pb.UploadTableRequest(piece={"columns": columns})
    call_rpc(client, "UploadTable", lambda: (request for _ in range(chunk_count)))


def import_highly_compressed_file(client):
    content = b"steelyard session, format 1\n" + gzip.compress(bytes(420 * 2**20), 1)
    request = ImportSessionRequest(request_id="r", piece=content)
    call_rpc(client, "ImportSession", lambda: iter([request]))


def send_raw_bytes(client, body):
    method = client.connection.channel.unary_unary("/steelyard.v1.DecisionService/CreateSession")
    client.connection.call_with_retry(method, body)


# By the expected error message.
INVALID_CALLS = {
    "nested more than 16": lambda client: send_nested_spec(client, 20),
    "nested too deeply": lambda client: send_nested_spec(client, 60),
    "submessages": lambda client: send_spec(client, {"scenarios": [{}] * 300_000}),
    "not a valid CreateSessionRequest": lambda client: send_raw_bytes(client, b"\xff\xff"),
    "larger than max": lambda client: send_raw_bytes(client, bytes(5 * 2**20)),
    "31 objectives": lambda client: send_spec_with_entries(
        client, "objectives", 31, goal="minimize"
    ),
    "101 variables": lambda client: send_spec_with_entries(client, "variables", 101, low=0, high=1),
    "200,000 rows": lambda client: upload_chunks(client, 9, {"numbers": [1.0] * 100_000}),
    "30,000,000 cells": lambda client: upload_chunks(client, 40, {"texts": [""] * 5_000}, 200),
    "bytes": lambda client: upload_chunks(client, 400, {"texts": ["x" * 9_000] * 300}),
    "at most 400 MiB": import_highly_compressed_file,
}


@requires_procfs
@pytest.mark.parametrize("expected_message", INVALID_CALLS)
def test_oversized_request_is_rejected_within_memory_bound(api_server, expected_message):
    with api_server.create_client(patience=0) as client:
        with pytest.raises(errors.Error, match=expected_message):
            INVALID_CALLS[expected_message](client)
        assert client.list_sessions() == []
    assert api_server.read_peak_resident_bytes() < MAX_RESIDENT_BYTES


@requires_procfs
def test_workbook_size_limit_applies_to_uncompressed_size(api_server):
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", bytes(257 * 2**20))
    url = f"{api_server.http_url}/v1/tables"
    status, text = fetch_url(url, api_server.token, workbook.getvalue(), "application/octet-stream")
    assert status == 400
    assert "when unpacked" in text
    assert api_server.read_peak_resident_bytes() < MAX_RESIDENT_BYTES


@requires_procfs
@pytest.mark.parametrize(
    ("column_count", "row_count", "unit"), [(60, 250_000, "rows"), (900, 34_000, "cells")]
)
def test_oversized_csv_is_rejected_before_it_is_parsed(tmp_path, column_count, row_count, unit):
    body = (",".join(["10"] * column_count) + "\n").encode() * row_count
    with MonitoredApiServer(tmp_path) as server:
        url = f"{server.http_url}/v1/tables"
        initial_bytes = server.read_peak_resident_bytes()
        status, text = fetch_url(url, server.token, body, "application/octet-stream")
        assert (status, f"{unit}, which is the limit" in text) == (400, True)
        assert server.read_peak_resident_bytes() - initial_bytes < len(body) / 2


def create_session_with_notes(client, note_length):
    notes = {f"note {index}": "x" * note_length for index in range(40)}
    return client.create_session(TABLE_SPEC, make_design_table(10).assign(**notes))


@pytest.mark.parametrize("backend", BACKENDS)
def test_quota_stops_one_session_and_not_others(tmp_path, monkeypatch, backend):
    monkeypatch.setenv("STEELYARD_QUOTA_MIB", "1")
    with InProcessService(tmp_path, backend) as service:
        owner = service.owner_client
        with pytest.raises(errors.QuotaExceededError, match="1 MiB"):
            create_session_with_notes(owner, 3000)
        session = create_session_with_notes(owner, 1800)
        with pytest.raises(errors.QuotaExceededError):
            answer_queries(session, 9)
        assert 0.7 < service.store.get_session_size(session.id) / 2**20 < 1.01
        assert len(answer_queries(create_session_with_notes(owner, 1), 1)) == 1
