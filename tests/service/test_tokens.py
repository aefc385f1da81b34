"""The RPCs that create, list and revoke tokens."""

import logging
from urllib.parse import parse_qs, urlsplit

import pytest

from steelyard import errors
from steelyard.connection import create_request_id, iterate_pages
from steelyard.v1.operations_pb2 import CreateTokenRequest, ListTokensRequest, Token
from tests.helpers.in_process_service import call_rpc
from tests.helpers.problems import SLOW_SIMULATOR_SPEC


def test_link_holds_secret_session_and_person_in_fragment(service):
    session = service.owner_client.create_session(SLOW_SIMULATOR_SPEC)
    token = service.owner_client.create_token("decision_maker", [session.id], "Ada L")
    link = urlsplit(token.link)
    assert f"{link.scheme}://{link.netloc}" == service.api_server.http_url
    assert parse_qs(link.fragment) == {
        "token": [token.secret],
        "session": [session.id],
        "person": ["Ada L"],
    }


def test_create_token_is_idempotent_until_revocation(service):
    owner = service.owner_client
    request = CreateTokenRequest(request_id=create_request_id(), token=Token(role="metrics"))
    token = call_rpc(owner, "CreateToken", request)
    assert call_rpc(owner, "CreateToken", request) == token
    conflicting = CreateTokenRequest(request_id=request.request_id, token=Token(role="owner"))
    with pytest.raises(errors.InvalidArgumentError):
        call_rpc(owner, "CreateToken", conflicting)

    for _ in range(2):
        owner.revoke_token(token.id)
    with pytest.raises(errors.FailedPreconditionError):
        call_rpc(owner, "CreateToken", request)
    assert token.id not in [listed_token.id for listed_token in owner.list_tokens()]


def test_list_tokens_paginates_by_session_and_omits_secrets(service):
    owner = service.owner_client
    session = owner.create_session(SLOW_SIMULATOR_SPEC)
    ids = sorted(owner.create_token("simulator", [session.id]).id for _ in range(3))
    request = ListTokensRequest(page_size=2, session_id=session.id)
    pages = list(iterate_pages(owner.connection, "ListTokens", request))
    assert [[token.id for token in page.tokens] for page in pages] == [ids[:2], ids[2:]]
    assert not any(token.secret or token.link for page in pages for token in page.tokens)


def test_secrets_are_neither_stored_nor_logged(service, caplog):
    caplog.set_level(logging.INFO, "steelyard_service")
    token = service.owner_client.create_token("simulator")
    with pytest.raises(errors.NotFoundError):
        service.create_client(token.secret).get_session(token.secret)

    logged_bytes = repr([vars(record) for record in caplog.records]).encode()
    for content in (service.read_stored_bytes(), logged_bytes):
        assert token.id.encode() in content
        assert token.secret[-48:].encode() not in content
        assert service.api_server.owner_token.encode() not in content


def test_revoke_token_succeeds_when_redis_is_full(services_by_backend):
    service = services_by_backend["redis"]
    token = service.owner_client.create_token("metrics")
    service.redis_server.connection.config_set("maxmemory", 1)
    try:
        service.owner_client.revoke_token(token.id)
    finally:
        service.redis_server.connection.config_set("maxmemory", 0)
    assert service.fetch_path("/metrics", token.secret)[0] == 401


@pytest.mark.parametrize(
    ("arguments", "error_type", "field"),
    [
        (("decision-maker",), errors.InvalidArgumentError, "token.role"),
        (("simulator", [], "Ada"), errors.InvalidArgumentError, "token.person"),
        (("owner", ["0123456789ab"]), errors.NotFoundError, "session_id"),
    ],
)
def test_create_token_rejects_invalid_arguments(services_by_backend, arguments, error_type, field):
    with pytest.raises(error_type) as raised:
        services_by_backend["sqlite"].owner_client.create_token(*arguments)
    assert raised.value.field == field
