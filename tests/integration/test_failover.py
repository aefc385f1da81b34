"""What a failover to a lagging replica loses, and that the session continues from there."""

from contextlib import closing

from steelyard import Client
from steelyard_service.runtime.api_server import run_api_server
from steelyard_service.runtime.config import ListenerConfig, StorageConfig
from steelyard_store.backends import open_store
from tests.helpers.in_process_service import run_worker_thread
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.helpers.processes import RedisServer


def test_queries_of_lost_answers_are_asked_again(tmp_path):
    with (
        RedisServer(tmp_path, options=()) as server,
        closing(open_store(server.url, tmp_path)) as store,
        run_api_server(store, StorageConfig(tmp_path), ListenerConfig()) as api_server,
        run_worker_thread(store, "questions"),
        Client(api_server.address, api_server.owner_token) as client,
    ):
        session = client.create_session(TABLE_SPEC, make_design_table(20))
        kept_queries = answer_queries(session, 2)
        server.connection.save()  # A replica that receives nothing further has this snapshot.
        lost_queries = answer_queries(session, 2)
        server.kill()
        server.start()
        assert [answer.query for answer in session.answers()] == kept_queries
        assert answer_queries(session, 2) == lost_queries
