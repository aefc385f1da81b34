"""A nearly full store keeps space for answers, and a full one can still be emptied."""

import os
import sqlite3
import subprocess
from contextlib import closing, suppress

import pandas as pd
import pytest

from steelyard import errors
from steelyard.uploads import upload_table
from steelyard_store.backends import open_store
from steelyard_store.backends.contract import Blob, WriteBatch
from tests.helpers.in_process_service import InProcessService
from tests.helpers.problems import (
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    answer_queries,
    make_design_table,
)
from tests.helpers.processes import BACKENDS


@pytest.fixture
def small_file_system(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", tmp_path]).returncode:
        pytest.skip("mounting a small file system needs root on Linux")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill_file_system(directory):
    with (directory / "filler").open("ab", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))


def upload_until_rejected(client, error_type):
    """Upload distinct tables of 100 kB, and return how many were accepted."""
    for upload_count in range(200):
        table = pd.DataFrame({"x": range(20), "note": [f"{upload_count} " + "x" * 5000] * 20})
        try:
            upload_table(client.connection, table, [])
        except error_type:
            return upload_count
    raise AssertionError("No upload was rejected.")


def create_simulator_client(service):
    study = service.owner_client.create_session(SLOW_SIMULATOR_SPEC)
    token = service.owner_client.create_token("simulator", [study.id])
    return study, service.create_client(token.secret)


@pytest.mark.parametrize("backend", BACKENDS)
def test_uploads_count_against_their_session(tmp_path, monkeypatch, backend):
    monkeypatch.setenv("STEELYARD_QUOTA_MIB", "1")
    with InProcessService(tmp_path, backend, worker_roles=()) as service:
        study, client = create_simulator_client(service)
        assert upload_until_rejected(client, errors.QuotaExceededError) == 7
        client.get_session(study.id).import_runs(pd.DataFrame({"x": [0.5], "f": [1], "g": [2]}))
        assert len(study.evaluations()) == 1
        study.delete()
        assert b"x" * 1000 not in service.read_stored_bytes()


def test_uploads_leave_reserve_for_answers_in_redis(tmp_path):
    with InProcessService(tmp_path, "redis") as service:
        session = service.owner_client.create_session(TABLE_SPEC, make_design_table(20))
        study, client = create_simulator_client(service)
        service.redis_server.connection.config_set("maxmemory", 6 * 2**20)
        assert upload_until_rejected(client, errors.ResourceExhaustedError) > 5
        assert len(answer_queries(session, 3)) == 3
        study.delete()
        assert service.store.measure_space().free_bytes > 2**20


def test_full_disk_rejects_answers_and_allows_revocation_and_deletion(small_file_system):
    with InProcessService(small_file_system) as service:
        owner = service.owner_client
        session = owner.create_session(TABLE_SPEC, make_design_table(20))
        tokens = [owner.create_token("metrics") for _ in range(2)]
        study, client = create_simulator_client(service)
        assert upload_until_rejected(client, errors.ResourceExhaustedError) > 50
        answer_queries(session, 1)
        query = session.next_query()
        for token in tokens:
            service.store.delete_session("none")  # Empties the write-ahead log.
            fill_file_system(small_file_system)
            with pytest.raises(errors.ResourceExhaustedError, match=r"disk .* is full"):
                session.submit_answer(query, 0)
            owner.revoke_token(token.id)
            assert service.fetch_path("/metrics", token.secret)[0] == 401
        assert len(session.answers()) == 1
        fill_file_system(small_file_system)
        study.delete()
        assert b"x" * 1000 not in service.read_stored_bytes()
        assert (small_file_system / "steelyard.db").stat().st_size < 2**20
        assert len(answer_queries(session, 2)) == 2


def test_store_opens_on_full_disk(small_file_system):
    with closing(open_store(None, small_file_system)) as store:
        store.commit_batch("a", 0, WriteBatch([b"event"]))
    fill_file_system(small_file_system)
    with closing(open_store(None, small_file_system)) as store:
        assert store.delete_session("a")


def test_database_without_auto_vacuum_shrinks_too(tmp_path):
    path = tmp_path / "steelyard.db"
    with closing(open_store(None, tmp_path)) as store:
        store.commit_batch("a", 0, WriteBatch([b"event"], {"table": Blob(os.urandom(2**22))}))
        store.commit_batch("b", 0, WriteBatch([b"event"]))
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DROP TABLE clock; PRAGMA auto_vacuum = NONE; VACUUM")
    with closing(open_store(None, tmp_path)) as store:
        store.delete_session("a")
        assert path.stat().st_size < 2**17
        assert store.read_events("b", 0) == [b"event"]
