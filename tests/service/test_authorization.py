"""Every RPC and route against every type of token, and the restrictions to sessions and people."""

import json

import pytest
from google.protobuf.json_format import MessageToJson
from google.protobuf.message_factory import GetMessageClass

from steelyard import errors
from steelyard.connection import create_duration, iterate_pages, poll_until_ready
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.operations_pb2 import ListTokensRequest
from steelyard_service.auth import authentication
from steelyard_service.rpc.registry import SERVICE_DESCRIPTOR
from steelyard_store.backends.contract import WriteBatch
from steelyard_store.jobs.blobs import get_request_blob_name
from steelyard_store.jobs.keys import AnalysisKey, create_job
from tests.helpers.in_process_service import InProcessService, call_rpc
from tests.helpers.problems import (
    KNOWN_COVERAGE_SPEC,
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    answer_queries,
    evaluate_quadratics,
    make_design_table,
)

READER_METHODS = {"GetSession", "ListSessions", "ListEvaluations", "ListHistory"}
DECISION_METHODS = {
    *("NextQuery", "SubmitAnswer", "UndoAnswer", "ListAnswers", "GetMenu", "Explain"),
    *("ListDesigns", "RobustAnalysis", "GetOperation", "CancelOperation", "AddComparison"),
    *("PredictChoiceProbabilities", "PredictOutcomes", "ComputeSensitivityIndices"),
}
SIMULATOR_METHODS = {
    *("LeaseEvaluations", "RenewLease", "ReportEvaluation", "ReleaseLease"),
    *("UploadTable", "ImportEvaluations"),
}
# CreateToken is absent, because an owner of specific sessions may not create an empty token.
MANAGEMENT_METHODS = {
    *("UpdateSession", "DeleteSession", "ExportSession", "ConfirmMenu"),
    *("ListTokens", "RevokeToken", "UpdateSpec", "ReplaceTable"),
    *("ExcludeRuns", "IncludeRuns", "CorrectRun", "RetryRuns", "EnqueueRuns", "CancelRuns"),
}
# The table of docs/operations/access.md. An owner of all sessions may call everything.
METHODS_BY_ROLE = {
    "owner": READER_METHODS | DECISION_METHODS | SIMULATOR_METHODS | MANAGEMENT_METHODS,
    "decision_maker": READER_METHODS | DECISION_METHODS,
    "simulator": READER_METHODS | SIMULATOR_METHODS,
    "metrics": {"/metrics"},
}
ALL_METHODS = {*SERVICE_DESCRIPTOR.methods_by_name, "/metrics"}
METHODS_WITHOUT_SESSION = {"UploadTable", "ListSessions", "RevokeToken"}
PUBLIC_PATHS = ("/", "/livez", "/healthz", "/readyz")


def get_grpc_outcome(client, method, request):
    try:
        call_rpc(
            client, method.name, (lambda: iter([request])) if method.client_streaming else request
        )
    except errors.Error as error:
        if error.code in ("UNAUTHENTICATED", "PERMISSION_DENIED", "INTERNAL", "UNAVAILABLE"):
            return error.code
    return "authorized"


def get_http_outcome(service, secret, path, **options):
    status, text = service.fetch_path(path, secret, **options)
    assert status < 500, (path, text)
    return {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}.get(status, "authorized")


def call_every_method(service, secret, **field_values):
    """Return, by method, the set of outcomes on both transports."""
    client = service.create_client(secret)
    outcomes = {"/metrics": {get_http_outcome(service, secret, "/metrics")}}
    for method in SERVICE_DESCRIPTOR.methods:
        names = field_values.keys() & set(method.input_type.fields_by_name)
        request = GetMessageClass(method.input_type)(**{name: field_values[name] for name in names})
        outcomes[method.name] = {get_grpc_outcome(client, method, request)}
        if not (method.client_streaming or method.server_streaming):
            path, body = f"/v1/{method.name}", MessageToJson(request).encode()
            outcomes[method.name].add(get_http_outcome(service, secret, path, body=body))
    upload = {"body": b"a,b\n1,2\n", "content_type": "application/octet-stream"}
    outcomes["UploadTable"].add(get_http_outcome(service, secret, "/v1/tables", **upload))
    return outcomes


def create_client_with_role(service, role, session_ids, person=""):
    token = service.owner_client.create_token(role, session_ids, person)
    return service.create_client(token.secret)


@pytest.mark.parametrize(
    ("role", "scope"),
    [
        *(
            (role, scope)
            for role in ("owner", "decision_maker", "simulator")
            for scope in ("all", "target", "other")
        ),
        ("metrics", "all"),
        ("owner", "server token"),
    ],
)
def test_token_is_authorized_for_exactly_its_methods(services_by_backend, role, scope):
    service = services_by_backend["sqlite"]
    owner = service.owner_client
    target, other = (owner.create_session(TABLE_SPEC, make_design_table(6)) for _ in range(2))
    session_ids = {"target": [target.id], "other": [other.id]}.get(scope, [])
    if scope == "server token":
        secret = service.api_server.owner_token
    else:
        secret = owner.create_token(role, session_ids).secret
    allowed = ALL_METHODS if role == "owner" and not session_ids else METHODS_BY_ROLE[role]
    if scope == "other":
        allowed = allowed & METHODS_WITHOUT_SESSION

    outcomes = call_every_method(
        service,
        secret,
        session_id=target.id,
        query_id=target.next_query().id,
        wait=create_duration(0),
    )

    assert outcomes == {
        method: {"authorized" if method in allowed else "PERMISSION_DENIED"}
        for method in ALL_METHODS
    }


@pytest.mark.parametrize("defect", ["missing", "wrong", "revoked"])
def test_invalid_token_reaches_only_public_paths(tmp_path, monkeypatch, defect):
    # Calling every method twice would otherwise meet the rate limit on a fast machine.
    monkeypatch.setattr(authentication, "UNAUTHENTICATED_CALLS_PER_SECOND", 1000)
    with InProcessService(tmp_path, worker_roles=["questions"]) as service:
        session = service.owner_client.create_session(SLOW_SIMULATOR_SPEC)
        token = service.owner_client.create_token("owner")
        if defect == "revoked":
            service.owner_client.revoke_token(token.id)
        secret = {"missing": " ", "wrong": token.secret[:-8] + "0" * 8}.get(defect, token.secret)

        outcomes = call_every_method(service, secret, session_id=session.id)

        assert outcomes == {method: {"UNAUTHENTICATED"} for method in ALL_METHODS}
        assert {service.fetch_path(path, secret)[0] for path in PUBLIC_PATHS} == {200}


def test_decision_maker_is_restricted_to_own_person(service):
    session = service.owner_client.create_session(TABLE_SPEC, make_design_table(12))
    bob = session.as_person("Bob")
    [answered_query] = answer_queries(bob, 1)
    open_query = bob.next_query()
    token = service.owner_client.create_token("decision_maker", [session.id], "Ada")
    ada = service.create_client(token.secret).get_session(session.id)

    assert len(answer_queries(ada, 2)) == len(session.as_person("Ada").answers()) == 2
    ada_as_bob = ada.as_person("Bob")
    for forbidden_call in (
        lambda: ada.submit_answer(open_query, 0),
        ada_as_bob.next_query,
        ada_as_bob.undo,
        ada_as_bob.answers,
        ada_as_bob.get_menu,
        ada_as_bob.explain,
    ):
        with pytest.raises(errors.PermissionDeniedError):
            forbidden_call()
    with pytest.raises(errors.FailedPreconditionError):
        ada.undo(answered_query)
    assert len(bob.answers()) == 1
    joint_request = json.dumps({"sessionId": session.id, "joint": "mean"}).encode()
    _, text = service.fetch_path("/v1/GetMenu", token.secret, body=joint_request)
    assert json.loads(text)["menu"]["answerCount"] == 3


def run_utility_analysis(client, session_id, person=""):
    options = {"order_by": "expected_utility", "design_count": 8, "scenario_count": 4}
    request = pb.RobustAnalysisRequest(session_id=session_id, options=options | {"person": person})
    return poll_until_ready(client.connection, "RobustAnalysis", request, 90)


def test_operation_is_readable_only_by_its_person(service):
    owner = service.owner_client
    session = owner.create_session(KNOWN_COVERAGE_SPEC)
    ada, bob, unnamed = (
        create_client_with_role(service, "decision_maker", [session.id], person)
        for person in ("Ada", "Bob", "")
    )
    answer_queries(bob.get_session(session.id), 1, lambda outcomes: -outcomes["f"])
    operation = run_utility_analysis(bob, session.id)
    assert operation.analysis.designs[0].HasField("expected_utility")
    request = pb.GetOperationRequest(session_id=session.id, operation_id=operation.id)

    assert call_rpc(bob, "GetOperation", request) == operation
    assert call_rpc(owner, "GetOperation", request) == operation
    for other_person in (ada, unnamed):
        with pytest.raises(errors.PermissionDeniedError):
            call_rpc(other_person, "GetOperation", request)
        with pytest.raises(errors.PermissionDeniedError):
            run_utility_analysis(other_person, session.id, "Bob")

    # The stored request expires shortly before the result. The result must not become public then.
    blob_name = get_request_blob_name(create_job(session.id, AnalysisKey(operation.id)))
    revision = len(service.store.read_events(session.id, 0))
    service.store.commit_batch(session.id, revision, WriteBatch(blobs={blob_name: None}))
    assert call_rpc(owner, "GetOperation", request) == operation
    with pytest.raises(errors.NotFoundError):
        call_rpc(unnamed, "GetOperation", request)


def test_session_owner_manages_only_decision_makers_of_that_session(service):
    owner = service.owner_client
    own_id, other_id = (owner.create_session(SLOW_SIMULATOR_SPEC).id for _ in range(2))
    session_owner = create_client_with_role(service, "owner", [own_id])
    for role, session_ids in [
        ("owner", [own_id]),
        ("simulator", [own_id]),
        ("decision_maker", []),
        ("decision_maker", [other_id]),
        ("decision_maker", [own_id, other_id]),
    ]:
        with pytest.raises(errors.PermissionDeniedError):
            session_owner.create_token(role, session_ids)
        with pytest.raises(errors.PermissionDeniedError):
            session_owner.revoke_token(owner.create_token(role, session_ids).id)

    token = session_owner.create_token("decision_maker", [own_id], "Ada")
    assert service.create_client(token.secret).get_session(own_id).id == own_id
    response = call_rpc(session_owner, "ListTokens", ListTokensRequest(session_id=own_id))
    assert [listed_token.id for listed_token in response.tokens] == [token.id]
    with pytest.raises(errors.PermissionDeniedError):
        session_owner.list_tokens()
    session_owner.revoke_token(token.id)
    with pytest.raises(errors.UnauthenticatedError):
        service.create_client(token.secret).get_session(own_id)


def test_simulator_token_can_run_study(service):
    session = service.owner_client.create_session(SLOW_SIMULATOR_SPEC)
    simulator = create_client_with_role(service, "simulator", [session.id])
    assert simulator.get_session(session.id).run_simulator(evaluate_quadratics).finished == 4


def test_list_sessions_paginates_only_accessible_sessions(service):
    ids = sorted(service.owner_client.create_session(SLOW_SIMULATOR_SPEC).id for _ in range(4))
    client = create_client_with_role(service, "simulator", ids[1:])
    pages = iterate_pages(client.connection, "ListSessions", pb.ListSessionsRequest(page_size=2))
    assert [[session.id for session in page.sessions] for page in pages] == [ids[1:3], ids[3:]]


def test_token_cannot_access_recreated_session_with_same_id(service, tmp_path):
    owner = service.owner_client
    deleted, retained = (owner.create_session(SLOW_SIMULATOR_SPEC) for _ in range(2))
    single_session_client = create_client_with_role(service, "owner", [deleted.id])
    two_session_client = create_client_with_role(service, "owner", [deleted.id, retained.id])
    single_session_client.export_session(deleted.id, tmp_path / "export")
    deleted.delete()

    assert owner.import_session(tmp_path / "export").id == deleted.id
    with pytest.raises(errors.UnauthenticatedError):
        single_session_client.get_session(deleted.id)
    with pytest.raises(errors.PermissionDeniedError):
        two_session_client.get_session(deleted.id)
    assert [session.id for session in two_session_client.list_sessions()] == [retained.id]
