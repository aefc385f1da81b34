"""Stores with a manual clock. No worker runs: tests commit a worker's events themselves."""

import uuid
from contextlib import ExitStack, closing

import pytest

from steelyard.specs import read_spec
from steelyard.v1.service_pb2 import CreateSessionRequest
from steelyard_store.backends import open_store
from steelyard_store.event_log.journal import Journal
from steelyard_store.sessions import lifecycle, uploads
from tests.helpers.clock import ManualClock
from tests.store.driver import SessionDriver


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def backend():
    """Modules whose subject depends on the back end override this with both."""
    return "sqlite"


@pytest.fixture
def open_connection(request, backend, tmp_path, clock):
    """Return a function that opens another connection to the same store."""
    url = request.getfixturevalue("redis_server").url if backend == "redis" else None
    with ExitStack() as stack:
        yield lambda clock=clock: stack.enter_context(
            closing(open_store(url, tmp_path, clock=clock))
        )


@pytest.fixture
def store(open_connection):
    return open_connection()


@pytest.fixture
def journal(store):
    return Journal(store)


@pytest.fixture
def create_session(journal):
    """Return a function that creates a session and returns its state."""

    def create_and_load(spec, table=None):
        request = CreateSessionRequest(request_id=uuid.uuid4().hex, spec=read_spec(spec))
        if table is not None:
            request.table_id = uploads.store_upload(journal, [table])
        return journal.load_state(lifecycle.create_session(journal, request).id)

    return create_and_load


@pytest.fixture
def start_session(journal, create_session):
    """Return a function that creates a session and returns its `SessionDriver`."""
    return lambda spec, table=None: SessionDriver(journal, create_session(spec, table).id)
