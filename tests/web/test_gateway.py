"""The HTTP gateway: JSON encoding, request validation, headers and authorization."""

import http.client
import json
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.web.page_actions import SQLITE_ONLY

pytestmark = SQLITE_ONLY


def send_http_request(service_processes, path, body=None, method="POST", token=None, **headers):
    default_headers = {
        "content-type": "application/json",
        "authorization": f"Bearer {token or service_processes.token}",
    }
    connection = http.client.HTTPConnection("127.0.0.1", service_processes.http_port)
    overrides = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method, path, body, default_headers | overrides)
    with connection.getresponse() as response:
        return response.status, response.headers, response.read().decode()


@pytest.fixture
def send_request(service_processes):
    return partial(send_http_request, service_processes)


def test_json_response_matches_grpc_response(client, send_request):
    session = client.create_session(TABLE_SPEC, make_design_table(20))
    query = session.next_query()
    status, _, body = send_request("/v1/NextQuery", json.dumps({"sessionId": session.id}))
    assert status == 200
    expected_outcomes = [option.outcomes for option in query.options]
    options = json.loads(body)["query"]["options"]
    assert [option["outcomes"] for option in options] == expected_outcomes


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (b"{", "not a CreateSessionRequest"),
        (b"[]", "must be an object"),
        (b"\xff", "not a CreateSessionRequest"),
        (b'{"colour": 1}', "colour"),
        (b'{"\\ud800": 1}', "not a CreateSessionRequest"),
        (b'{"spec": {"seed": 1e999}}', "not a CreateSessionRequest"),
        (b'{"spec": 3}', "not a CreateSessionRequest"),
        (b"[" * 100_000, "not a CreateSessionRequest"),
        (b'{"spec": {"baseline": {"a": ' + b"[" * 200 + b"]" * 200 + b"}}}", "deep"),
        (b" " * (4 * 2**20 + 1), "larger than 4 MiB"),
    ],
    ids=range(10),
)
def test_invalid_body_is_rejected_with_cause(send_request, body, expected_message):
    status, _, response_body = send_request("/v1/CreateSession", body)
    error = json.loads(response_body)["error"]
    assert (status, error["code"]) == (400, "INVALID_ARGUMENT")
    assert expected_message in error["message"]


def test_cross_origin_access_is_denied(service_processes, send_request):
    assert send_request("/v1/ListSessions", "{}", content_type="text/plain")[0] == 400
    assert (
        send_request(
            "/v1/ListSessions", "{}", authorization="", cookie=f"token={service_processes.token}"
        )[0]
        == 401
    )
    preflight = {"origin": "http://127.0.0.1:1", "access_control_request_method": "POST"}
    responses = [
        send_request("/v1/ListSessions", method="OPTIONS", **preflight),
        send_request("/v1/ListSessions", "{}", **preflight),
        send_request("/", method="GET"),
        send_request("/static/index.html", method="GET"),
    ]
    assert [status for status, _, _ in responses] == [405, 200, 200, 200]
    for _, headers, _ in responses:
        assert not [name for name in headers if name.startswith(("access-control", "set-cookie"))]
    for _, headers, _ in responses[1:]:
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["referrer-policy"] == "no-referrer"


def test_decision_maker_token_limits_downloads_and_uploads(client, send_request):
    own_session, other_session = (
        client.create_session(TABLE_SPEC, make_design_table(20)) for _ in range(2)
    )
    answer_queries(own_session.as_person("facilities"), 1)
    send_as_guest = partial(
        send_request,
        method="GET",
        token=client.create_token("decision_maker", [own_session.id], "finance").secret,
    )
    assert send_as_guest(f"/v1/sessions/{own_session.id}/menu.csv")[0] == 200
    assert send_as_guest(f"/v1/sessions/{other_session.id}/menu.csv")[0] == 403
    assert send_as_guest(f"/v1/sessions/{own_session.id}/answers.csv?person=facilities")[0] == 403
    assert (
        "facilities"
        not in send_as_guest(f"/v1/sessions/{own_session.id}/answers.csv?joint=mean")[2]
    )
    assert (
        "facilities"
        in send_request(f"/v1/sessions/{own_session.id}/answers.csv?joint=mean", method="GET")[2]
    )
    upload_options = {"body": "a,b\n1,2\n", "content_type": "application/octet-stream"}
    assert send_as_guest("/v1/tables", method="POST", **upload_options)[0] == 403
    assert send_request("/v1/tables", **upload_options)[0] == 200


def test_service_does_not_fetch_image_urls(client, send_request):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as image_server:
        image_url = f"http://127.0.0.1:{image_server.server_port}/cabin.png"
        session = client.create_session(TABLE_SPEC, make_design_table(20).assign(img=image_url))
        answer_queries(session, 1)
        _, _, report = send_request(f"/v1/sessions/{session.id}/report.html", method="GET")
        assert image_url in report
        assert "<img" not in report
        image_server.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            image_server.socket.accept()
