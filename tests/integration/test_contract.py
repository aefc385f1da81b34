"""The gRPC contract, as seen by a client in any language."""

import urllib.request

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from steelyard import Client, errors
from steelyard.connection import iterate_pages
from steelyard.specs import read_spec
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.session_pb2 import Table, Verdict
from tests.helpers.problems import (
    KNOWN_COVERAGE_SPEC,
    TABLE_SPEC,
    answer_queries,
    make_design_table,
)


def test_health_and_reflection_require_no_token(service_processes):
    with grpc.insecure_channel(service_processes.address) as channel:
        response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert response.status == response.SERVING
        service_names = ProtoReflectionDescriptorDatabase(channel).get_services()
        assert "steelyard.v1.DecisionService" in service_names
    with urllib.request.urlopen(f"{service_processes.http_url}/healthz") as response:
        assert response.status == 200


@pytest.mark.parametrize("token", [None, "wrong"])
def test_rpc_requires_valid_token(service_processes, token):
    with (
        Client(service_processes.address, token) as client,
        pytest.raises(errors.UnauthenticatedError),
    ):
        client.list_sessions()


def test_error_status_has_code_reason_and_field(service_processes, client):
    request = pb.CreateSessionRequest(request_id="bad", spec=read_spec(KNOWN_COVERAGE_SPEC))
    request.spec.objectives[1].formula = "1 + sqr(x)"
    metadata = [("authorization", f"Bearer {service_processes.token}")]
    with pytest.raises(grpc.RpcError) as raised:
        client.connection.stub.CreateSession(request, metadata=metadata)

    error_info, bad_request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    first_detail, second_detail = rpc_status.from_call(raised.value).details
    assert first_detail.Unpack(error_info)
    assert second_detail.Unpack(bad_request)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert (error_info.reason, error_info.domain) == ("INVALID_ARGUMENT", "steelyard")
    assert bad_request.field_violations[0].field == "objectives[1].formula"
    assert "^" in raised.value.details()


def test_mutations_are_idempotent_by_request_id(client):
    call_rpc = client.connection.call_rpc
    create = pb.CreateSessionRequest(request_id="create", spec=read_spec(KNOWN_COVERAGE_SPEC))
    session = client.get_session(call_rpc("CreateSession", create).id)
    answer_queries(session, 1, lambda outcomes: outcomes["f"])
    submit = pb.SubmitAnswerRequest(
        session_id=session.id,
        request_id="submit",
        query_id=session.next_query().id,
        verdict=Verdict(best=0),
    )
    undo = pb.UndoAnswerRequest(session_id=session.id, request_id="undo")
    requests = {"CreateSession": create, "SubmitAnswer": submit, "UndoAnswer": undo}

    first_responses = [call_rpc(name, request) for name, request in requests.items()]
    assert [call_rpc(name, request) for name, request in requests.items()] == first_responses
    assert len(session.answers()) == 1

    create.spec.seed = 5
    submit.verdict.best = 1
    for method_name in ("CreateSession", "SubmitAnswer"):
        with pytest.raises(errors.InvalidArgumentError, match="another request"):
            call_rpc(method_name, requests[method_name])
    for _ in range(2):
        call_rpc(
            "DeleteSession", pb.DeleteSessionRequest(session_id=session.id, request_id="delete")
        )
    with pytest.raises(errors.NotFoundError):
        session.delete()


def test_missing_verdict_is_not_read_as_first_option(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    request = pb.SubmitAnswerRequest(
        session_id=session.id, request_id="submit", query_id=session.next_query().id
    )
    with pytest.raises(errors.InvalidArgumentError, match="Give one of"):
        client.connection.call_rpc("SubmitAnswer", request)


def test_pagination_returns_each_item_once(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    query_ids = [query.id for query in answer_queries(session, 5)]
    request = pb.ListAnswersRequest(session_id=session.id, page_size=2)
    pages = iterate_pages(client.connection, "ListAnswers", request)
    assert [[answer.query.id for answer in page.answers] for page in pages] == [
        query_ids[:2],
        query_ids[2:4],
        query_ids[4:],
    ]
    pages = iterate_pages(client.connection, "ListSessions", pb.ListSessionsRequest(page_size=1))
    expected_ids = sorted(session.id for session in client.list_sessions())
    assert [message.id for page in pages for message in page.sessions] == expected_ids


def test_list_designs_paginates_with_infeasible_designs_last(client):
    table = make_design_table(5200)
    table.loc[:99, "cost [EUR]"] += 5000
    table.loc[100:109, ["comfort", "cost [EUR]", "energy (kWh)"]] = -1, 3500, 1000
    session = client.create_session(TABLE_SPEC | {"constraints": ["cost < 4000"]}, table)
    request = pb.ListDesignsRequest(session_id=session.id)
    pages = list(iterate_pages(client.connection, "ListDesigns", request))
    names = [name for page in pages for name in page.designs.columns[0].texts]
    assert (len(pages), pages[0].nondominated_count, pages[0].feasible_count) == (2, 5090, 5100)
    assert sorted(names) == sorted(table["name"])
    assert set(names[-100:]) == set(table["name"][:100])


@pytest.mark.parametrize(
    "chunks",
    [
        [],
        [[{"name": "a", "numbers": [1]}, {"name": "b", "numbers": [1, 2]}]],
        [[{"name": "a", "numbers": [1]}], [{"name": "b", "numbers": [1]}]],
        [[{"name": "a", "numbers": [1]}], [{"name": "a", "texts": ["x"]}]],
    ],
    ids=["empty", "unequal lengths", "changed name", "changed type"],
)
def test_malformed_upload_is_rejected(client, chunks):
    requests = [pb.UploadTableRequest(piece=Table(columns=columns)) for columns in chunks]
    with pytest.raises(errors.InvalidArgumentError):
        client.connection.call_rpc("UploadTable", lambda: iter(requests))
