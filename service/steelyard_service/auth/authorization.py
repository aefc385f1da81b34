"""Checks of a token's role, sessions and person. `rpc/registry.py` assigns them to RPCs."""

from collections.abc import Collection
from typing import Protocol

from steelyard.errors import NotFoundError, PermissionDeniedError
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.operations_pb2 import CreateTokenRequest, RevokeTokenRequest, Token
from steelyard_store.auth import tokens
from steelyard_store.event_log.journal import Journal
from steelyard_store.sessions import analyses


class HasPerson(Protocol):
    person: str


def check_role(token: Token, allowed_roles: Collection[str], method_name: str) -> None:
    """Require one of `allowed_roles`. An owner of all sessions is always allowed."""
    is_owner = token.role == tokens.OWNER
    if token.role in allowed_roles or (is_owner and not token.session_ids):
        return
    holder = "an owner of specific sessions" if is_owner else f'the role "{token.role}"'
    raise PermissionDeniedError(f"A token for {holder} is not authorized for {method_name}.")


def check_session(journal: Journal, token: Token, session_id: str) -> None:
    if not tokens.can_access_session(journal, token, session_id):
        raise PermissionDeniedError(
            "This token does not grant access to that session.", field="session_id"
        )


def can_manage_token(journal: Journal, owner: Token, target: Token) -> bool:
    """Return whether `owner` may create, list and revoke `target`."""
    if not owner.session_ids:
        return True
    if target.role != tokens.DECISION_MAKER or not target.session_ids:
        return False
    return all(
        tokens.can_access_session(journal, owner, session_id) for session_id in target.session_ids
    )


def check_created_token(journal: Journal, owner: Token, request: CreateTokenRequest) -> None:
    _check_managed_token(journal, owner, request.token)


def check_revoked_token(journal: Journal, owner: Token, request: RevokeTokenRequest) -> None:
    # A token that is already revoked passes, so that RevokeToken is idempotent.
    if target := tokens.get_active_token(journal, request.token_id):
        _check_managed_token(journal, owner, target)


def _check_managed_token(journal: Journal, owner: Token, target: Token) -> None:
    if not can_manage_token(journal, owner, target):
        raise PermissionDeniedError(
            "An owner of specific sessions can manage only decision_maker tokens that are "
            "restricted to those sessions."
        )


def bind_person(_journal: Journal, token: Token, request: HasPerson) -> None:
    """Set an empty `request.person` to the token's person, and reject any other person."""
    if request.person not in ("", token.person):
        raise PermissionDeniedError("This token belongs to another person.", field="person")
    request.person = token.person


def bind_analysis_person(journal: Journal, token: Token, request: pb.RobustAnalysisRequest) -> None:
    bind_person(journal, token, request.options)


def bind_listed_person(journal: Journal, token: Token, request: pb.ListAnswersRequest) -> None:
    if request.all_people:
        raise PermissionDeniedError(
            "Only an owner can list everybody's answers.", field="all_people"
        )
    bind_person(journal, token, request)


def check_query_person(journal: Journal, token: Token, request: pb.SubmitAnswerRequest) -> None:
    """Require that the query was created for the token's person."""
    query_event = journal.load_state(request.session_id).query_events.get(request.query_id)
    # An unknown id is rejected: it could become another person's before the answer is committed.
    if query_event is None or query_event.person != token.person:
        raise PermissionDeniedError(
            "query_id is not a query of this token's person.", field="query_id"
        )


def check_canceled_person(
    journal: Journal, token: Token, request: pb.CancelOperationRequest
) -> None:
    # Without an id, the handler cancels only the analyses of the token's person.
    if request.operation_id:
        check_operation_person(journal, token, request)


def check_operation_person(
    journal: Journal, token: Token, request: pb.GetOperationRequest | pb.CancelOperationRequest
) -> None:
    """Require that the analysis was requested for the token's person, whose utility it reports."""
    person = analyses.get_operation_person(journal, request.session_id, request.operation_id)
    # Result pages can outlive the stored request, and without it their person is unknown.
    if person is None:
        raise NotFoundError(
            "operation_id is unknown or has expired. Call RobustAnalysis again.",
            field="operation_id",
        )
    if person != token.person:
        raise PermissionDeniedError(
            "operation_id is not an operation of this token's person.", field="operation_id"
        )
