"""The timeout of a download, which lets a client behind a proxy ask again."""

from tests.helpers.in_process_service import InProcessService
from tests.helpers.problems import TABLE_SPEC, make_design_table


def test_download_that_timed_out_succeeds_when_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr("steelyard_service.rpc.long_poll.MAX_WAIT_SECONDS", 0.2)
    with InProcessService(tmp_path, worker_roles=()) as service:
        service.store.record_heartbeat("questions", "busy worker", 600)
        session = service.owner_client.create_session(TABLE_SPEC, make_design_table(9))
        path, secret = f"/v1/sessions/{session.id}/menu.csv", service.api_server.owner_token
        status, text = service.fetch_path(f"{path}?timeout=1", secret)
        assert (status, "Request it again" in text) == (504, True)
        service.start_worker("questions")
        assert service.fetch_path(path, secret)[0] == 200
