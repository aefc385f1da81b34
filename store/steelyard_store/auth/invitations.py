"""Creating tokens so that no two active ones answer under the same name."""

from functools import partial

from steelyard.errors import AlreadyExistsError
from steelyard.v1.operations_pb2 import CreateTokenRequest, Token
from steelyard_store.auth import tokens
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.event_log.state import SessionState
from steelyard_store.v1.log_pb2 import Event, Invited


def create_exclusive_token(
    journal: Journal, request: CreateTokenRequest, creator_secret: str
) -> Token:
    """Return the new token, or raise `AlreadyExistsError` if its person already has one."""
    token = tokens.create_token(journal, request, creator_secret)
    try:
        for session_id in token.session_ids if token.person else ():
            journal.commit_change(session_id, partial(_build_invitation, journal, token))
    except AlreadyExistsError:
        tokens.revoke_token(journal, token.id)
        raise
    return token


def _build_invitation(journal: Journal, token: Token, state: SessionState) -> Change | None:
    """The event orders concurrent invitations, so that exactly one of them succeeds."""
    invited_id = state.invitations.get(token.person)
    if invited_id == token.id:
        return None
    for other in tokens.list_tokens(journal, session_id=state.id):
        # A token of format 1 has no event. A concurrent one has none yet.
        is_older = other.create_time.ToNanoseconds() < token.create_time.ToNanoseconds()
        holds_name = other.id == invited_id or (invited_id is None and is_older)
        if other.person == token.person and holds_name:
            raise AlreadyExistsError(
                f'"{token.person}" already has a link to this session. For another person, use '
                f"another name. To replace the link, first revoke its token, {other.id}; the "
                "answers stay.",
                field="token.person",
            )
    return Change([Event(invited=Invited(person=token.person, token_id=token.id))])
