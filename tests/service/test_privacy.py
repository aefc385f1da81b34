"""What a decision-maker's token learns about other people."""

import pytest

from steelyard import errors
from steelyard.connection import poll_until_ready
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.changes_pb2 import ListHistoryRequest
from tests.helpers.in_process_service import InProcessService, call_rpc
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table

OTHER_PERSON = "Zeynep"


def read_all_responses(client, session_id):
    """Return the text of every response that could mention another person."""
    requests = {
        "GetSession": pb.GetSessionRequest(session_id=session_id),
        "ListSessions": pb.ListSessionsRequest(),
        "ListHistory": ListHistoryRequest(session_id=session_id),
        "ListAnswers": pb.ListAnswersRequest(session_id=session_id),
    }
    texts = {name: str(call_rpc(client, name, request)) for name, request in requests.items()}
    menu_request = pb.GetMenuRequest(session_id=session_id, joint="worst_off")
    return texts | {
        "GetMenu": str(poll_until_ready(client.connection, "GetMenu", menu_request, 90))
    }


def test_other_people_are_hidden_unless_owner_shares_them(tmp_path):
    with InProcessService(tmp_path) as service:
        owner = service.owner_client
        session = owner.create_session(TABLE_SPEC, make_design_table(12))
        answer_queries(session.as_person("Ada"), 2, lambda outcomes: outcomes["comfort"])
        answer_queries(session.as_person(OTHER_PERSON), 2, lambda outcomes: -outcomes["cost"])
        ada = service.create_client(
            owner.create_token("decision_maker", [session.id], "Ada").secret
        )

        def find_revealing_methods(client):
            responses = read_all_responses(client, session.id)
            assert "Ada" in responses["GetMenu"]
            return {name for name, text in responses.items() if OTHER_PERSON in text}

        assert find_revealing_methods(ada) == set()
        assert find_revealing_methods(owner) == {"GetSession", "ListSessions", "GetMenu"}
        with pytest.raises(errors.PermissionDeniedError, match="share_people"):
            ada.get_session(session.id).explain(joint="mean")

        session.update_spec(TABLE_SPEC | {"preferences": {"share_people": True}})

        assert find_revealing_methods(ada) == {"GetSession", "ListSessions", "GetMenu"}
        assert ada.get_session(session.id).explain(joint="mean").sentences
        assert len(session.answers(all_people=True)) == 4
        with pytest.raises(errors.PermissionDeniedError):
            ada.get_session(session.id).answers(all_people=True)
