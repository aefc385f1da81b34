"""Bearer tokens. The store holds the digest of each secret, never the secret.

A token that names a session can access it only while the session holds a grant blob for the token.
The grant is deleted with the session, so a later session with the same id is not accessible.
"""

import hmac
import re
from collections.abc import Iterator

from steelyard.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from steelyard.v1.operations_pb2 import CreateTokenRequest, Token
from steelyard_store import limits
from steelyard_store.auth.people import validate_person
from steelyard_store.backends.contract import Blob
from steelyard_store.event_log.journal import (
    SESSION_ID_PATTERN,
    Change,
    Journal,
    compute_digest,
    require_request_id,
    serialize_blob,
)
from steelyard_store.specs.validation import require_known_names

OWNER, DECISION_MAKER, SIMULATOR, METRICS = "owner", "decision_maker", "simulator", "metrics"
ROLES = (OWNER, DECISION_MAKER, SIMULATOR, METRICS)
# Used in place of a session id. No session can have it.
TOKEN_NAMESPACE = "tokens"
GRANT_PREFIX = "grant/"
SECRET_PATTERN = re.compile(r"sy_([0-9a-f]{12})[0-9a-f]{48}")
MAX_SESSIONS_PER_TOKEN = 100
# A revoked token stays as an empty blob, so that a late retry of CreateToken cannot recreate it.
TOMBSTONE_TTL_SECONDS = 24 * 3600


def create_token(journal: Journal, request: CreateTokenRequest, creator_secret: str) -> Token:
    """Return the new token with its secret.

    The secret is an HMAC of `request_id` under `creator_secret`, so a retry returns it again.
    """
    request_id = require_request_id(request)
    token = _resolve_token(journal, request.token)
    token.id = compute_digest("token", request_id)[:12]
    signature = hmac.digest(creator_secret.encode(), request_id.encode(), "sha256").hex()
    secret = f"sy_{token.id}{signature[:48]}"
    token.secret = compute_digest(secret)
    existing_token = journal.read_message(TOKEN_NAMESPACE, token.id, Token)
    if existing_token is None:
        token.create_time.GetCurrentTime()
        _store_token(journal, token)
    elif not existing_token.id:
        raise FailedPreconditionError(
            f'The token of request_id "{request_id}" has been revoked. Generate a new request_id.'
        )
    else:
        token.create_time.CopyFrom(existing_token.create_time)
        if token != existing_token:
            message = f'request_id "{request_id}" created another token. Generate a new one.'
            raise InvalidArgumentError(message, field="request_id")
    token.secret = secret
    return token


def parse_token_id(secret: str) -> str | None:
    """Return the token id embedded in `secret`, unverified, or None if `secret` is malformed."""
    match = SECRET_PATTERN.fullmatch(secret)
    return match[1] if match else None


def get_active_token(journal: Journal, token_id: str) -> Token | None:
    """Return the token with the digest in its `secret` field, or None if unknown or revoked."""
    token = journal.read_message(TOKEN_NAMESPACE, token_id, Token) if token_id.isalnum() else None
    return token if token is not None and token.id else None


def verify_secret(token: Token | None, secret: str) -> bool:
    """Return whether `secret` is that of the stored `token`, comparing in constant time."""
    return token is not None and hmac.compare_digest(token.secret, compute_digest(secret))


def can_access_session(journal: Journal, token: Token, session_id: str) -> bool:
    """Return whether the session is in the token's scope. An empty scope means all sessions."""
    if not token.session_ids:
        return True
    if session_id not in token.session_ids:
        return False
    return journal.store.read_blob(session_id, GRANT_PREFIX + token.id) is not None


def list_tokens(journal: Journal, after_id: str = "", session_id: str = "") -> Iterator[Token]:
    """Yield the active tokens above `after_id` in order, without digests, optionally by session."""
    if session_id and not SESSION_ID_PATTERN.fullmatch(session_id):
        return
    namespace, prefix = (session_id, GRANT_PREFIX) if session_id else (TOKEN_NAMESPACE, "")
    for token_id in journal.store.list_blob_suffixes(namespace, prefix):
        if token_id > after_id and (token := get_active_token(journal, token_id)):
            token.ClearField("secret")
            yield token


def revoke_token(journal: Journal, token_id: str) -> None:
    """Replace the token by a tombstone. Revoking a revoked token succeeds."""
    if not token_id.isalnum() or journal.store.read_blob(TOKEN_NAMESPACE, token_id) is None:
        raise NotFoundError(f'There is no token "{token_id:.12}".', field="token_id")
    journal.store.write_blobs(TOKEN_NAMESPACE, {token_id: Blob(b"", TOMBSTONE_TTL_SECONDS)})


def revoke_session_tokens(journal: Journal, session_id: str) -> None:
    """Revoke the tokens that can access this session and no other."""
    for token in list_tokens(journal, session_id=session_id):
        other_ids = set(token.session_ids) - {session_id}
        if not any(can_access_session(journal, token, other_id) for other_id in other_ids):
            revoke_token(journal, token.id)


def _store_token(journal: Journal, token: Token) -> None:
    grant = Change(blobs={GRANT_PREFIX + token.id: Blob(b"")})
    for session_id in token.session_ids:
        journal.commit_change(session_id, lambda _: grant)
    journal.store.write_blobs(TOKEN_NAMESPACE, {token.id: serialize_blob(token)})


def _resolve_token(journal: Journal, raw_token: Token) -> Token:
    """Validate `raw_token`, and return a token with only the fields that a client may set."""
    role, person, session_ids = raw_token.role, raw_token.person, raw_token.session_ids
    require_known_names([role[:80]], ROLES, "role", "token.role")
    if person and role != DECISION_MAKER:
        message = f'Only a decision-maker has a token.person, got the role "{role}". Remove it.'
        raise InvalidArgumentError(message, field="token.person")
    if session_ids and role == METRICS:
        message = f'token.session_ids must be empty for the role "{role}", which has no session.'
        raise InvalidArgumentError(message, field="token.session_ids")
    max_count = MAX_SESSIONS_PER_TOKEN
    limits.check_request_limit(len(session_ids), max_count, "sessions", "token.session_ids")
    limits.check_request_limit(len(person), limits.MAX_NAME_LENGTH, "characters", "token.person")
    for session_id in session_ids:
        validate_person(journal.load_state(session_id), person)
    return Token(role=role, session_ids=sorted(set(session_ids)), person=person)
